#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/bytes.h"

namespace etscope {

/// Which of a method's outputs are inner values that were tapped.
struct MethodTaps {
    std::int64_t ownOutputs = 0;
    std::map<std::int64_t, std::string> nodes;  ///< by output; they follow the method's own with no gap
};

using Taps = std::map<std::string, MethodTaps>;

/// Reads a taps.json. Nothing if it is JSON of another kind. Throws an Error that gives the cause.
std::optional<Taps> readTaps(Bytes bytes);

}  // namespace etscope
