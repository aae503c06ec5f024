#pragma once

#include "core/model/graph.h"

namespace etscope {

/// What a delegate call computes in, as far as its backend, compile specs and events tell.
struct PartitionPrecision {
    DType dtype = DType::Float32;
    bool quantised = false;
    std::string basis;
    bool assumed = false;  ///< nothing tells, so the dtype is a guess
    bool tf32 = false;     ///< its products may be in TF32

    /// Every op works on integers. The dtype then only stands for what the backend's approximations may lose.
    bool isAllIntegers = false;

    /// Whether its floats round more than float32 does.
    bool isReduced() const { return tf32 || dtype != DType::Float32; }
    /// Whether it loses more than float32 does, in floats or in integers.
    bool isLossy() const { return quantised || isReduced(); }
    /// "float16", or "TF32".
    std::string_view name() const { return tf32 && dtype == DType::Float32 ? "TF32" : nameOf(dtype); }
};

PartitionPrecision precisionOf(const Graph& graph, int step);

/// Whether a node's result is only ever quantised, perhaps after an activation, within the same step.
bool isQuantisedAtOnce(const Graph& graph, const Node& node);

/// The coarsest float dtype of any tensor that a run computes.
DType storedPrecisionOf(const Graph& graph);
/// The coarsest arithmetic anywhere in a run, its delegate calls included. The basis is that of the call that sets it.
PartitionPrecision precisionOf(const Graph& graph);

}  // namespace etscope
