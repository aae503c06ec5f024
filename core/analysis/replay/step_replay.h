#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/analysis/cause.h"
#include "core/analysis/graph/graph.h"
#include "core/analysis/replay/judge.h"

namespace etscope {

/// The result of recomputing one step from the inputs that the device saw.
struct StepReplay {
    enum class Verdict { NotReplayed, Healthy, Wrong };

    Verdict verdict = Verdict::NotReplayed;
    std::string reason;   ///< why it was not replayed
    Judgement judgement;  ///< of its worst output
    int slot = 0;         ///< which output that is
    Cause cause;
    std::string precision;         ///< of a delegate call, and how that is known
    std::vector<Tensor> expected;  ///< for each output; kept if it is wrong, or on request
};

/// Another program's ops, to judge a step whose own are not known.
struct StandIn {
    const Graph* graph = nullptr;
    std::vector<int> targets;  ///< for each of the step's outputs, that graph's value, or -1
    const std::unordered_map<int, Tensor>* bindings = nullptr;  ///< that graph's values, as this run had them
};

struct StepReplayOptions {
    bool keepExpected = false;
    const StandIn* standIn = nullptr;
    const Progress* progress = nullptr;
};

StepReplay replayStep(const Graph& graph, int step, const StepReplayOptions& options = {});

/// What a delegate call computes in, as far as its backend, compile specs and events tell.
struct PartitionPrecision {
    DType dtype = DType::Float32;
    bool quantised = false;
    std::string basis;
};

PartitionPrecision precisionOf(const Graph& graph, int step);

}  // namespace etscope
