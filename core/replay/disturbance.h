#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/model/graph.h"

namespace etscope {

/// What a correct device may make of each op, in one pass through some nodes. The spread of a few such passes is the
/// noise to allow for. docs/methods.md gives the method.
class Disturbance {
public:
    /// Each seed from 1 up gives another sample, the same on every platform.
    Disturbance(const Graph& graph, std::span<const NodeId> nodes, std::span<const ValueId> targets,
                std::uint64_t seed);

    /// Has `run` work out a node, with what its backend loses in reading its inputs or in looking its result up.
    Results resultsOf(NodeId id, const Call& call, const Operands& operands, bool tf32,
                      const std::function<Results(const Call&)>& run);
    /// Adds the rounding of a result, which has the noise that its op estimates.
    void disturb(Array& result, ValueId output, const Rounding& rounding);
    /// Changes each value by a relative error with that standard deviation.
    void round(Array& array, double sigma);

private:
    /// Uniform noise of variance 1.
    double dither();
    void nudgeOffTies(Array& array, double step);
    void cutToTf32(Array& array);
    void flipSteps(Array& integers, const Node& node);

    const Graph& graph_;
    std::vector<bool> exact_;  ///< by node
    std::uint64_t seed_;
    std::uint64_t state_;
};

}  // namespace etscope
