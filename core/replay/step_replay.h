#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/base/budget.h"
#include "core/base/cause.h"
#include "core/model/model.h"
#include "core/replay/interpreter.h"
#include "core/replay/trial.h"

namespace etscope {

/// Outputs of a step that are wrong for one reason.
struct StepFault {
    int step = -1;  ///< whose output shows it, which is another if it wrote over this one's input
    int slot = 0;   ///< the worst of those outputs
    double relativeError = 0;
    Cause cause;
    OpRef culprit;                  ///< with no run; does not exist unless more than that step is known
    std::vector<OpRef> candidates;  ///< if the op is not known, those that it can be
    bool overBudget = false;        ///< not every known mistake was tried
    ValueId inner;                  ///< the value that shows it, if a backend logged that inside the step
    Tensor expected;                ///< what that value should be

    /// A known mistake that gives the outputs exactly also shows that whatever was in doubt is right.
    bool isProven() const { return isMistake(cause.kind); }
};

/// The result of recomputing one step from the inputs that the device saw.
struct StepReplay {
    enum class Verdict { NotReplayed, Healthy, Wrong };

    Verdict verdict = Verdict::NotReplayed;
    std::string reason;  ///< why it was not replayed
    std::vector<StepFault> faults;
    double relativeError = 0;      ///< of its worst output, rounding included
    double share = 1;              ///< of its arithmetic that the verdict covers
    bool isIdle = false;           ///< its results were not logged, and nothing that this run logged depends on them
    bool stateLost = false;        ///< it is right, but not for the state that earlier runs left
    std::string precision;         ///< of a delegate call, and how that is known
    std::string assumption;        ///< "MPS computes in float16", if no file says so and the verdict rests on it
    std::vector<Tensor> expected;  ///< for each output; kept if it is wrong, or on request
};

/// Another program's ops, to judge a step whose own are not known.
struct StandIn {
    const Graph* graph = nullptr;
    std::vector<ValueId> targets;        ///< for each of the step's outputs, that graph's value, or -1
    const Bindings* bindings = nullptr;  ///< that graph's values, as this run had them
};

struct StepReplayOptions {
    bool keepExpected = false;
    const StandIn* standIn = nullptr;
    const Progress* progress = nullptr;
    Budget budget{};
    double reviewsAbove = INFINITY;  ///< a relative error that gets a second opinion even within the noise
};

StepReplay replayStep(const Graph& graph, int step, const StepReplayOptions& options = {});

/// For judging logged values across steps. It may refuse what is wrong, by an Error that says why, or set it right.
using SecondOpinion = std::function<void(Trial&)>;

/// Judges some values by the ops that lead to them from the nearest logged ones. An entry that is none is skipped. The
/// slots of the result count in that list, and its faults have no step.
StepReplay replayValues(const Graph& graph, const std::vector<ValueId>& values, const SecondOpinion& review,
                        const StepReplayOptions& options);

}  // namespace etscope
