#include "core/replay/trial.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"

namespace etscope {

Trial::Trial(const Graph& source, std::vector<TrialOutput> logged, EvaluationOptions options, bool sampled)
    : graph(source), outputs(std::move(logged)), evaluation(std::move(options)), judging{.sampledNoise = sampled} {}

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
    Trial part(graph, {}, evaluation, judging.sampledNoise);
    part.judging = judging, part.leaves = leaves;
    for (const std::size_t index : chosen) part.outputs.push_back(outputs[index]);
    part.nodes = Interpreter(graph, part.targets(), evaluation).nodes();
    return part;
}

void Trial::judgeAll(std::vector<Array> results) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        TrialOutput& output = outputs[i];
        output.expected = std::move(results[i]);
        output.judgement = {};
        if (output.expected.count() != output.actual.count()) continue;
        output.expected.shape = output.actual.shape();
        judging.dtype = output.logged.dtype();
        output.judgement = judge(output.expected, output.actual, judging);
    }
}

void Trial::run() {
    const Interpreter interpreter(graph, targets(), evaluation);
    nodes = interpreter.nodes();
    leaves = interpreter.leaves();
    // Scanning the weights is left until a NaN has come out.
    const auto noteNans = [&](const std::vector<Array>& results) {
        judging.nanInputs = (std::ranges::any_of(results, holdsNan, viewOf) ||
                             std::ranges::any_of(outputs, holdsNan, &TrialOutput::actual)) &&
                            std::ranges::any_of(leaves, [&](const auto& leaf) { return holdsNan(leaf.second); });
    };
    const bool accumulates = interpreter.accumulatesNoise();
    std::vector<Array> results = accumulates ? evaluate(graph, targets(), evaluation) : interpreter.run();
    noteNans(results);
    if (!accumulates) return judgeAll(std::move(results));
    // Sampling takes three more passes, each of them slow. What is right with less noise than they would give needs
    // none: first with one rounding of the result, then with that of a quick pass.
    std::vector<Array> plain = results;
    for (std::size_t i = 0; i < plain.size(); ++i) {
        const DType dtype = outputs[i].logged.dtype();
        const double sigma =
            isFloat(dtype) ? Rounding(coarserOf(dtype, evaluation.precision.value_or(dtype))).sigma : 0;
        plain[i].noise.assign(plain[i].values.size(), sigma * rmsOf(plain[i]));
        plain[i].independent = false;
    }
    judgeAll(plain);
    if (!isWrong()) return;
    interpreter.addLeastNoise(plain);
    judgeAll(std::move(plain));
    if (!isWrong()) return;
    interpreter.addSampledNoise(results);
    judgeAll(std::move(results));
}

bool Trial::matches(Array result, const TrialOutput& output) const {
    if (result.count() != output.actual.count()) return false;
    for (std::size_t i = 0; i < result.values.size(); ++i) {
        if (std::isnan(result.values[i]) && !std::isnan(output.actual.at(static_cast<std::int64_t>(i)))) return false;
    }
    if (judging.sampledNoise) result.noise = output.expected.noise;
    const std::int64_t nans = std::ranges::count_if(result.values, [](double x) { return std::isnan(x); });
    const Judgement verdict =
        judge(result, output.actual, {output.logged.dtype(), judging.nanInputs, judging.sampledNoise});
    return !verdict.wrong && verdict.judged + nans >= output.judgement.judged / 2;
}

bool Trial::explains(const EvaluationOptions& changed,
                     const std::function<Array(const Array&, const Tensor&)>& reorder) const {
    try {
        std::vector<Array> results =
            judging.sampledNoise ? evaluate(graph, targets(), changed) : Interpreter(graph, targets(), changed).run();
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
