#pragma once

#include "core/replay/step_replay.h"
#include "core/replay/trial.h"

namespace etscope {

/// Says why the wrong outputs of a trial are wrong and, inside a partition, at which op. If `unstable`, they are wrong
/// only for a careful kernel. With a step of -1 the op may be any. docs/replay.md gives the method.
std::vector<StepFault> locateFaults(const Trial& trial, int step, bool unstable, const Budget& budget);

}  // namespace etscope
