#include "core/replay/inner_replay.h"

#include <algorithm>

#include "core/base/parallel.h"
#include "core/replay/wide_tables.h"
#include "core/tensor/diff.h"

namespace etscope {
namespace {

/// Other backends than Arm's also take a function of 16 bits from a table, of which nothing is known.
void forgiveInterpolation(Trial& trial) {
    for (TrialOutput& output : trial.outputs) {
        const bool isQuantised = output.logged.quantisation() && sizeOf(output.logged.dtype()) == 2;
        if (output.judgement.wrong && isQuantised &&
            diff(viewOf(output.expected), output.actual).maxAbs <= WideTable::harmlessSteps)
            output.judgement.wrong = false;
    }
}

/// The share of a call's arithmetic that leads to the values that were judged.
double judgedShare(const Graph& graph, int step, const std::vector<ValueId>& judged) {
    std::vector<bool> covered(graph.nodes.size());
    const Interpreter interpreter(graph, judged, {.restartsAtTargets = true});
    for (const NodeId id : interpreter.nodes()) covered[id] = true;
    double all = 0;
    double known = 0;
    for (const NodeId id : graph.steps[step].inside) {
        const Node& node = graph.nodes[id];
        const double work = graph.values[node.outputs[0]].constant ? 0 : arithmeticOf(graph, node);
        all += work;
        known += covered[id] ? work : 0;
    }
    return all > 0 ? known / all : 1;
}

}  // namespace

std::vector<ValueId> loggedInside(const Graph& graph, int step) {
    std::vector<ValueId> logged;
    if (graph.run->backendTensors.empty()) return logged;
    for (const NodeId id : graph.steps[step].inside) {
        std::ranges::copy_if(graph.nodes[id].outputs, std::back_inserter(logged),
                             [&](ValueId value) { return graph.values[value].step < 0 && graph.isLogged(value); });
    }
    return logged;
}

StepReplay replayInside(const Graph& graph, int step, const std::vector<ValueId>& logged,
                        const StepReplayOptions& options) {
    std::vector<std::vector<ValueId>> targets;
    targets.reserve(logged.size() + 1);
    for (const ValueId value : logged) targets.push_back({value});
    targets.push_back(graph.steps[step].outputs);
    std::vector<StepReplay> parts(targets.size());
    parallelFor(parts.size(), [&](std::size_t i) {
        StepReplayOptions own = options;
        own.keepExpected = options.keepExpected && i == logged.size();
        parts[i] = replayValues(graph, targets[i], forgiveInterpolation, own);
    });

    StepReplay whole{.reason = parts.back().reason, .expected = parts.back().expected};
    whole.expected.resize(graph.steps[step].outputs.size());
    std::vector<ValueId> judged;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        StepReplay& part = parts[i];
        if (part.verdict == StepReplay::Verdict::NotReplayed) continue;
        std::ranges::copy_if(targets[i], std::back_inserter(judged),
                             [&](ValueId value) { return graph.isLogged(value); });
        whole.verdict = std::max(whole.verdict, part.verdict);
        whole.relativeError = std::max(whole.relativeError, part.relativeError);
        whole.precision = part.precision;
        if (!part.assumption.empty()) whole.assumption = part.assumption;
        for (StepFault& fault : part.faults) {
            fault.step = step;
            if (i < logged.size()) {
                fault.inner = logged[i];
                fault.expected = part.expected[0];
            }
            whole.faults.push_back(std::move(fault));
        }
    }
    if (!judged.empty()) whole.share = judgedShare(graph, step, judged);
    return whole;
}

}  // namespace etscope
