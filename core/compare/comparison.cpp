#include "core/compare/comparison.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/compare/paired_run.h"
#include "core/compare/score_outputs.h"

namespace etscope {

void TensorPair::measure(const TolerancePolicy& policy, const Progress& progress) {
    // Dequantised values are real numbers, whatever they are stored as.
    const auto dtypeOf = [](const Tensor& tensor) { return tensor.quantisation() ? DType::Float32 : tensor.dtype(); };
    diff = etscope::diff(reference, target, policy.resolve(dtypeOf(reference), dtypeOf(target), step), progress);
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

bool RunPair::lacksData() const {
    return std::any_of(outputs.begin(), outputs.end(), [](const OutputPair& output) {
        return output.tensors.diff.status == TensorDiff::Status::NoData;
    });
}

void RunPair::decide() {
    const bool fails = unmatchable || std::any_of(outputs.begin(), outputs.end(),
                                                  [](const OutputPair& output) { return output.tensors.diff.fails(); });
    verdict = fails ? Verdict::Fail : outputs.empty() || lacksData() ? Verdict::NothingCompared : Verdict::Pass;
}

Verdict Comparison::verdict() const {
    if (kind == Kind::Replay)
        return !suspects.empty() ? Verdict::Fail : shortfall().empty() ? Verdict::Pass : Verdict::NothingCompared;
    // A run that stopped has failed, whether or not the reference has one like it.
    if (std::ranges::any_of(unpairedRuns[Target], [&](RunId run) { return !target->capture->runs[run].complete; }))
        return Verdict::Fail;
    if (std::any_of(runs.begin(), runs.end(), [](const RunPair& pair) { return pair.verdict == Verdict::Fail; }))
        return Verdict::Fail;
    return shortfall().empty() ? Verdict::Pass : Verdict::NothingCompared;
}

std::string Comparison::shortfall() const {
    for (const StudyHandle& study : {reference, target}) {
        if (const Finding* damage = study ? study->capture->damage() : nullptr) return damage->message;
    }
    const std::string path = target->capture->request.path.string();
    if (kind == Kind::Replay) {
        const Finding* noData = target->capture->whyNoData();
        if (noData && noData->code == FindingCode::ShortBuffer) return noData->message;
        if (replay.replayed > 0 && replay.work < options.minJudged.value_or(0))
            return fmt::format("{}: {} of the work was judged, and --min-judged asks for {}.{}", path,
                               formatPercent(replay.work), formatPercent(*options.minJudged),
                               replay.remedy.empty() ? "" : " " + replay.remedy);
        if (replay.replayed > 0 || !suspects.empty()) return {};
        return fmt::format("{}: no op can be replayed: {}.{}", path,
                           replay.skipped.empty() ? "the dump records no ops" : replay.skipped[0].reason,
                           replay.remedy.empty() ? "" : " " + replay.remedy);
    }
    if (runs.empty())
        return fmt::format(
            "{}: none of its runs has the same method and test case as a run of the reference. Choose a pair with "
            "--run.",
            path);
    for (const RunPair& pair : runs) {
        if (pair.verdict == Verdict::NothingCompared || pair.lacksData()) return pair.problem;
    }
    return {};
}

RunId Comparison::firstBadRun() const {
    const auto bad = std::ranges::find(runs, Verdict::Fail, &RunPair::verdict);
    return bad == runs.end() ? RunId() : bad->target;
}

bool Comparison::isLoose() const {
    return target->capture->kind == Capture::Kind::Tensors ||
           (reference && reference->capture->kind == Capture::Kind::Tensors);
}

const OutputPair* Comparison::firstBadLayer() const {
    if (!isLoose() || ops.size() < 3 || ops[0].basis != MatchBasis::Name) return nullptr;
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
        for (OutputPair& output : run.outputs) all.push_back(&output.tensors);
    }
    for (Suspect& suspect : comparison.suspects) all.push_back(&suspect.tensors);
    for (WeightPair& weight : comparison.weights) all.push_back(&weight.tensors);
    for (BackendPair& pair : comparison.backendTensors) all.push_back(&pair.tensors);
    progress.begin("Comparing tensors", all.size());
    parallelFor(all.size(), [&](std::size_t i) {
        all[i]->measure(tolerance, progress);
        progress.advance();
    });
    for (RunPair& run : comparison.runs) run.decide();
    judgeScores(comparison);
    return comparison;
}

}  // namespace etscope
