#pragma once

#include <vector>

#include "core/compare/comparison.h"

namespace etscope {

/// One pair of runs while it is being compared.
struct PairedRun {
    const Comparison& comparison;
    const RunPair& runs;
    const Graph& reference;
    const Graph& target;
    const Alignment& alignment;
    const std::vector<OpPair>& ops;
    std::span<const OpPair> innerOps;
};

/// How the inputs of the two runs differ. Where the target's are not known, it tries what the usual mistakes would
/// give, and takes that from `work`.
InputDifference inputDifference(const PairedRun& pair, double& work, const Progress& progress);

/// Adds what the target's backends logged inside partitions, each against the reference's value that it is matched
/// with, or else the reference's tensor of that name.
void compareBackendTensors(Comparison& comparison, const PairedRun& pair, const Progress& progress);

/// The matched weights that are not equal.
std::vector<WeightPair> changedWeights(const PairedRun& pair, const Progress& progress);

/// Two float32 kernels that add 4,096 terms in different orders differ by 64 roundings, so errors below that are not
/// looked into.
constexpr double negligibleError = 4e-6;

/// Two values as they can be compared. With `mayReshape`, the reference takes the target's shape if it can.
TensorPair pairOf(const Value& reference, const Value& target, bool mayReshape);
/// Whether an op gives it besides its first output, and neither an op nor the method's caller takes it.
bool isUnread(const Graph& graph, const Value& value);
/// The pairs of which either op lies inside a partition, measured. Both graphs must have been simulated.
std::vector<OpPair> pairInnerOps(const PairedRun& pair, const Progress& progress);

/// Whether two numbers mean the same as masks, which use the most negative number of their dtype, whichever that is.
bool areBothMasks(double a, double b);

/// How two matched ops differ in kind or arguments, as a cause named "operator" or "arguments".
std::optional<Cause> programDifference(const Graph& reference, const Graph& target, const Match& nodes);

/// Compares the times over all steady runs of the pair's methods.
TimeComparison compareTime(const PairedRun& pair);

}  // namespace etscope
