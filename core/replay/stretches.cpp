#include "core/replay/stretches.h"

#include <algorithm>
#include <numeric>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/model/precision.h"
#include "core/replay/other_inputs.h"
#include "core/replay/state.h"
#include "core/tensor/diff.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

using StretchVerdict = StepReplay::Verdict;

/// Outputs that are judged together, with the ops that lie between them and the logged values before them.
struct Stretch {
    std::vector<int> slots;
    std::vector<NodeId> nodes;
    StepReplay replayed;
    Findings findings;
    bool inDoubt = false;
};

/// The value that an op computed for an output; none if no op did, or if it has no data.
ValueId sourceOfOutput(const Graph& graph, int slot) {
    const ValueId source = graph.outputs[slot] ? graph.flow->viewSource(graph.outputs[slot]) : ValueId();
    return source && graph.values[source].producer && graph.isLogged(source) ? source : ValueId();
}

/// The model's own outputs stay together, since one may have been returned in another's place. A tap joins others only
/// if they share work that is not logged.
std::vector<Stretch> cutAtOutputs(const Graph& graph) {
    const int count = static_cast<int>(graph.outputs.size());
    const int own = graph.capture->printed ? count : graph.capture->methodOf(*graph.run)->ownOutputs.value_or(count);
    std::vector<int> leader(count);
    std::iota(leader.begin(), leader.end(), 0);
    std::fill_n(leader.begin(), std::min(own, count), 0);
    const auto leaderOf = [&](int slot) {
        while (leader[slot] != slot) {
            leader[slot] = leader[leader[slot]];
            slot = leader[slot];
        }
        return slot;
    };
    std::vector<int> owner(graph.nodes.size(), -1);
    std::vector<std::vector<NodeId>> feeders(count);
    for (int slot = 0; slot < count; ++slot) {
        const ValueId source = sourceOfOutput(graph, slot);
        for (std::vector pending(source ? 1 : 0, source); !pending.empty();) {
            const NodeId id = graph.values[pending.back()].producer;
            pending.pop_back();
            const Node& node = graph.nodes[id];
            const bool isWork = !node.is(Trait::KeepsValues) && !graph.values[node.outputs[0]].constant;
            if (owner[id] == slot) continue;
            if (owner[id] >= 0 && isWork) {
                leader[leaderOf(slot)] = leaderOf(owner[id]);
                continue;
            }
            owner[id] = slot;
            feeders[slot].push_back(id);
            std::ranges::copy_if(node.inputs, std::back_inserter(pending),
                                 [&](ValueId input) { return graph.values[input].producer && !graph.isLogged(input); });
        }
    }
    std::map<int, Stretch> byLeader;
    for (int slot = 0; slot < count; ++slot) {
        if (!sourceOfOutput(graph, slot)) continue;
        Stretch& stretch = byLeader[leaderOf(slot)];
        stretch.slots.push_back(slot);
        std::ranges::copy(feeders[slot], std::back_inserter(stretch.nodes));
    }
    std::vector<Stretch> stretches;
    stretches.reserve(byLeader.size());
    for (auto& entry : byLeader) stretches.push_back(std::move(entry.second));
    return stretches;
}

Finding findingOf(const OtherInput& other, RunId run) {
    const InputMistake& mistake = other.mistake;
    return {Severity::Error, mistake.isLayout ? FindingCode::InputLayout : FindingCode::InputDiffers,
            fmt::format("In run {}, the outputs are{} what the program gives if input {} {}.", int{run},
                        other.isExact ? " exactly" : ", but for noise,", other.input, mistake.clause),
            mistake.cure, run};
}

/// Judges one stretch. What no file vouches for, the inputs and the state, is doubted before any op is.
class StretchJudge {
public:
    StretchJudge(const Graph& graph, RunId run, const OutputReplayOptions& options, Stretch& stretch)
        : graph_(graph), run_(run), options_(options), stretch_(stretch) {}

    void run() {
        std::vector<ValueId> values(graph_.outputs.size());
        for (const int slot : stretch_.slots) values[slot] = sourceOfOutput(graph_, slot);
        StepReplay& replayed = stretch_.replayed;
        replayed = replayValues(
            graph_, values, [this](Trial& trial) { review(trial); }, replayOptions());
        // Many quantisers make so much noise together that a real fault can hide in it.
        constexpr double mostNoise = 0.1;
        if (replayed.verdict == StretchVerdict::Healthy && replayed.relativeError > mostNoise && isNoisy()) {
            replayed = {.reason = fmt::format("the outputs are {} off a simulation, which noise or a fault may do",
                                              formatPercent(replayed.relativeError))};
        }
        if (doubt_.empty() || std::ranges::all_of(replayed.faults, &StepFault::isProven)) return;
        if (readsState_ && options_.stateHeld) addStateFinding(replayed.relativeError);
        replayed = {.reason = doubt_};
        stretch_.inDoubt = true;
    }

private:
    /// In float32, a large error passes only where the result is far smaller than what it is made of.
    bool isNoisy() const {
        if (!precisionOf(graph_).isLossy()) return false;
        const auto works = [&](NodeId id) { return !graph_.nodes[id].is(Trait::KeepsValues | Trait::Clamps); };
        return std::ranges::count_if(stretch_.nodes, works) > 1;
    }

    /// What a mistake with an input does to the outputs can lie within the noise of many quantisers.
    StepReplayOptions replayOptions() const {
        constexpr double largeForNoise = 0.03;
        StepReplayOptions options = options_.replay;
        if (isNoisy() && passesOfInputSearch * arithmeticOf(graph_) <= options.budget.work())
            options.reviewsAbove = largeForNoise;
        return options;
    }

    void review(Trial& trial) {
        checkOrder(trial);
        bool readsInput = false;
        for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
            const ValueId input = graph_.inputs[i];
            const bool isTapped = !graph_.capture->printed && std::ranges::count(graph_.outputs, input) > 0;
            if (isTapped || !trial.leaves.contains(input)) continue;
            readsInput = true;
            if (options_.inputsGuessed)
                doubt_ = "the outputs differ from a simulation, but which test case ran is a guess";
            if (adopt(findOtherInput(trial, i), trial)) return;
        }
        const bool hasNeighbours = readsInput && !options_.inputsGuessed && options_.inputsOfNeighbours;
        if (hasNeighbours && adopt(findOtherRun(trial, options_.inputsOfNeighbours()), trial)) return;
        readsState_ = dependsOnState(trial);
        if (readsState_)
            doubt_ = "the outputs differ from a simulation, but what earlier runs left is not known for sure";
    }

    /// Throws an Error if outputs have changed places, since all that is computed from them would seem wrong.
    void checkOrder(const Trial& trial) {
        for (const TrialOutput& output : trial.outputs) {
            const TrialOutput* twin = output.judgement.wrong ? trial.twinOf(output) : nullptr;
            if (!twin) continue;
            stretch_.findings.push_back(
                {Severity::Error, FindingCode::OutputOrder,
                 fmt::format("In run {}, output {} holds what output {} should.", int{run_}, output.slot, twin->slot),
                 "Check the order in which they were saved. If that is right, the backend swaps them.", run_});
            fail("the outputs are in another order");
        }
    }

    /// Judges the trial again with another input, if one was found.
    bool adopt(std::optional<OtherInput> other, Trial& trial) {
        if (!other) return false;
        stretch_.findings.push_back(findingOf(*other, run_));
        otherInput_ = std::move(other->bindings);
        trial.evaluation.bindings = &otherInput_;
        trial.run();
        return true;
    }

    /// A cache's unused part does not count, since what it holds changes nothing.
    bool dependsOnState(const Trial& trial) const {
        Bindings other;
        for (const StatePort& port : graph_.flow->state) {
            if (trial.leaves.contains(port.before))
                other[port.before] = filledState(graph_.values[port.before].tensor, 1);
        }
        if (other.empty()) return false;
        EvaluationOptions changed = trial.evaluation;
        changed.bindings = &other;
        const auto differs = [&](const TrialOutput& output) {
            if (!output.judgement.wrong) return false;
            const Array plain = evaluate(graph_, {output.target}, trial.evaluation)[0];
            return diff(viewOf(plain), viewOf(evaluate(graph_, {output.target}, changed)[0])).maxAbs != 0;
        };
        return std::ranges::any_of(trial.outputs, differs);
    }

    void addStateFinding(double error) {
        stretch_.findings.push_back(
            {Severity::Error, FindingCode::StateInDoubt,
             fmt::format("Run {} leaves the simulation, by {} of its outputs, although the run before it did not. The "
                         "method's state was lost between them, a run is missing, or an op is wrong.",
                         int{run_}, formatPercent(error)),
             "Keep the method loaded, and give every run in order. Taps narrow it down.", run_});
    }

    const Graph& graph_;
    RunId run_;
    const OutputReplayOptions& options_;
    Stretch& stretch_;
    Bindings otherInput_;
    std::string doubt_;
    bool readsState_ = false;
};

/// Gives each step the verdict of the stretches that hold its ops.
std::vector<StepReplay> bySteps(const Graph& graph, std::vector<Stretch>& stretches) {
    std::vector<StepReplay> steps(graph.steps.size(), {.isIdle = true});
    std::vector<bool> judged(graph.nodes.size());
    for (const Stretch& stretch : stretches) {
        const bool hasVerdict = stretch.replayed.verdict != StretchVerdict::NotReplayed;
        for (const NodeId id : stretch.nodes) {
            if (graph.nodes[id].step < 0) continue;
            StepReplay& step = steps[graph.nodes[id].step];
            step.isIdle = false;
            judged[id] = judged[id] || hasVerdict;
            if (!hasVerdict) {
                step.reason = stretch.replayed.reason;
                continue;
            }
            step.verdict = std::max(step.verdict, stretch.replayed.verdict);
            step.relativeError = std::max(step.relativeError, stretch.replayed.relativeError);
            if (!stretch.replayed.assumption.empty()) step.assumption = stretch.replayed.assumption;
        }
    }
    for (std::size_t step = 0; step < steps.size(); ++step) {
        steps[step].expected.resize(graph.steps[step].outputs.size());
        std::array<double, 2> work{};  // not judged, and judged
        for (const NodeId id : graph.steps[step].inside) {
            if (!graph.values[graph.nodes[id].outputs[0]].constant)
                work[judged[id]] += arithmeticOf(graph, graph.nodes[id]);
        }
        if (work[0] > 0) steps[step].share = work[1] / (work[0] + work[1]);
    }
    for (Stretch& stretch : stretches) {
        StepReplay& replayed = stretch.replayed;
        for (const int slot : replayed.expected.empty() ? std::vector<int>() : stretch.slots) {
            const Value& value = graph.values[sourceOfOutput(graph, slot)];
            if (value.step >= 0) steps[value.step].expected[value.slot] = replayed.expected[slot];
        }
        for (StepFault& fault : replayed.faults) {
            const Value& value = graph.values[sourceOfOutput(graph, fault.slot)];
            fault.step = value.step;
            fault.slot = value.slot;
            steps[value.step].precision = replayed.precision;
            steps[value.step].faults.push_back(std::move(fault));
        }
    }
    return steps;
}

}  // namespace

OutputReplay replayFromOutputs(const Graph& graph, RunId run, const OutputReplayOptions& options) {
    std::vector<Stretch> stretches = cutAtOutputs(graph);
    parallelFor(stretches.size(),
                [&](std::size_t index) { StretchJudge(graph, run, options, stretches[index]).run(); });
    const auto isHealthy = [](const Stretch& stretch) { return stretch.replayed.verdict == StretchVerdict::Healthy; };
    if (stretches.empty() || !std::ranges::all_of(stretches, isHealthy)) {
        if (const std::optional<OtherInput> other = findOtherPrompt(graph, options.replay))
            return {std::vector(graph.steps.size(), StepReplay{.reason = "the device had another prompt"}),
                    {findingOf(*other, run)}};
    }
    OutputReplay result{bySteps(graph, stretches)};
    for (const Stretch& stretch : stretches) std::ranges::copy(stretch.findings, std::back_inserter(result.findings));
    result.inDoubt = std::ranges::any_of(stretches, &Stretch::inDoubt);
    const auto lacksData = [&](ValueId output) {
        return output && graph.values[graph.flow->viewSource(output)].producer &&
               !graph.isLogged(graph.flow->viewSource(output));
    };
    if (std::ranges::any_of(graph.outputs, lacksData) || stretches.empty()) {
        for (StepReplay& step : result.steps) {
            if (step.isIdle) step = {.reason = "an output has no data, or not the sizes that the inputs give"};
        }
    }
    return result;
}

}  // namespace etscope
