#pragma once

#include "core/compare/comparison.h"

// The command lines that a report gives its reader. With `strip`, they name no folder.
namespace etscope {

/// Each capture, after "reference" or "target".
using NamedSides = std::vector<std::pair<std::string, const Capture*>>;
NamedSides sidesOf(const Comparison& comparison);

/// The command that gives the comparison's verdict again.
std::string reproducingCommand(const Comparison& comparison, bool strip);
/// The command that gives the comparison's times again.
std::string profilingCommand(const Comparison& comparison, bool withReference, bool strip);
/// The command that opens the window on the captures.
std::string openingCommand(const Comparison& comparison, bool strip);

}  // namespace etscope
