#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/compare/paired_run.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/export_graph.h"
#include "core/replay/cache.h"
#include "core/replay/cause.h"
#include "core/replay/other_inputs.h"
#include "core/replay/simulate.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

std::string inputName(const PairedRun& pair, std::size_t index) {
    for (const Graph* graph : {&pair.target, &pair.reference}) {
        const MethodInfo* method = graph->capture->methodOf(*graph->run);
        if (method && method->graph && method->graph->inputs.size() == graph->inputs.size() &&
            !method->graph->inputs[index].empty())
            return method->graph->inputs[index];
    }
    return fmt::format("input {}", index);
}

bool isOpenSized(const Graph& graph, std::size_t index, const Tensor& input) {
    const Method* plan = graph.capture->planOf(*graph.run);
    return !input.hasData() && plan && plan->values[plan->inputs[index]].sizes != ProgramValue::Sizes::Fixed;
}

std::string differenceOf(const std::string& name, const Tensor& reference, const Tensor& target,
                         const TensorDiff& gap) {
    if (!gap.compared())
        return fmt::format("{} is {} where the reference has {}", name, target.describe(), reference.describe());
    const std::int64_t at = std::max<std::int64_t>(gap.maxAbsAt, 0);
    return fmt::format("{}{} is {} where the reference has {}", name,
                       gap.count == 1 ? "" : formatList(unravel(at, target.shape())), target.textAt(at),
                       reference.textAt(at));
}

InputDifference named(const PairedRun& pair, std::size_t input, const InputMistake& mistake) {
    return {fmt::format("{} {}", inputName(pair, input), mistake.clause), mistake.cure};
}

OpRef firstReaderOf(const PairedRun& pair, std::size_t input) {
    const Graph& graph = pair.target;
    const auto readers = graph.flow->readersOf(graph.inputs[input]);
    return readers.empty() ? OpRef() : OpRef{pair.runs.target, graph.nodes[std::ranges::min(readers).first].step};
}

/// The first few logged values that follow from an input.
std::vector<ValueId> firstResultsOf(const Graph& graph, ValueId input) {
    constexpr std::size_t mostResults = 4;
    std::vector<bool> follows(graph.values.size());
    follows[input] = true;
    std::vector<ValueId> results;
    for (const Node& node : graph.nodes) {
        if (std::ranges::none_of(node.inputs, [&](ValueId value) -> bool { return follows[value]; })) continue;
        const bool isShown = node.role != Node::Role::View && graph.isLogged(node.outputs[0]);
        if (isShown && results.size() < mostResults) results.push_back(node.outputs[0]);
        for (const ValueId output : node.outputs) follows[output] = !isShown;
    }
    return results;
}

/// For a target that logged none of its inputs: the mistake in the reference's inputs that gives its first results.
InputDifference differenceByResults(const PairedRun& pair, const std::vector<Tensor>& meant, double& work,
                                    const Progress& progress) {
    const Graph graph = withInputs(pair.target, meant);
    const StepReplayOptions options{.progress = &progress, .budget = pair.comparison.options.budget};
    std::optional<OtherInput> other;
    bool areRight = true;
    for (std::size_t input = 0; input < meant.size() && !other && work > 0; ++input) {
        if (pair.target.values[graph.inputs[input]].tensor.hasData()) continue;
        const SecondOpinion search = [&](Trial& trial) {
            work -= passesOfInputSearch * arithmeticAfter(graph, trial.nodes, trial.nodes);
            other = findOtherInput(trial, input);
            fail("no op is to be blamed here");
        };
        const std::vector<ValueId> results = firstResultsOf(graph, graph.inputs[input]);
        areRight = replayValues(graph, results, search, options).verdict == StepReplay::Verdict::Healthy && areRight;
    }
    if (!other && !areRight && graph.run->hasOnlyOutputs()) other = findOtherPrompt(graph, options);
    if (!other) return {};
    InputDifference difference = named(pair, other->input, other->mistake);
    difference.clause = "as the results show, " + difference.clause;
    return difference;
}

}  // namespace

InputDifference inputDifference(const PairedRun& pair, double& work, const Progress& progress) {
    const Study& reference = *pair.comparison.reference;
    const Study& target = *pair.comparison.target;
    const std::vector<Tensor> left = likelyInputs(reference, pair.runs.reference, pair.reference);
    const std::vector<Tensor> right = likelyInputs(target, pair.runs.target, pair.target);
    const auto sure = [](const Graph& graph) {
        return std::all_of(graph.inputs.begin(), graph.inputs.end(),
                           [&](int input) { return graph.values[input].tensor.hasData(); });
    };
    for (std::size_t i = 0; i < left.size() && left.size() == right.size(); ++i) {
        // An input that is not known has its upper bounds for a shape, if each run chooses its sizes.
        if (isOpenSized(pair.reference, i, left[i]) || isOpenSized(pair.target, i, right[i])) continue;
        const DType coarser = coarserOf(left[i].dtype(), right[i].dtype());
        const double step = std::max(pair.reference.values[pair.reference.inputs[i]].quantisationStep,
                                     pair.target.values[pair.target.inputs[i]].quantisationStep);
        const TensorDiff gap = diff(left[i], right[i], storageTolerance(coarser, step));
        if (!gap.fails()) continue;
        const std::optional<InputMistake> mistake = mistakeBetween(pair.target, i, left[i], right[i], step);
        InputDifference difference = mistake
                                         ? named(pair, i, *mistake)
                                         : InputDifference{differenceOf(inputName(pair, i), left[i], right[i], gap)};
        if (gap.compared() && pair.target.values[pair.target.inputs[i]].tensor.hasData()) {
            difference.tensors = {.reference = left[i], .target = right[i], .step = step, .diff = gap};
            difference.reader = firstReaderOf(pair, i);
        }
        return difference;
    }
    const std::array writes = {cacheWritesOf(pair.reference), cacheWritesOf(pair.target)};
    if (!writes[Reference].empty() && !writes[Target].empty() &&
        writes[Reference][0].position != writes[Target][0].position)
        return {fmt::format("the position is {} where the reference has {}", writes[Target][0].position,
                            writes[Reference][0].position)};
    if (!left.empty() && !right.empty() && sure(pair.reference) && sure(pair.target)) return {};
    if (pair.runs.fails() && pair.target.hasDataflow && left.size() == right.size() && sure(pair.reference)) {
        if (InputDifference found = differenceByResults(pair, left, work, progress); found.isNamed()) return found;
    }
    // With no inputs to look at: the first result that depends on them is unrelated, and no fault's pattern fits.
    for (const OpPair& op : pair.ops) {
        if (op.tensors.empty() || !op.tensors[0].diff.compared() ||
            pair.target.values[pair.target.steps[op.target.step].outputs[0]].constant)
            continue;
        const TensorPair& first = op.tensors[0];
        if (!(first.diff.mse > 0) || first.diff.nonFiniteMismatches > 0) break;
        const TensorSummary summary = summarise(first.reference);
        constexpr double leastShareOfVariance = 0.1;
        const bool unrelated =
            first.diff.mse > leastShareOfVariance * (summary.rms * summary.rms - summary.mean * summary.mean);
        if (unrelated && first.target.count() <= limits::patternElements &&
            nameCause(toArray(first.reference), first.target.values(), first.target.dtype()).kind == CauseKind::Unknown)
            return {"already the first op's results are unrelated"};
        break;
    }
    return {};
}

}  // namespace etscope
