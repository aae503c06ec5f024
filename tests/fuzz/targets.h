#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/base/bytes.h"

namespace etscope::test {

/// One reader under test. It may throw an Error; anything else that goes wrong is a fault.
struct FuzzTarget {
    std::string name;
    std::function<void(Bytes)> read;
    std::function<std::vector<std::string>()> seeds;

    /// Returns whether the input was accepted.
    bool run(Bytes input) const;
};

const std::vector<FuzzTarget>& fuzzTargets();

}  // namespace etscope::test
