#pragma once

#include "core/diagnosis/diagnosis.h"

// The parts of a headline that are about its first suspect, which each of these needs.
namespace etscope {

/// Where the first suspect is, and how surely, as a sentence without its full stop.
std::string suspectLead(const Diagnosis& diagnosis);
/// What to do about the first suspect, and what else the fault may be. It may be empty.
std::string suspectRemedy(const Diagnosis& diagnosis);
/// The first suspect's lead, its cause and its remedy, in that order.
std::string suspectSentence(const Diagnosis& diagnosis);

}  // namespace etscope
