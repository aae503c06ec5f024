#include "core/replay/other_inputs.h"

#include <algorithm>

#include "core/replay/simulate.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

/// Any number of mistakes give outputs that are all alike.
bool isFlatAndWrong(const TrialOutput& output) {
    const TensorSummary summary = summarise(output.actual);
    return output.judgement.wrong && !(summary.min < summary.max);
}

bool isRightWith(const Trial& trial, const Bindings& bindings) {
    // Another input has another noise, so only what comes close is worth a whole trial.
    Trial again = trial;
    again.evaluation.bindings = &bindings;
    try {
        if (!trial.comesCloser(again.evaluation)) return false;
        again.run();
    } catch (const Error&) {  // an index is out of range, say
        return false;
    }
    return !again.isWrong();
}

/// A row of that length, which goes on as the row's last two values do. That suits masks and positions alike.
Tensor resizedRow(const Tensor& row, std::int64_t length) {
    Array array = toArray(row);
    array.values.push_back(2 * array.values.back() - array.values[array.values.size() - 2]);
    array.values.resize(length);
    array.shape.back() = length;
    return simulatedTensor(array, row.dtype());
}

bool givesItsOutputs(const Graph& graph, const StepReplayOptions& options) {
    std::vector<ValueId> outputs;
    for (const ValueId output : graph.outputs) {
        if (output) outputs.push_back(graph.flow->viewSource(output));
    }
    const auto isComputed = [&](ValueId value) { return graph.values[value].producer && graph.isLogged(value); };
    const auto giveUp = [](Trial&) { fail("it gives other outputs"); };
    return !outputs.empty() && std::ranges::all_of(outputs, isComputed) &&
           replayValues(graph, outputs, giveUp, options).verdict == StepReplay::Verdict::Healthy;
}

}  // namespace

std::optional<OtherInput> findOtherInput(const Trial& trial, std::size_t input) {
    // Up to this many multiply-adds, trying a mistake takes no time worth saving.
    constexpr double littleWork = 1e8;
    const Graph& graph = trial.graph;
    const ValueId value = graph.inputs[input];
    if (!trial.leaves.contains(value) || std::ranges::any_of(trial.outputs, isFlatAndWrong)) return std::nullopt;
    const Tensor& meant = graph.values[value].tensor;
    const std::vector<double> values = meant.values();
    const bool triesAll = arithmeticAfter(graph, trial.nodes, trial.nodes) < littleWork;
    for (InputMistake& mistake : usualMistakes(graph, input, meant)) {
        if (!triesAll && !mistake.isPlausible) continue;
        Array changed = mistake.make();
        if (changed.values == values) continue;
        for (double& element : changed.values) element = roundTo(meant.dtype(), element);
        Bindings bindings = {{value, toTensor(std::move(changed))}};
        if (isRightWith(trial, bindings)) return OtherInput{input, std::move(mistake), std::move(bindings)};
    }
    return std::nullopt;
}

std::optional<OtherInput> findOtherPrompt(const Graph& graph, const StepReplayOptions& options) {
    const Method* plan = graph.capture->planOf(*graph.run);
    std::vector<Tensor> meant;
    for (const ValueId input : graph.inputs) meant.push_back(graph.values[input].tensor);
    if (!plan || meant.empty() || !std::ranges::all_of(meant, &Tensor::hasData) ||
        plan->values[plan->inputs[0]].sizes == ProgramValue::Sizes::Fixed)
        return std::nullopt;
    for (const std::vector<std::int64_t>& ids : shiftedPrompts(*graph.capture, meant[0])) {
        std::vector<Tensor> inputs = meant;
        for (Tensor& input : inputs) {
            const bool followsPrompt =
                input.rank() > 0 && input.count() == meant[0].count() && input.count() == input.shape().back();
            if (followsPrompt) input = resizedRow(input, std::ssize(ids));
        }
        Array prompt(inputs[0].shape());
        prompt.values.assign(ids.begin(), ids.end());
        inputs[0] = simulatedTensor(prompt, meant[0].dtype());
        if (!givesItsOutputs(withInputs(graph, inputs), options)) continue;
        if (auto mistake = mistakeBetween(graph, 0, meant[0], inputs[0], 0)) return OtherInput{0, std::move(*mistake)};
    }
    return std::nullopt;
}

Graph withInputs(const Graph& graph, std::span<const Tensor> inputs) {
    CarriedState state;
    for (const StatePort& port : graph.flow->state) {
        if (graph.values[port.before].tensor.hasData()) state[port.id] = graph.values[port.before].tensor;
    }
    return {graph.flow, graph.capture, graph.run, {inputs, std::move(state)}};
}

}  // namespace etscope
