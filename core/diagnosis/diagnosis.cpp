#include "core/diagnosis/diagnosis.h"

#include <algorithm>

#include "core/diagnosis/parts.h"
#include "core/quant/quant.h"

namespace etscope {
namespace {

Findings gatherFindings(const Diagnosis& diagnosis) {
    const Evidence& evidence = *diagnosis.evidence;
    Findings findings;
    for (const Findings* part : {&diagnosis.findings, &evidence.health, &evidence.kernels.findings,
                                 &evidence.program.findings, &evidence.dryRun.findings, &evidence.exported.findings,
                                 &evidence.lowering.findings, &evidence.quantisers.findings, &evidence.noise.findings})
        findings.insert(findings.end(), part->begin(), part->end());
    // An overflow that the given input makes can leave the same outputs as another input, such as one of zeros.
    std::erase_if(findings, [&](const Finding& finding) {
        const auto explains = [&](const Suspect& overflow) { return finding.run == overflow.op.run; };
        return isOtherInput(finding.code) && std::ranges::any_of(evidence.dryRun.suspects, explains);
    });
    std::ranges::stable_sort(findings, std::greater(), &Finding::severity);
    return findings;
}

/// Holds each output that misses the plain limits to the noise instead, so that every figure shows the limit that
/// decided. The tensors on the way are held to the least of those limits.
void holdToNoise(Diagnosis& diagnosis) {
    const auto hold = [](TensorPair& tensors, double snr) {
        if (!tensors.target.isReal() || !tensors.diff.fails() || std::isinf(snr)) return;
        tensors.diff.tolerance.minSnr = snr;
        tensors.diff.tolerance.snrAlone = true;
    };
    double least = INFINITY;
    for (RunPair& pair : diagnosis.runs) {
        for (OutputPair& output : pair.outputs) {
            output.excused = output.tensors.diff.fails();
            if (!output.excused) continue;
            if (isResidue(diagnosis, pair, output)) {
                output.tensors.measure({.atol = residueAtol});
                continue;
            }
            const double snr =
                std::max(diagnosis.snrFloor(), std::floor(explainedSnr(diagnosis, pair, output).value_or(0)));
            hold(output.tensors, snr);
            least = std::min(least, snr);
        }
    }
    for (std::vector<OpPair>* ops : {&diagnosis.ops, &diagnosis.innerOps}) {
        for (OpPair& op : *ops) {
            for (TensorPair& tensors : op.tensors) hold(tensors, least);
        }
    }
    for (WeightPair& weight : diagnosis.weights) hold(weight.tensors, least);
}

/// The target's op that is held against the reference's `wanted`, or against the nearest op after it that has a pair.
OpRef firstPairedFrom(const Diagnosis& diagnosis, OpRef wanted) {
    const SpillVector<Run>& runs = diagnosis.reference->capture->runs;
    const auto placeOf = [](OpRef op) { return std::pair(op.step, op.inner ? int{op.inner} : INT32_MAX); };
    const OpPair* first = nullptr;
    for (const std::vector<OpPair>* pairs : {&diagnosis.ops, &diagnosis.innerOps}) {
        for (const OpPair& pair : *pairs) {
            const bool follows = runs[pair.reference.run].method == runs[wanted.run].method &&
                                 placeOf(pair.reference) >= placeOf(wanted) && pair.relativeError() > 0;
            if (follows && (!first || placeOf(pair.reference) < placeOf(first->reference))) first = &pair;
        }
    }
    return first ? first->target : OpRef();
}

Focus focusOf(const Diagnosis& diagnosis) {
    if (!diagnosis.suspects.empty()) {
        const Suspect& first = diagnosis.suspects[0];
        return {first.shownAt.exists() ? first.shownAt : first.op};
    }
    if (diagnosis.reason == Reason::OtherInputs) {
        const RunPair& other = *std::ranges::find(diagnosis.runs, false, &RunPair::sameInputs);
        if (!other.tokens && other.inputDifference.reader.exists()) return {other.inputDifference.reader};
    }
    if (const OpRef unsound = diagnosis.evidence->noise.unsoundInReference; unsound.exists()) {
        if (const OpRef damaged = firstPairedFrom(diagnosis, unsound); damaged.exists()) return {damaged};
    }
    if (const QuantReport* report = diagnosis.costlyQuantisers()) {
        const auto noiseOf = [](const QuantLayer& layer) {
            return std::isnan(layer.alone.snr) ? -INFINITY : -layer.alone.snr;
        };
        const OpRef costliest = std::ranges::max_element(report->layers, {}, noiseOf)->shownAt;
        if (costliest.run) return {costliest};
    }
    const Capture& target = *diagnosis.target->capture;
    for (const Finding& finding : diagnosis.allFindings) {
        if (finding.severity != Severity::Error || finding.side == Reference || !finding.run || !finding.instruction)
            continue;
        const SpillVector<Step>& steps = target.runs[*finding.run].steps;
        const auto step = std::ranges::find(steps, *finding.instruction, &Step::instruction);
        if (step != steps.end()) return {{RunId(*finding.run), static_cast<int>(step - steps.begin())}};
    }
    if (const OutputPair* first = diagnosis.firstBadLayer()) return {{diagnosis.runs[0].target}, first->tensors.slot};
    const auto [pair, output] = diagnosis.worstOutput();
    if (!output || output->tensors.diff.status == TensorDiff::Status::NoData) return {};
    return {{pair->target}, output->tensors.slot};
}

/// The diagnosis as it is with no rule for ops.
Diagnosis unruled(Comparison figures, std::shared_ptr<const Evidence> evidence, const Progress& progress) {
    Diagnosis diagnosis(std::move(figures), std::move(evidence));
    diagnosis.suspects = rankSuspects(diagnosis, *diagnosis.evidence);
    for (Suspect& suspect : diagnosis.suspects) suspect.tensors.measure(diagnosis.options.tolerance, progress);
    diagnosis.allFindings = gatherFindings(diagnosis);
    Decision decision = decide(diagnosis);
    diagnosis.reason = decision.reason;
    diagnosis.shortfall = std::move(decision.shortfall);
    if (decision.excusesOutputs) holdToNoise(diagnosis);
    diagnosis.stages = checkStages(diagnosis);
    diagnosis.focus = focusOf(diagnosis);
    return diagnosis;
}

CellVerdict cellVerdictOf(const Diagnosis& diagnosis) {
    if (!diagnosis.shortfall.empty() || diagnosis.verdict() == Verdict::NothingCompared) return CellVerdict::Error;
    return diagnosis.verdict() == Verdict::Pass ? CellVerdict::Pass : CellVerdict::Fail;
}

}  // namespace

std::string_view nameOf(Reason reason) {
    constexpr std::array names = {
        "within-limits",     "noise",          "no-fault",      "incomparable", "fault",   "other-inputs",
        "error-found",       "large-loss",     "strict-limits", "unexplained",  "no-data", "too-little-judged",
        "simulation-misses", "too-few-inputs", "pending"};
    return names[static_cast<std::size_t>(reason)];
}

Verdict verdictOf(Reason reason) {
    if (reason < Reason::Incomparable) return Verdict::Pass;
    return reason < Reason::NoData ? Verdict::Fail : Verdict::NothingCompared;
}

std::string_view nameOf(StageCheck::Status status) {
    return std::array{"clear", "fault", "not-checked"}[static_cast<std::size_t>(status)];
}

std::shared_ptr<const QuantReport> Diagnosis::quantisation() const {
    return evidence->quantisers.reports.empty() ? nullptr : evidence->quantisers.reports[0];
}

const QuantReport* Diagnosis::costlyQuantisers() const {
    for (const auto& report : evidence->quantisers.reports) {
        const bool isCostly = report->standing == QuantReport::Standing::Poor || report->snr() < leastSnr + bitOfSnr;
        if (reason == Reason::LargeLoss && isCostly) return report.get();
    }
    return nullptr;
}

const Finding* Diagnosis::error() const {
    return !allFindings.empty() && allFindings[0].severity == Severity::Error ? allFindings.data() : nullptr;
}

bool Diagnosis::hasKnownFault() const {
    const auto atFault = [](const StageCheck& check) { return check.status == StageCheck::Status::Fault; };
    const bool beyondNoise = reason == Reason::Unexplained && evidence->noise.looked();
    return !suspects.empty() || error() || worstSnr() < snrFloor() || evidence->noise.missesDevice || beyondNoise ||
           std::ranges::any_of(stages, atFault);
}

std::vector<OpId> Diagnosis::suspectedOps() const {
    std::vector<OpId> suspected;
    for (const Suspect& suspect : suspects) {
        for (const OpRef op : suspect.candidates.empty() ? std::vector{suspect.op} : suspect.candidates)
            suspected.push_back(op.id(*target->capture));
    }
    return suspected;
}

RunId Diagnosis::suspectRun() const {
    return suspects.empty() || suspects[0].basis == Suspect::Basis::Simulation ? RunId() : suspects[0].firstRun;
}

double Diagnosis::snrFloor() const {
    const NoiseEvidence& noise = evidence->noise;
    return noise.coarserBundle || noise.wholeAboveFloor ? leastSnrOfCoarserBundle : leastSnr;
}

double Diagnosis::worstSnr() const {
    double worst = NAN;
    for (const RunPair& pair : runs) {
        for (const OutputPair& output : pair.outputs) {
            if (output.tensors.target.isReal()) worst = std::fmin(worst, snrAt(output.tensors.diff.relativeError()));
        }
    }
    return worst;
}

Diagnosis diagnose(Comparison figures, std::shared_ptr<const Evidence> evidence, const std::vector<Rule>& rules,
                   const Subject& subject, Progress& progress) {
    Diagnosis plain = unruled(std::move(figures), std::move(evidence), progress);
    if (plain.options.outputsOnly) {
        if (!rules.empty()) plain.reason = Reason::Pending;
        return plain;
    }
    std::optional<Diagnosis> widened;
    const auto passesUnder = [&](const TolerancePolicy& limits) {
        widened = unruled(withTolerance(plain, limits, progress), plain.evidence, progress);
        return cellVerdictOf(*widened) == CellVerdict::Pass;
    };
    const bool missesLimits = plain.reason == Reason::TooLittleJudged && plain.outputsFail();
    const std::optional<Ruling> skip = skipOf(rules, subject);
    Ruling ruling = skip ? *skip
                         : applyRules(plain, {cellVerdictOf(plain), missesLimits, plain.suspects, passesUnder}, rules,
                                      subject, progress);
    Diagnosis result = widened ? std::move(*widened) : std::move(plain);
    result.ruling = std::move(ruling);
    return result;
}

}  // namespace etscope
