#pragma once

#include "core/compare/comparison.h"

// The command lines that a report gives its reader. With `strip`, they name no folder.
namespace etscope {

/// Each capture, after "reference" or "target".
using NamedSides = std::vector<std::pair<std::string, const Capture*>>;
NamedSides sidesOf(const Comparison& comparison);

/// The one that gives the same verdict.
std::string reproducingCommand(const Comparison& comparison, bool strip);
/// The one that gives the same times.
std::string profilingCommand(const Comparison& comparison, bool withReference, bool strip);
/// The one that opens the window on the captures.
std::string openingCommand(const Comparison& comparison, bool strip);

}  // namespace etscope
