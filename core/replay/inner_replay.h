#pragma once

#include "core/replay/step_replay.h"

namespace etscope {

/// The values inside a delegate call that its backend logged, in order, without the call's outputs.
std::vector<ValueId> loggedInside(const Graph& graph, int step);

/// Judges a delegate call op by op: each of those values, and then its outputs, from the nearest logged ones before.
StepReplay replayInside(const Graph& graph, int step, const std::vector<ValueId>& logged,
                        const StepReplayOptions& options);

}  // namespace etscope
