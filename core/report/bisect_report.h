#pragma once

#include "core/devices/bisect.h"

namespace etscope {

/// What the search found, in a sentence or two.
std::string bisectionSentence(const Bisection& bisection);
std::string bisectionText(const Bisection& bisection, bool everything);
/// The JSON of `check` for the run that says the most, with the field `bisect` added.
std::string bisectionJson(const Bisection& bisection);

}  // namespace etscope
