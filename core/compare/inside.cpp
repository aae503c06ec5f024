#include <algorithm>
#include <cmath>

#include "core/base/parallel.h"
#include "core/compare/paired_run.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/precision.h"

namespace etscope {

std::vector<OpPair> pairInnerOps(const PairedRun& pair, const Progress& progress) {
    std::map<NodeId, OpPair> byNode;
    for (const Match& match : pair.alignment.inner) {
        const Value& a = pair.reference.values[match.reference];
        const Value& b = pair.target.values[match.target];
        const Node& left = pair.reference.nodes[a.producer];
        const Node& right = pair.target.nodes[b.producer];
        // Integers with no known scale cannot be held against real numbers.
        const auto isReal = [](const Tensor& tensor) { return isFloat(tensor.dtype()) || tensor.quantisation(); };
        if (b.constant || left.step < 0 || (right.role == Node::Role::Inner && !right.inner) ||
            isReal(a.tensor) != isReal(b.tensor))
            continue;
        const OpPair fresh{{pair.runs.reference, left.step, left.inner},
                           {pair.runs.target, right.step, right.inner},
                           match.basis,
                           match.folded};
        TensorPair& tensors =
            byNode.try_emplace(b.producer, fresh).first->second.tensors.emplace_back(pairOf(a, b, true));
        tensors.slot = static_cast<int>(std::ranges::find(right.outputs, match.target) - right.outputs.begin());
        tensors.unread = isUnread(pair.target, b);
        tensors.referenceSlot =
            static_cast<int>(std::ranges::find(left.outputs, match.reference) - left.outputs.begin());
    }
    std::vector<OpPair> ops;
    ops.reserve(byNode.size());
    for (auto& entry : byNode) ops.push_back(std::move(entry.second));
    parallelFor(ops.size(), [&](std::size_t i) {
        for (TensorPair& tensors : ops[i].tensors) tensors.measure(pair.comparison.options.tolerance, progress);
    });
    return ops;
}

std::vector<Suspect> suspectsInside(const PairedRun& pair, int step, const std::map<NodeId, Cause>& differences,
                                    bool mayGuess) {
    constexpr double leap = 10;
    const Graph& graph = pair.target;
    std::map<std::pair<int, int>, const OpPair*> pairs;
    std::vector<double> errors(graph.values.size());
    for (const OpPair& op : pair.innerOps) pairs[{op.target.step, op.target.inner}] = &op;
    for (const OpPair& op : pair.ops) {
        for (const TensorPair& tensors : op.tensors) {
            if (tensors.diff.compared())
                errors[graph.steps[op.target.step].outputs[tensors.slot]] = tensors.diff.relativeError();
        }
    }
    const double floor = std::max(negligibleError, 8 * unitRoundoff(precisionOf(graph, step).dtype));
    std::vector<Suspect> suspects;
    std::optional<Suspect> guess;
    for (const NodeId id : graph.steps[step].inside) {
        const Node& node = graph.nodes[id];
        double inherited = 0;
        for (const ValueId input : node.inputs) inherited = std::max(inherited, errors[graph.flow->viewSource(input)]);
        const auto found = node.inner ? pairs.find({step, node.inner}) : pairs.end();
        const bool measured = found != pairs.end() && !std::isnan(found->second->relativeError());
        const double error = measured ? found->second->relativeError() : inherited;
        for (const ValueId output : node.outputs) errors[output] = error;
        Suspect suspect{{pair.runs.target, step, node.inner},
                        Suspect::Basis::Program,
                        false,
                        {},
                        error,
                        measured ? *found->second->worst() : TensorPair()};
        if (const auto difference = differences.find(id);
            difference != differences.end() && node.inner && (!measured || error > negligibleError)) {
            suspect.cause = difference->second;
            suspects.push_back(std::move(suspect));
        } else if (mayGuess && !guess && measured && error > leap * std::max(inherited, floor)) {
            suspect.basis = Suspect::Basis::Growth;
            suspect.cause.evidence = "the simulated tensors leave the reference's here";
            guess = std::move(suspect);
        }
    }
    if (suspects.empty() && guess) suspects.push_back(std::move(*guess));
    return suspects;
}

}  // namespace etscope
