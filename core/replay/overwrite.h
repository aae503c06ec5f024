#pragma once

#include "core/replay/step_replay.h"
#include "core/replay/trial.h"

namespace etscope {

/// For a step that is wrong: whether the memory plan let a later result land on one of its inputs, and the step is
/// right for what that left. The fault is then the writer's.
std::optional<StepFault> findOverwrite(const Trial& trial, int step);

/// The faults of steps whose results the memory plan put over one of the method's outputs.
std::vector<StepFault> findOverwrittenOutputs(const Graph& graph);

}  // namespace etscope
