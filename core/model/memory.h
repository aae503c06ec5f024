#pragma once

#include <cstdint>
#include <vector>

#include "core/model/graph.h"

namespace etscope {

enum class Counted : std::uint8_t {
    All,
    Bounded,  ///< only tensors whose sizes each run chooses
};

/// For each step, the bytes of planned tensors that hold a value still to be used while it runs: inputs, state and
/// results, at their planned sizes, and the scratch that a delegate has had planned. Empty without a program.
std::vector<std::uint64_t> liveBytes(const Graph& graph, Counted counted = Counted::All);

}  // namespace etscope
