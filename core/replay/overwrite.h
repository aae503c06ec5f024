#pragma once

#include "core/replay/step_replay.h"
#include "core/replay/trial.h"

namespace etscope {

/// For a step that is wrong: whether the memory plan let a later result land on one of its inputs, and the step is
/// right for what that left. The fault is then the writer's.
std::optional<StepFault> findOverwrite(const Trial& trial, int step);

/// The same for the program's outputs, which no op reads.
std::vector<StepFault> findOverwrittenOutputs(const Graph& graph);

}  // namespace etscope
