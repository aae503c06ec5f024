#include "core/replay/other_inputs.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/replay/simulate.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

/// Any number of mistakes give outputs that are all alike.
bool isFlatAndWrong(const TrialOutput& output) {
    const TensorSummary summary = summarise(output.actual);
    return output.judgement.wrong && !(summary.min < summary.max);
}

/// Keeps the candidate that comes closest to a trial's outputs. In a noisy model several can lie within the noise.
class ClosestInput {
public:
    explicit ClosestInput(const Trial& trial) : trial_(trial) {
        // Among a few numbers that are within the noise anyway, one of many candidates comes closer by chance.
        constexpr std::int64_t manyNumbers = 100;
        constexpr double beyondChance = 0.1;
        if (!trial.isWrong() && trial.worst().actual.count() < manyNumbers) errorLeft_ = beyondChance;
    }

    void consider(OtherInput candidate) {
        if (isSettled()) return;
        EvaluationOptions changed = trial_.evaluation;
        changed.bindings = &candidate.bindings;
        try {
            const double left = trial_.errorLeftBy(changed);
            if (left >= errorLeft_) return;
            errorLeft_ = left;
            best_ = std::move(candidate);
        } catch (const Error&) {  // an index is out of range, say
            return;
        }
    }

    /// Whether no other candidate can do better.
    bool isSettled() const {
        constexpr double nextToNothing = 1e-3;
        return errorLeft_ < nextToNothing;
    }

    /// Another input has another noise, so the closest gets a whole trial.
    std::optional<OtherInput> result() {
        if (!best_) return std::nullopt;
        Trial again = trial_;
        again.evaluation.bindings = &best_->bindings;
        again.run();
        best_->isExact = isSettled();
        return again.isWrong() ? std::nullopt : std::move(best_);
    }

private:
    const Trial& trial_;
    double errorLeft_ = 0.5;  ///< the share of the trial's error that a candidate must beat
    std::optional<OtherInput> best_;
};

/// Whether `other` is ones and then zeros, in the shape of the prompt.
bool isMaskOf(const Tensor& prompt, const Tensor& other) {
    if (!other.hasData() || other.shape() != prompt.shape()) return false;
    const std::vector<double> values = other.values();
    return values.front() == 1 && values.back() == 0 && std::ranges::is_sorted(values, std::greater());
}

/// A tokenizer that gives a token more or less makes its mask as much longer or shorter. Returns whether there is one.
bool addShiftedMask(const Graph& graph, OtherInput& other) {
    const Tensor& prompt = graph.values[graph.inputs[other.input]].tensor;
    for (const ValueId input : graph.inputs) {
        const Tensor& mask = graph.values[input].tensor;
        if (other.bindings.contains(input) || !isMaskOf(prompt, mask)) continue;
        Array shifted = toArray(mask);
        const std::int64_t length = std::ranges::count(shifted.values, 1) + other.mistake.tokensAdded;
        for (std::int64_t i = 0; i < shifted.count(); ++i) shifted.values[i] = i < length ? 1 : 0;
        other.bindings[input] = toTensor(std::move(shifted));
        return true;
    }
    return false;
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
    // Up to this many multiply-adds, trying an unlikely mistake takes no time worth saving.
    constexpr double littleWork = 5e8;
    const Graph& graph = trial.graph;
    const ValueId value = graph.inputs[input];
    if (!trial.leaves.contains(value) || std::ranges::any_of(trial.outputs, isFlatAndWrong)) return std::nullopt;
    const Tensor& meant = graph.values[value].tensor;
    const std::vector<double> values = meant.values();
    const bool triesAll = trial.isWrong() && arithmeticAfter(graph, trial.nodes, trial.nodes) < littleWork;
    ClosestInput closest(trial);
    for (InputMistake& mistake : usualMistakes(graph, input, meant)) {
        if (closest.isSettled() || (!triesAll && !mistake.isPlausible)) continue;
        Array changed = mistake.make();
        if (changed.values == values) continue;
        for (double& element : changed.values) element = roundTo(meant.dtype(), element);
        if (mistake.isLayout) mistake.cure += " If that is right, the first op misreads it.";
        OtherInput candidate{input, std::move(mistake), {{value, toTensor(std::move(changed))}}};
        closest.consider(candidate);
        if (candidate.mistake.tokensAdded != 0 && addShiftedMask(graph, candidate)) closest.consider(candidate);
    }
    return closest.result();
}

std::optional<OtherInput> findOtherRun(const Trial& trial, const std::map<RunId, std::vector<Tensor>>& inputsByRun) {
    const Graph& graph = trial.graph;
    if (std::ranges::any_of(trial.outputs, isFlatAndWrong)) return std::nullopt;
    ClosestInput closest(trial);
    for (const auto& [run, inputs] : inputsByRun) {
        const auto shapeOf = [&](ValueId input) { return graph.values[input].tensor.shape(); };
        if (!std::ranges::equal(inputs, graph.inputs, {}, &Tensor::shape, shapeOf)) continue;
        OtherInput candidate{
            .mistake = {fmt::format("is that of run {}{}, so they are stale", int{run},
                                    inputs.size() > 1 ? ", with its other inputs" : ""),
                        "Set the inputs before each run, and copy its outputs before the next writes over them."}};
        for (std::size_t i = 0; i < inputs.size(); ++i) candidate.bindings[graph.inputs[i]] = inputs[i];
        closest.consider(std::move(candidate));
    }
    return closest.result();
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
