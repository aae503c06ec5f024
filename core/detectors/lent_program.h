#pragma once

#include "core/match/match.h"
#include "core/replay/step_replay.h"
#include "core/replay/study.h"

// Judging a step by another program's ops.
namespace etscope {

/// The reference's values as the target had them, for replaying the reference's ops on the target's data.
Bindings bindCounterparts(const Graph& reference, const Graph& target, const Alignment& alignment);
/// Replays a step with the reference's ops.
StepReplay replayWithReference(const Graph& reference, const Graph& target, const Alignment& alignment,
                               const Bindings& bindings, int step, StepReplayOptions options);

/// Another capture's program, lined up with one run, to lend its ops to that run's delegate calls.
class LentProgram {
public:
    /// Throws an Error if the lender has no such method.
    LentProgram(const Study& lender, const Graph& target);
    LentProgram(const LentProgram&) = delete;
    LentProgram& operator=(const LentProgram&) = delete;

    StepReplay replay(const Graph& target, int step, const StepReplayOptions& options) const {
        return replayWithReference(graph_, target, alignment_, bindings_, step, options);
    }

private:
    Graph graph_;
    Alignment alignment_;
    Bindings bindings_;
};

}  // namespace etscope
