#pragma once

#include "core/diagnosis/diagnosis.h"

// The parts of a headline that are about its first suspect, which each of these needs.
namespace etscope {

/// Where it is, and how surely, as a sentence without its full stop.
std::string suspectLead(const Diagnosis& diagnosis);
/// What to do about it, and what else it may be. May be empty.
std::string suspectRemedy(const Diagnosis& diagnosis);
/// Both of those, with its cause between them.
std::string suspectSentence(const Diagnosis& diagnosis);

}  // namespace etscope
