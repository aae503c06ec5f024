#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/bytes.h"
#include "core/formats/executorch/program.h"

namespace etscope {

/// Which of a method's outputs are inner values that were tapped.
struct MethodTaps {
    std::int64_t ownOutputs = 0;
    std::map<std::int64_t, std::string> nodes;  ///< by output; they follow the method's own with no gap
};

struct Taps {
    static constexpr std::string_view format = "etscope-taps";
    static constexpr std::int64_t newest = 2;

    std::map<std::string, MethodTaps> methods;
    std::string program;  ///< the fingerprint of the one that it is for; empty in version 1
};

/// Tells one program from any other that an export or a tap gives.
std::string fingerprintOf(const Program& program);

/// Reads a taps.json. Nothing if it is JSON of another kind. Throws an Error that gives the cause.
std::optional<Taps> readTaps(Bytes bytes);

}  // namespace etscope
