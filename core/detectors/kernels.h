#pragma once

#include "core/detectors/coverage.h"

namespace etscope {

/// Recomputes ops from the inputs that the device saw, one run after another. docs/replay.md gives the method.
class KernelDetector {
public:
    struct Options {
        Budget budget{};
        const Study* lender = nullptr;  ///< lends its ops to delegate calls that the capture's own files do not explain
        bool keepExpected = false;      ///< keep what every op should have given, not just the wrong ones
    };

    KernelDetector(const Study& study, Options options, Progress& progress);

    /// Returns a result for each step. A step that is `vouchedFor`, because it gave what a reference gave, counts as
    /// healthy without being replayed. What is `held` of a step, by a sharper test, takes the place of its replay.
    std::vector<StepReplay> add(const Graph& graph, RunId run, const std::function<bool(int)>& vouchedFor = {},
                                const std::map<int, StepReplay>& held = {});
    /// Adds those runs whole. `visit`, which may be empty, sees the results of each.
    void addRuns(std::span<const RunId> runs,
                 const std::function<void(const Graph&, RunId, const std::vector<StepReplay>&)>& visit = {});
    KernelEvidence finish();

private:
    StepReplayOptions replayOptions() const { return {options_.keepExpected, nullptr, &progress_, options_.budget}; }
    void replaySteps(const Graph& graph, const std::function<bool(int)>& isVouchedFor,
                     std::vector<StepReplay>& replayed, std::vector<Suspect::Basis>& bases) const;
    bool areInputsGuessed(const Graph& graph, RunId run) const;
    /// Puts what is held of each step in the place of its replay, unless that names the very mistake.
    void overrule(std::vector<StepReplay>& replayed, const std::map<int, StepReplay>& held, bool inputsGuessed);
    /// For a run that logged only its outputs.
    std::vector<StepReplay> replayOutputs(const Graph& graph, RunId run);
    void notePartition(OpRef op, const StepReplay& replayed);

    const Study& study_;
    Options options_;
    Progress& progress_;
    CoverageTally coverage_;
    KernelEvidence evidence_;
    std::map<int, bool> stateHeld_;  ///< by method: its latest run gave what its carried state should
    bool overBudget_ = false;
};

}  // namespace etscope
