#pragma once

#include "core/model/graph.h"

namespace etscope {

/// What a delegate call computes in, as far as its backend, compile specs and events tell.
struct PartitionPrecision {
    DType dtype = DType::Float32;
    bool quantised = false;
    std::string basis;
    bool assumed = false;  ///< nothing tells, so the dtype is a guess
};

PartitionPrecision precisionOf(const Graph& graph, int step);

/// The coarsest float dtype of any tensor that a run computes.
DType storedPrecisionOf(const Graph& graph);
/// The coarsest arithmetic anywhere in a run, its delegate calls included. The basis is that of the call that sets it.
PartitionPrecision precisionOf(const Graph& graph);

}  // namespace etscope
