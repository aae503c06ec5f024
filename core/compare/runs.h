#pragma once

#include <map>
#include <vector>

#include "core/compare/comparison.h"

// What comparing, verifying and replaying have in common.
namespace etscope {

/// The run that the user chose, or else all. Throws an Error if there is no such run, or none at all.
std::vector<RunId> chosenRuns(const Capture& capture, std::optional<int> choice);

/// A run's inputs as far as the files tell, even where its test case is a guess. One that is not known has no data.
std::vector<Tensor> likelyInputs(const Study& study, RunId run, const Graph& graph);

/// Fills `runs` and `unpairedRuns`: within each method, by test case where both sides know it, else by order. A run of
/// the target that is left over goes with a run of the reference that had the same inputs.
void pairRuns(Comparison& comparison);

/// Holds the outputs of the target's graph against `expected`.
/// `referenceGraph`, which may be null, is asked for quantisation parameters.
void compareOutputs(RunPair& pair, std::span<const Tensor> expected, const Graph* referenceGraph, const Graph& target,
                    const TolerancePolicy& tolerance, const Progress& progress);

/// Adds one pair of outputs. `slots` are the reference's and the target's.
void compareOutput(RunPair& pair, const Tensor& expected, std::array<std::size_t, 2> slots, const Graph* referenceGraph,
                   const Graph& target, const TolerancePolicy& tolerance, const Progress& progress);

/// For a side that is loose tensors: pairs the outputs by name, else by order, and returns the
/// same pairs as ops.
std::vector<OpPair> compareLoose(Comparison& comparison, RunPair& pair, const Graph& reference, const Graph& target,
                                 const Progress& progress);
/// Names an op across the runs of a capture.
using OpKey = std::tuple<int, int, std::uint32_t, std::uint32_t, int>;
OpKey keyOf(const Capture& capture, OpRef op);

}  // namespace etscope
