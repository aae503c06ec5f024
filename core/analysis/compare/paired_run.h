#pragma once

#include <vector>

#include "core/analysis/compare/comparison.h"

namespace etscope {

/// One pair of runs while it is being compared.
struct PairedRun {
    const Comparison& comparison;
    const RunPair& runs;
    const Graph& reference;
    const Graph& target;
    const Alignment& alignment;
    const std::vector<OpPair>& ops;
};

/// The matched weights that are not equal.
std::vector<WeightPair> changedWeights(const PairedRun& pair, const Progress& progress);

/// The ops that introduce error in this pair of runs. docs/blame.md gives the method.
std::vector<Suspect> findSuspects(const PairedRun& pair, const std::vector<WeightPair>& weights, Progress& progress);

/// How two matched ops differ in kind or arguments, as a cause named "operator" or "arguments".
std::optional<Cause> programDifference(const Graph& reference, const Graph& target, const Match& nodes);

/// Over all steady runs of the pair's methods.
TimeComparison compareTime(const PairedRun& pair);

/// The reference's values as the target had them, for replaying the reference's ops on the target's data.
std::unordered_map<int, Tensor> bindCounterparts(const Graph& reference, const Graph& target,
                                                 const Alignment& alignment);
/// Replays a step with the reference's ops.
StepReplay replayWithReference(const Graph& reference, const Graph& target, const Alignment& alignment,
                               const std::unordered_map<int, Tensor>& bindings, int step, StepReplayOptions options);

}  // namespace etscope
