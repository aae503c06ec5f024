#include "core/compare/score_outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/base/text.h"
#include "core/compare/scores.h"
#include "core/compare/tokens.h"

namespace etscope {
namespace {

std::string_view kindOfOp(const Node& node) {
    return node.rule->family.empty() ? std::string_view(node.op) : node.rule->family;
}

std::vector<ValueId> computedInputs(const Graph& graph, const Node& node) {
    std::vector<ValueId> inputs;
    std::ranges::copy_if(node.inputs, std::back_inserter(inputs),
                         [&](ValueId id) { return !graph.values[id].constant; });
    return inputs;
}

/// Whether some residual sum is that wide, as the hidden states of a transformer are.
bool isModelWidth(const Graph& graph, std::int64_t width) {
    return std::ranges::any_of(graph.nodes, [&](const Node& node) {
        if (kindOfOp(node) != "add" || node.outputs.empty() || computedInputs(graph, node).size() != 2) return false;
        const Tensor& sum = graph.values[node.outputs[0]].tensor;
        return sum.rank() == 3 && sum.shape().back() == width;
    });
}

/// Scores come from a softmax or a product, perhaps scaled, capped, pooled or moved about. Nothing if the graph does
/// not show what gives the output.
std::optional<bool> givesScores(const Graph* graph, std::size_t slot, std::int64_t width) {
    ValueId value = graph && graph->hasDataflow && slot < graph->outputs.size() ? graph->outputs[slot] : ValueId();
    while (value && graph->values[value].producer) {
        const Node& node = graph->nodes[graph->values[value].producer];
        const std::vector<ValueId> inputs = computedInputs(*graph, node);
        if (node.role == Node::Role::Partition || !node.rule->run) break;
        if (isOneOf(kindOfOp(node), "_softmax _log_softmax")) return true;
        if (node.is(Trait::Product)) return takesTokens(*graph) || !isModelWidth(*graph, width);
        const bool moves = node.is(Trait::Copies | Trait::KeepsValues);
        const bool scalesOrPools =
            node.is(Trait::Elementwise | Trait::BatchNorm) || isOneOf(kindOfOp(node), "mean avg_pool2d");
        const bool keepsScores = moves || (inputs.size() == 1 && scalesOrPools && !node.is(Trait::Clamps));
        if (inputs.empty() || !keepsScores) return false;
        value = inputs[0];
    }
    return std::nullopt;
}

bool soundsLikeScores(const Graph& graph, std::size_t slot) {
    if (graph.capture->kind != Capture::Kind::Tensors || graph.run->outputs.size() == 1) return true;
    const std::string name = lowerCase(graph.capture->nameOf(graph.run->steps[slot]));
    return name.starts_with("output ") ||
           std::ranges::any_of(split("logit score prob class", ' '),
                               [&](std::string_view word) { return contains(name, word); });
}

bool areProbabilities(const Tensor& tensor) {
    constexpr double slackOfSum = 0.02;
    std::vector<double> row(tensor.shape().back());
    for (std::int64_t first = 0; first < tensor.count(); first += std::ssize(row)) {
        if (!(tensor.at(first) >= 0 && tensor.at(first) <= 1)) return false;
        tensor.read(first, row);
        if (std::ranges::min(row) < 0 || !(std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < slackOfSum))
            return false;
    }
    return true;
}

Tensor logarithmOf(const Tensor& probabilities) {
    constexpr double leastProbability = 1e-12;
    std::vector<double> values = probabilities.values();
    for (double& value : values) value = std::log(std::max(value, leastProbability));
    return Tensor::owning(DType::Float64, probabilities.shape(), std::move(values));
}

Agreement agreementAs(bool probabilities, const Tensor& reference, const Tensor& target) {
    Agreement agreement = agreementOf(reference, target);
    // A second softmax would flatten probabilities, and hide most of their divergence.
    if (probabilities) agreement.kl = agreementOf(logarithmOf(reference), logarithmOf(target)).kl;
    return agreement;
}

}  // namespace

Agreement agreementOfScores(const Tensor& reference, const Tensor& target) {
    return agreementAs(areProbabilities(reference), reference, target);
}

bool endsInScores(const Graph& graph, std::size_t slot) {
    return givesScores(&graph, slot, graph.values[graph.outputs[slot]].tensor.shape().back()).value_or(false);
}

void measureScores(OutputPair& output, const Graph* reference, std::size_t referenceSlot, const Graph& target) {
    constexpr std::int64_t widestState = 8192;
    const TensorPair& tensors = output.tensors;
    if (!tensors.diff.compared() || !looksLikeScores(tensors.target)) return;
    const bool probabilities = areProbabilities(tensors.reference);
    Agreement& agreement = output.agreement.emplace(agreementAs(probabilities, tensors.reference, tensors.target));
    const std::int64_t width = tensors.target.shape().back();
    std::optional<bool> known = givesScores(&target, tensors.slot, width);
    if (!known) known = givesScores(reference, referenceSlot, width);
    agreement.scores =
        known.value_or(probabilities || (tensors.slot == 0 && takesTokens(target)) || width > widestState ||
                       (tensors.target.rank() < 3 && soundsLikeScores(target, tensors.slot)));
}

void judgeScores(Comparison& comparison) {
    const TolerancePolicy& policy = comparison.options.tolerance;
    for (RunPair& pair : comparison.runs) pair.whyNotHeld.clear();
    if (!policy.limitsScores() || !comparison.comparesOutputs()) return;
    // Where none was guessed to be scores, the limit is the user's word that those of the right shape are.
    const bool guessed = std::ranges::any_of(
        comparison.runs, [](const RunPair& pair) { return std::ranges::any_of(pair.outputs, &OutputPair::isScores); });
    std::vector<OutputPair*> judged;
    double positions = 0;
    double agreeing = 0;
    for (RunPair& pair : comparison.runs) {
        for (OutputPair& output : pair.outputs) {
            if (!output.agreement || (guessed && !output.isScores())) continue;
            output.agreement->scores = true;
            if (!pair.samePast) continue;
            const auto count = static_cast<double>(output.agreement->positions);
            positions += count;
            agreeing += std::round(count * output.agreement->top1);
            judged.push_back(&output);
        }
    }
    for (OutputPair* output : judged) {
        TensorDiff& diff = output->tensors.diff;
        diff.tolerance.maxKl = policy.maxKl;
        diff.tolerance.minTop1 = policy.minTop1;
        diff.tolerance.snrAlone = !policy.limitsElements();
        diff.kl = output->agreement->kl;
        // Too many flips fail the runs that have one.
        diff.top1 = output->agreement->top1 < 1 ? agreeing / positions : 1;
    }
    const auto parted = std::ranges::find(comparison.runs, false, &RunPair::samePast);
    if (std::ranges::any_of(comparison.runs, [](const RunPair& pair) { return pair.samePast && pair.fails(); })) return;
    const std::string path = comparison.target->capture->request.path.string();
    for (RunPair& pair : comparison.runs) {
        if ((pair.samePast && (!judged.empty() || parted != comparison.runs.end())) || pair.unmatchable ||
            pair.verdict() == Verdict::NothingCompared)
            continue;
        pair.whyNotHeld =
            pair.samePast
                ? fmt::format(
                      "{}: no output has the shape of scores, so --max-kl and --min-top1 have nothing to judge.", path)
                : fmt::format(
                      "{}: the sides were fed differently from step {} on ({}), so the steps from there cannot be held "
                      "to --max-kl or --min-top1. Feed both the same tokens, as etscope.record_generation does.",
                      path, int{parted->target}, parted->inputDifference.clause);
    }
}

}  // namespace etscope
