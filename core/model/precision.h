#pragma once

#include "core/model/graph.h"

namespace etscope {

/// What a delegate call computes in, as far as its backend, compile specs and events tell.
struct PartitionPrecision {
    DType dtype = DType::Float32;
    bool quantised = false;
    std::string basis;
};

PartitionPrecision precisionOf(const Graph& graph, int step);

}  // namespace etscope
