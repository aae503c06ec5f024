#include "core/compare/comparison.h"

#include <algorithm>

#include "core/base/parallel.h"
#include "core/compare/paired_run.h"
#include "core/compare/score_outputs.h"

namespace etscope {

void TensorPair::measure(const TolerancePolicy& policy, const Progress& progress) {
    // Dequantised values are real numbers, whatever they are stored as.
    const auto dtypeOf = [](const Tensor& tensor) { return tensor.quantisation() ? DType::Float32 : tensor.dtype(); };
    Tolerance tolerance = policy.resolve(dtypeOf(reference), dtypeOf(target), step);
    diff = etscope::diff(reference, target, tolerance, progress);
    // The reference's size is known only now. Most tensors need no second pass: they are large, or nearly equal.
    const double largestAtol = policy.largestAtol(diff.referenceRms);
    if (!(largestAtol < tolerance.atol)) return;
    tolerance.atol = largestAtol;
    if (diff.maxAbs <= largestAtol) {
        diff.tolerance = tolerance;
    } else {
        diff = etscope::diff(reference, target, tolerance, progress);
    }
}

const TensorPair* OpPair::worst() const {
    if (tensors.empty()) return nullptr;
    const TensorPair* result = tensors.data();
    for (const TensorPair& pair : std::span(tensors).subspan(1)) {
        // A mean near 0 has a large relative error from any change of its input.
        if (pair.unread && !result->unread && result->diff.relativeError() > negligibleError) continue;
        if (pair.diff.relativeError() > result->diff.relativeError() || (!result->diff.compared() && pair.diff.fails()))
            result = &pair;
    }
    return result;
}

double OpPair::relativeError() const {
    return tensors.empty() ? NAN : worst()->diff.relativeError();
}

void OpPair::merge(OpPair later) {
    auto all = std::move(errors);
    const double error = later.relativeError();
    if (!std::isnan(error)) all.emplace_back(later.target.run, error);
    if (!target.exists() || error > relativeError() || (std::isnan(relativeError()) && !std::isnan(error)))
        *this = std::move(later);
    errors = std::move(all);
}

std::vector<Tensor> RunPair::referenceOutputs() const {
    std::vector<Tensor> tensors;
    for (const OutputPair& output : outputs) {
        tensors.resize(std::max<std::size_t>(tensors.size(), output.tensors.slot + 1));
        tensors[output.tensors.slot] = output.tensors.reference;
    }
    return tensors;
}

bool RunPair::lacksData() const {
    return std::any_of(outputs.begin(), outputs.end(), [](const OutputPair& output) {
        return output.tensors.diff.status == TensorDiff::Status::NoData;
    });
}

Verdict RunPair::verdict() const {
    if (!whyNotHeld.empty()) return Verdict::NothingCompared;
    const auto outputFails = [](const OutputPair& output) { return output.tensors.diff.fails(); };
    if (unmatchable || std::ranges::any_of(outputs, outputFails)) return Verdict::Fail;
    return outputs.empty() || lacksData() ? Verdict::NothingCompared : Verdict::Pass;
}

bool Comparison::comparedAnOutput() const {
    return std::ranges::any_of(runs, [](const RunPair& pair) { return !pair.outputs.empty() && !pair.lacksData(); });
}

bool Comparison::outputsFail() const {
    const auto stopped = [&](RunId run) { return !target->capture->runs[run].complete; };
    return std::ranges::any_of(unpairedRuns[Target], stopped) || std::ranges::any_of(runs, &RunPair::fails);
}

RunId Comparison::firstBadRun() const {
    const auto bad = std::ranges::find_if(runs, &RunPair::fails);
    return bad == runs.end() ? RunId() : bad->target;
}

bool Comparison::isLoose() const {
    return target->capture->kind == Capture::Kind::Tensors ||
           (reference && reference->capture->kind == Capture::Kind::Tensors);
}

const OutputPair* Comparison::firstBadLayer() const {
    constexpr std::size_t fewestLayers = 3;
    if (!isLoose() || ops.size() < fewestLayers || ops[0].basis != MatchBasis::Name) return nullptr;
    // The outputs follow the reference's order, but only the target's file may have kept one.
    const bool byTarget = target->capture->savedOrder && !reference->capture->savedOrder;
    const OutputPair* first = nullptr;
    for (const OutputPair& output : runs[0].outputs) {
        if (output.tensors.diff.fails() && (!first || (byTarget && output.tensors.slot < first->tensors.slot)))
            first = &output;
    }
    return first;
}

std::pair<const RunPair*, const OutputPair*> Comparison::worstOutput() const {
    std::pair<const RunPair*, const OutputPair*> worst;
    const auto rank = [](const OutputPair& output) {
        const TensorDiff& diff = output.tensors.diff;
        return std::pair(diff.fails(), std::isnan(diff.relativeError()) ? -1 : diff.relativeError());
    };
    for (const RunPair& pair : runs) {
        for (const OutputPair& output : pair.outputs) {
            if (!worst.second || rank(output) > rank(*worst.second)) worst = {&pair, &output};
        }
    }
    return worst;
}

Comparison withTolerance(Comparison comparison, const TolerancePolicy& tolerance, Progress& progress) {
    comparison.options.tolerance = tolerance;
    std::vector<TensorPair*> all;
    for (std::vector<OpPair>* ops : {&comparison.ops, &comparison.innerOps}) {
        for (OpPair& op : *ops) {
            for (TensorPair& pair : op.tensors) all.push_back(&pair);
        }
    }
    for (RunPair& run : comparison.runs) {
        for (OutputPair& output : run.outputs) {
            output.excused = false;
            all.push_back(&output.tensors);
        }
    }
    for (WeightPair& weight : comparison.weights) all.push_back(&weight.tensors);
    for (BackendPair& pair : comparison.backendTensors) all.push_back(&pair.tensors);
    progress.begin("Comparing tensors", all.size());
    parallelFor(all.size(), [&](std::size_t i) {
        all[i]->measure(tolerance, progress);
        progress.advance();
    });
    judgeScores(comparison);
    return comparison;
}

}  // namespace etscope
