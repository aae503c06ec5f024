#pragma once

#include <cstdlib>

namespace etscope::test {

/// How often to repeat a random test, or how large to make one. The sanitizers' presets set QUICK_TESTS, as their
/// builds are slow.
inline int turns(int full) {
    return std::getenv("QUICK_TESTS") ? (full + 7) / 8 : full;
}

}  // namespace etscope::test
