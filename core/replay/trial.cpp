#include "core/replay/trial.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/capture/printed_outputs.h"
#include "core/tensor/diff.h"

namespace etscope {

Trial::Trial(const Graph& source, std::vector<TrialOutput> logged, EvaluationOptions options, bool sampled)
    : graph(source), outputs(std::move(logged)), evaluation(std::move(options)), sampledNoise(sampled) {}

std::vector<ValueId> Trial::targets() const {
    std::vector<ValueId> values;
    values.reserve(outputs.size());
    for (const TrialOutput& output : outputs) values.push_back(output.target);
    return values;
}

bool Trial::isWrong() const {
    return std::ranges::any_of(outputs, [](const TrialOutput& output) { return output.judgement.wrong; });
}

Trial Trial::only(const std::vector<std::size_t>& chosen) const {
    Trial part(graph, {}, evaluation, sampledNoise);
    part.leaves = leaves;
    for (const std::size_t index : chosen) part.outputs.push_back(outputs[index]);
    part.nodes = Interpreter(graph, part.targets(), evaluation).nodes();
    return part;
}

Judgement Trial::judged(Array& result, const TrialOutput& output) const {
    JudgeOptions options{output.logged.dtype(), output.nanInputs, sampledNoise, output.sureNans};
    if (evaluation.precision == DType::Float16) options.saturatesAt = infoOf(DType::Float16).largest;
    const std::optional<PrintedDigits>& digits = graph.capture ? graph.capture->printed : std::nullopt;
    if (!digits) return judge(result, output.actual, options);
    return judge(result, withinPrintedDigits(output.actual, *digits, viewOf(result).reshaped(output.actual.shape())),
                 options);
}

/// Scanning the weights is left until a NaN has come out.
void Trial::noteNans(const std::vector<Array>& results) {
    const bool any =
        std::ranges::any_of(results, holdsNan, viewOf) || std::ranges::any_of(outputs, holdsNan, &TrialOutput::actual);
    std::vector<bool> reached(graph.values.size());
    for (const auto& [value, tensor] : leaves) reached[value] = any && holdsNan(tensor);
    std::vector<bool> readsNan(graph.nodes.size());
    for (const NodeId id : nodes) {
        const Node& node = graph.nodes[id];
        readsNan[id] = std::ranges::any_of(node.inputs, [&](ValueId input) -> bool { return reached[input]; });
        for (const ValueId output : node.outputs) {
            if (!leaves.contains(output)) reached[output] = readsNan[id];
        }
    }
    for (TrialOutput& output : outputs) output.nanInputs = readsNan[graph.values[output.target].producer];
}

/// NaNs are sure if a function of finite numbers makes them, all ops after it hand them on, and no rounding on the way
/// brings those numbers into the function's domain.
bool Trial::areNansSure(const Interpreter& interpreter, std::size_t output,
                        const std::vector<std::size_t>& places) const {
    // A number at the very edge of the domain lies outside it in all of these once in 256 times.
    constexpr std::uint64_t passes = 8;
    bool areSure = true;
    std::vector<bool> hasNan(graph.values.size());
    EvaluationOptions watching = evaluation;
    watching.hook = [&](NodeId id, const Call& call) {
        const Node& node = graph.nodes[id];
        Results results = call.run();
        hasNan[node.outputs[0]] = !results.empty() && holdsNan(viewOf(results[0]));
        if (std::ranges::any_of(node.inputs, [&](ValueId input) -> bool { return hasNan[input]; })) {
            areSure = areSure && node.is(Trait::KeepsNan | Trait::Copies) && isFloat(call.dtype());
        } else if (hasNan[node.outputs[0]]) {
            areSure = areSure && node.is(Trait::Elementwise) && node.is(Trait::MakesNan);
        }
        return results;
    };
    evaluate(graph, {outputs[output].target}, watching);
    for (std::uint64_t seed = 1; seed <= passes && areSure && interpreter.accumulatesNoise(); ++seed) {
        const Array result = std::move(interpreter.runDisturbed(seed)[output]);
        areSure = std::ranges::all_of(places, [&](std::size_t place) { return std::isnan(result.values[place]); });
    }
    return areSure;
}

void Trial::noteLostNans(const Interpreter& interpreter, const std::vector<Array>& results) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        TrialOutput& output = outputs[i];
        output.sureNans = false;
        if (output.nanInputs || !isFloat(output.logged.dtype()) || results[i].count() != output.actual.count() ||
            !holdsNan(viewOf(results[i])))
            continue;
        std::vector<std::size_t> lost;
        for (std::size_t place = 0; place < results[i].values.size(); ++place) {
            if (std::isnan(results[i].values[place]) && !std::isnan(output.actual.at(static_cast<std::int64_t>(place))))
                lost.push_back(place);
        }
        output.sureNans = !lost.empty() && areNansSure(interpreter, i, lost);
    }
}

void Trial::judgeAll(std::vector<Array> results) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        TrialOutput& output = outputs[i];
        output.expected = std::move(results[i]);
        output.judgement = {};
        if (output.expected.count() != output.actual.count()) continue;
        output.expected.shape = output.actual.shape();
        output.judgement = judged(output.expected, output);
    }
}

std::vector<Array> Trial::withOneRounding(std::vector<Array> results) const {
    for (std::size_t i = 0; i < results.size(); ++i) {
        const DType dtype = outputs[i].logged.dtype();
        const double sigma =
            isFloat(dtype) ? Rounding(coarserOf(dtype, evaluation.precision.value_or(dtype))).sigma : 0;
        const double least = sigma * rmsOf(results[i]);
        results[i].addRoomForNoise();
        for (double& noise : results[i].noise) noise = std::max(noise, least);
        results[i].independent = false;
    }
    return results;
}

void Trial::run() {
    const Interpreter interpreter(graph, targets(), evaluation);
    nodes = interpreter.nodes();
    leaves = interpreter.leaves();
    const auto noted = [&](std::vector<Array> results) {
        noteNans(results);
        noteLostNans(interpreter, results);
        return results;
    };
    if (!interpreter.accumulatesNoise()) return judgeAll(noted(interpreter.run()));
    // Sampling takes three more passes, each of them slow. What is right with less noise than they would give needs
    // none: first with that of a lone op or with one rounding of the result, then with that of a quick pass.
    const auto isRightWith = [&](std::vector<Array> results) {
        judgeAll(std::move(results));
        if (!isWrong()) return true;
        for (TrialOutput& output : outputs) output.expected = {};
        return false;
    };
    if (interpreter.roundsOnce() && isRightWith(withOneRounding(noted(interpreter.runCarryingNoise())))) return;
    std::vector<Array> results = noted(evaluate(graph, targets(), evaluation));
    if (isRightWith(withOneRounding(results))) return;
    std::vector<Array> quick = withOneRounding(results);
    interpreter.addLeastNoise(quick);
    if (isRightWith(std::move(quick))) return;
    interpreter.addSampledNoise(results);
    judgeAll(std::move(results));
}

bool Trial::matches(Array result, const TrialOutput& output) const {
    if (result.count() != output.actual.count()) return false;
    for (std::size_t i = 0; i < result.values.size(); ++i) {
        if (std::isnan(result.values[i]) && !std::isnan(output.actual.at(static_cast<std::int64_t>(i)))) return false;
    }
    if (sampledNoise) result.noise = output.expected.noise;
    const std::int64_t nans = std::ranges::count_if(result.values, [](double x) { return std::isnan(x); });
    const Judgement verdict = judged(result, output);
    return !verdict.wrong && verdict.judged + nans >= output.judgement.judged / 2;
}

const TrialOutput* Trial::twinOf(const TrialOutput& output) const {
    const auto twin = std::ranges::find_if(outputs, [&](const TrialOutput& other) {
        if (!sampledNoise || &other == &output || !other.judgement.wrong) return false;
        TrialOutput misplaced = other;
        misplaced.actual = output.actual;
        return matches(other.expected, misplaced);
    });
    return twin == outputs.end() ? nullptr : &*twin;
}

const TrialOutput& Trial::worst() const {
    return *std::ranges::max_element(outputs, {}, [](const TrialOutput& each) { return each.judgement.relativeError; });
}

double Trial::errorLeftBy(const EvaluationOptions& changed) const {
    const std::vector<Array> results = evaluate(graph, targets(), changed);
    double largest = 0;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        const TrialOutput& output = outputs[i];
        if (isWrong() ? !output.judgement.wrong : &output != &worst()) continue;
        const double before = diff(viewOf(output.expected), output.actual).relativeError();
        const double after = diff(viewOf(results[i]).reshaped(output.actual.shape()), output.actual).relativeError();
        largest = std::isnan(after / before) ? INFINITY : std::max(largest, after / before);
    }
    return largest;
}

bool Trial::explains(const EvaluationOptions& changed,
                     const std::function<Array(const Array&, const Tensor&)>& reorder) const {
    try {
        std::vector<Array> results =
            sampledNoise ? evaluate(graph, targets(), changed) : Interpreter(graph, targets(), changed).run();
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            if (outputs[i].judgement.judged == 0) continue;
            if (!matches(reorder ? reorder(results[i], outputs[i].logged) : std::move(results[i]), outputs[i]))
                return false;
        }
        return true;
    } catch (const Error&) {  // the change does not apply to these arguments
        return false;
    }
}

}  // namespace etscope
