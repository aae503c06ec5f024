#include "core/replay/locate.h"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/replay/cause.h"
#include "core/replay/full_biases.h"
#include "core/replay/hypotheses.h"

namespace etscope {
namespace {

/// Wrong outputs that some op feeds in common, and all that feeds any of them.
struct WrongGroup {
    std::vector<std::size_t> outputs;
    std::set<NodeId> feeders;
};

/// The nodes between an output and the logged tensors before it.
std::set<NodeId> feedersOf(const Trial& trial, const TrialOutput& output) {
    const std::vector<NodeId> nodes = Interpreter(trial.graph, {output.target}, trial.evaluation).nodes();
    return {nodes.begin(), nodes.end()};
}

std::vector<WrongGroup> groupWrongOutputs(const Trial& trial, const std::vector<std::size_t>& wrong) {
    std::vector<WrongGroup> groups;
    for (const std::size_t index : wrong) {
        WrongGroup group{{index}, feedersOf(trial, trial.outputs[index])};
        std::erase_if(groups, [&](WrongGroup& other) {
            const auto shared = [&](NodeId node) {
                return group.feeders.contains(node) && !trial.graph.nodes[node].is(Trait::KeepsValues);
            };
            if (std::ranges::none_of(other.feeders, shared)) return false;
            group.outputs.insert(group.outputs.begin(), other.outputs.begin(), other.outputs.end());
            group.feeders.merge(other.feeders);
            return true;
        });
        groups.push_back(std::move(group));
    }
    return groups;
}

/// Keeps the nodes that pass the test, unless none does.
template <typename Test>
void narrow(std::vector<NodeId>& nodes, Test test) {
    if (std::ranges::any_of(nodes, test)) std::erase_if(nodes, [&](NodeId node) { return !test(node); });
}

std::vector<NodeId> candidatesOf(const Trial& trial, const WrongGroup& group, int step) {
    const Graph& graph = trial.graph;
    std::vector<NodeId> nodes(group.feeders.begin(), group.feeders.end());
    narrow(nodes, [&](NodeId id) {
        return (step < 0 || graph.nodes[id].step == step) && graph.nodes[id].role != Node::Role::View;
    });
    narrow(nodes, [&](NodeId id) { return graph.nodes[id].inner || graph.nodes[id].role == Node::Role::Kernel; });
    narrow(nodes, [&](NodeId id) { return !graph.values[graph.nodes[id].outputs[0]].constant; });
    // An index or a truth value can be right by luck, so only real numbers clear what feeds them.
    std::set<NodeId> cleared;
    for (const TrialOutput& output : trial.outputs) {
        if (output.logged.isReal() && !output.judgement.wrong && 2 * output.judgement.judged > output.actual.count())
            cleared.merge(feedersOf(trial, output));
    }
    narrow(nodes, [&](NodeId id) { return !cleared.contains(id); });
    narrow(nodes, [&](NodeId id) { return !graph.nodes[id].is(Trait::KeepsValues | Trait::ChoosesScale); });
    // What an op of another step gave is not known if the recording left it out.
    std::ranges::copy_if(group.feeders, std::back_inserter(nodes), [&](NodeId id) {
        const Node& node = graph.nodes[id];
        return step >= 0 && node.step != step && graph.isLeftOut(node.outputs[0]);
    });
    return nodes;
}

Cause unstableCause(const TrialOutput& output) {
    const std::string loss =
        std::isfinite(output.judgement.relativeError)
            ? fmt::format("loses {} of its result to rounding", formatPercent(output.judgement.relativeError))
            : "loses so much to rounding that its result is not finite";
    return {CauseKind::Unstable,
            fmt::format("it follows its formula, but {}, far more than a careful kernel would", loss),
            {},
            {Cure::Action::WidenDtype}};
}

StepFault locateGroup(const Trial& whole, const WrongGroup& group, int step, bool unstable, bool lent,
                      const Budget& budget) {
    const Trial trial =
        whole.only(whole.sampledNoise ? group.outputs : std::vector<std::size_t>{group.outputs.front()});
    const Graph& graph = trial.graph;
    const TrialOutput& worst = trial.worst();
    StepFault fault{step, worst.slot, worst.judgement.relativeError};
    std::vector<NodeId> nodes = lent ? std::vector<NodeId>() : candidatesOf(whole, group, step);
    const auto [explanations, overBudget] = unstable || lent ? Explanations() : explain(trial, nodes, budget);
    fault.overBudget = overBudget && explanations.empty();
    if (!explanations.empty()) {
        nodes.clear();
        for (const Explanation& each : explanations) nodes.push_back(each.nodes[0]);
        fault.cause = explanations[0].cause;
        if (const auto others = std::ssize(explanations[0].nodes) - 1; others > 0)
            fault.cause.evidence +=
                fmt::format(", as {} of its kind {}", counted(others, "later op"), others == 1 ? "does" : "do");
        if (nodes.size() > 1)
            fault.cause.evidence =
                fmt::format("each of {} ops could explain it; for the first, {}", nodes.size(), fault.cause.evidence);
    } else if (auto cause = nodes.size() == 1 ? fullBiasCause(graph, graph.nodes[nodes[0]], worst) : std::nullopt) {
        fault.cause = std::move(*cause);
    } else {
        fault.cause =
            unstable ? unstableCause(worst) : nameCause(worst.expected, worst.actual.values(), worst.logged.dtype());
        const bool mayBeRounding = unstable || fault.cause.kind == CauseKind::Nan ||
                                   (nodes.size() > 1 && fault.cause.kind == CauseKind::Unknown);
        // Where a naive kernel may give anything, no sampled noise stands for it.
        const std::vector<NodeId> shaky = lent || !mayBeRounding
                                              ? std::vector<NodeId>()
                                              : unstableAmong(trial, nodes, unstable ? fault.relativeError : INFINITY);
        if (!shaky.empty()) {
            nodes = shaky;
            fault.cause = {CauseKind::Unstable, unstableCause(worst).evidence, fault.cause.region,
                           unstableCause(worst).cure};
        } else if (fault.cause.kind == CauseKind::Nan && step >= 0 &&
                   worst.expected.count() ==
                       std::ranges::count_if(worst.expected.values, [](double x) { return !std::isnan(x); }) &&
                   trial.evaluation.precision == DType::Float32) {
            // In a narrow dtype any op can overflow, and the next make a NaN of that.
            narrow(nodes, [&](NodeId id) { return graph.nodes[id].is(Trait::MakesNan); });
        }
    }
    const bool spansSteps = std::ranges::any_of(nodes, [&](NodeId id) { return graph.nodes[id].step != step; });
    for (const NodeId id : nodes) {
        const Node& node = graph.nodes[id];
        if (node.inner || (spansSteps && node.step >= 0)) fault.candidates.push_back({{}, node.step, node.inner});
    }
    const auto isInFirstStep = [&](OpRef op) { return op.step == fault.candidates[0].step; };
    if (fault.candidates.size() == 1) {
        fault.culprit = std::exchange(fault.candidates, {})[0];
    } else if (!fault.candidates.empty() && std::ranges::all_of(fault.candidates, isInFirstStep)) {
        fault.culprit = fault.candidates[0].call();
    }
    return fault;
}

}  // namespace

std::vector<StepFault> locateFaults(const Trial& trial, int step, bool unstable, const Budget& budget) {
    const bool lent = trial.evaluation.onlyBindings;
    std::vector<StepFault> faults;
    std::vector<std::size_t> wrong;
    std::vector<bool> misplaced(trial.outputs.size());
    for (std::size_t i = 0; i < trial.outputs.size(); ++i) {
        const TrialOutput& output = trial.outputs[i];
        if (!output.judgement.wrong) continue;
        const TrialOutput* twin = trial.twinOf(output);
        if (twin) misplaced[twin - trial.outputs.data()] = true;
        if (!twin) {
            wrong.push_back(i);
        } else if (faults.empty()) {
            faults.push_back({step,
                              output.slot,
                              output.judgement.relativeError,
                              {CauseKind::Permuted,
                               fmt::format("its output {} holds what output {} should", output.slot, twin->slot)}});
        }
    }
    // A result that turned up in another output was computed rightly, so its ops are innocent.
    std::erase_if(wrong, [&](std::size_t i) { return misplaced[i]; });
    for (const WrongGroup& group : groupWrongOutputs(trial, wrong))
        faults.push_back(locateGroup(trial, group, step, unstable, lent, budget));
    return faults;
}

}  // namespace etscope
