#pragma once

#include "core/replay/step_replay.h"

namespace etscope {

/// What the outputs of a run say of its ops, where it logged nothing else.
struct OutputReplay {
    std::vector<StepReplay> steps;  ///< a fault is listed with the step whose output shows it
    Findings findings;              ///< for outputs that differ through no known fault of an op
    bool inDoubt = false;           ///< some do, and are not judged
};

struct OutputReplayOptions {
    StepReplayOptions replay;
    bool inputsGuessed = false;  ///< no op is then blamed unless a known mistake gives the outputs
    bool stateHeld = false;      ///< the run before gave the outputs that its carried state should
    /// The inputs of the runs whose outputs an app may have taken for this one's.
    std::function<std::map<RunId, std::vector<Tensor>>()> inputsOfNeighbours;
};

/// Cuts the method at its outputs and taps into stretches of ops, and judges each as one partition.
/// docs/programs.md gives the method.
OutputReplay replayFromOutputs(const Graph& graph, RunId run, const OutputReplayOptions& options);

}  // namespace etscope
