#pragma once

#include <string>
#include <vector>

#include "core/capture/capture.h"
#include "core/formats/executorch/taps.h"

namespace etscope {

/// Marks the methods whose inner values were tapped, and returns the names of those for which no ETRecord confirms it.
/// It changes nothing and throws an Error that gives the cause if the list does not fit the model, or if it would set
/// bundled expected values aside without being confirmed.
std::vector<std::string> joinTaps(Capture& capture, const Taps& taps);

}  // namespace etscope
