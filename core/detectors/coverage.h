#pragma once

#include <map>

#include "core/compare/runs.h"
#include "core/detectors/evidence.h"

namespace etscope {

/// Adds up how much of a capture replay judged.
class CoverageTally {
public:
    explicit CoverageTally(const Study& study) : study_(study) {}

    /// `replayed` is parallel to the graph's steps.
    void add(const Graph& graph, RunId run, const std::vector<StepReplay>& replayed);
    bool isEmpty() const { return ops_.empty(); }
    ReplayCoverage result() const;

private:
    std::string remedyForOutputs(const Graph& graph, RunId run) const;
    std::string remedyFor(const Graph& graph, RunId run, int step) const;

    const Study& study_;
    std::map<OpKey, std::optional<SkippedOp>> ops_;
    double judgedOps_ = 0;
    double allOps_ = 0;
    double judgedWork_ = 0;
    double allWork_ = 0;
    std::map<std::string, double> remedies_;  ///< with the work that each would add
};

}  // namespace etscope
