#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/diagnosis/parts.h"
#include "core/quant/quant.h"

namespace etscope {
namespace {

/// Goes through the reasons in the order in which they take precedence.
class Decider {
public:
    explicit Decider(const Diagnosis& diagnosis)
        : diagnosis_(diagnosis),
          evidence_(*diagnosis.evidence),
          options_(diagnosis.options),
          target_(*diagnosis.target->capture),
          path_(target_.request.path.string()),
          judgesOps_(options_.thorough || diagnosis.kind == Comparison::Kind::Replay),
          judgesQuantisers_(options_.thorough || diagnosis.kind == Comparison::Kind::Unquantised) {}

    Decision run() {
        decision_.shortfall = missingData();
        decision_.reason = findReason();
        return std::move(decision_);
    }

private:
    Reason findReason() {
        if (options_.outputsOnly && isPending()) return Reason::Pending;
        if (diagnosis_.outputsFail()) {
            const Reason reason = whyOutputsFail();
            if (reason != Reason::Noise) return reason;
            decision_.excusesOutputs = true;
        }
        if ((judgesOps_ || judgesQuantisers_) && !diagnosis_.suspects.empty()) return Reason::Fault;
        if (!decision_.shortfall.empty()) return Reason::NoData;
        if (judgesOps_ || judgesQuantisers_ || options_.tolerance.isOwnPreset()) {
            if (diagnosis_.error()) return Reason::ErrorFound;
            const auto hasBlank = [](const RunPair& pair) {
                return std::ranges::any_of(pair.outputs, &OutputPair::isAllNan);
            };
            if (std::ranges::any_of(diagnosis_.runs, hasBlank)) {
                decision_.shortfall =
                    fmt::format("{}: an output is all NaN on both sides, so there is nothing to compare.", path_);
                return Reason::NoData;
            }
        }
        if (judgesQuantisers_) {
            if (evidence_.noise.missesDevice || evidence_.quantisers.missesReference) return simulationMisses();
            if (hasStanding(QuantReport::Standing::Poor)) return Reason::LargeLoss;
            if (hasStanding(QuantReport::Standing::Unsure)) {
                decision_.shortfall = fmt::format(
                    "{}: its outputs are too few numbers to judge the loss by. Give more inputs with --input.", path_);
                return Reason::TooFewInputs;
            }
        }
        if (judgesOps_ && !isJudgedEnough()) return tooLittleJudged();
        if (decision_.excusesOutputs) return Reason::Noise;
        const auto passes = [](const RunPair& pair) { return pair.verdict() == Verdict::Pass; };
        return std::ranges::any_of(diagnosis_.runs, passes) ? Reason::WithinLimits : Reason::NoFault;
    }

    bool hasStanding(QuantReport::Standing standing) const {
        return std::ranges::count(evidence_.quantisers.reports, standing, &QuantReport::standing) > 0;
    }

    /// Whether examining the ops may yet change what the outputs say.
    bool isPending() const {
        if (judgesOps_ || judgesQuantisers_ || !decision_.shortfall.empty()) return true;
        return mayBeExcused(diagnosis_);
    }

    Reason whyOutputsFail() {
        const bool incomparable =
            !diagnosis_.firstBadRun() || std::ranges::any_of(diagnosis_.runs, &RunPair::unmatchable);
        if (incomparable) return Reason::Incomparable;
        if (!diagnosis_.suspects.empty()) return Reason::Fault;
        if (!std::ranges::all_of(diagnosis_.runs, &RunPair::sameInputs)) return Reason::OtherInputs;
        if (diagnosis_.error()) return Reason::ErrorFound;

        bool explained = true;
        bool userLimits = !options_.tolerance.allowsForNoise();
        bool onlyReal = true;
        bool largeLoss = false;
        for (const RunPair& pair : diagnosis_.runs) {
            for (const OutputPair& output : pair.outputs) {
                const TensorDiff& diff = output.tensors.diff;
                if (!diff.fails() || isResidue(diagnosis_, pair, output)) continue;
                onlyReal = onlyReal && output.tensors.target.isReal() && std::isfinite(diff.relativeError()) &&
                           !diff.dtypeRefused;
                largeLoss = largeLoss || diff.snrDb < diagnosis_.snrFloor();
                explained = explained && diff.snrDb >= explainedSnr(diagnosis_, pair, output).value_or(INFINITY);
                userLimits = userLimits || diff.tolerance.maxKl || diff.tolerance.minTop1;
            }
        }
        if (!onlyReal) return Reason::Unexplained;
        if (largeLoss) return Reason::LargeLoss;

        const NoiseEvidence& noise = evidence_.noise;
        userLimits = userLimits || (options_.tolerance.preset == Preset::Quantised && !noise.quantised);
        // A simulation of the whole way that gives the device's outputs has judged all the work at once.
        const bool judged = noise.whole || isJudgedEnough();
        if (explained && judged && !noise.missesDevice) return userLimits ? Reason::StrictLimits : Reason::Noise;
        // In float32 nothing is likely to round that much, and a limit of the user's holds whatever the cause.
        if (userLimits || !noise.isReduced() || noise.whole || target_.kind == Capture::Kind::Tensors)
            return Reason::Unexplained;
        return tooLittleJudged();
    }

    bool isJudgedEnough() const {
        const ReplayCoverage& coverage = diagnosis_.coverage();
        if (!diagnosis_.ran()) return options_.minJudged == 0;
        return coverage.replayed > 0 && coverage.work >= options_.minJudged.value_or(ReplayCoverage::enough);
    }

    Reason tooLittleJudged() {
        const ReplayCoverage& coverage = diagnosis_.coverage();
        std::string what;
        if (!diagnosis_.ran()) {
            what = "nothing was run, so no kernel was checked. " +
                   std::string(evidence_.dryRun.looked() || !evidence_.dryRun.reason.empty()
                                   ? "Give what a device returned with --output"
                                   : "Give an input with --input, and what a device made of it with --output");
        } else if (target_.kind == Capture::Kind::PyTorch && diagnosis_.outputsFail()) {
            what = "noise is estimated from the target's program, so give PyTorch's file first, as the reference";
        } else if (isJudgedEnough()) {
            what = "not all of the model can be simulated, so it is not known how much rounding explains";
        } else if (coverage.work == 0) {
            what = "no op can be replayed: " +
                   (coverage.skipped.empty() ? "the dump records no ops" : coverage.skipped[0].reason);
        } else {
            what = fmt::format("{} of the work was judged, and a pass needs {}", coverage.workText(),
                               formatPercent(options_.minJudged.value_or(ReplayCoverage::enough)));
        }
        if (decision_.shortfall.empty())
            decision_.shortfall =
                fmt::format("{}: {}.{}{}", path_, what, coverage.remedy.empty() ? "" : " ", coverage.remedy);
        return Reason::TooLittleJudged;
    }

    Reason simulationMisses() {
        const std::optional<double> snr = evidence_.noise.missesDevice;
        const auto isCompiled = [](const MethodInfo& method) { return !method.compiled.empty(); };
        const bool restsOnRecord = target_.record && std::ranges::none_of(target_.methods, isCompiled);
        const auto lacksFloats = [](const auto& report) { return report->weightsWithoutFloats > 0; };
        const bool keepsWeights = std::ranges::any_of(evidence_.quantisers.reports, lacksFloats);
        decision_.shortfall =
            snr ? fmt::format(
                      "{}: the device's outputs are {:.1f} dB from a simulation of the graph, which is more than "
                      "noise explains. {} is wrong{}.",
                      path_, *snr,
                      evidence_.kernels.fromOutputs ? "The device had other inputs, or the backend" : "The backend",
                      restsOnRecord ? ", or the ETRecord is another export's" : "")
                : fmt::format(
                      "{}: without its quantisers the graph does not give the reference's outputs, so the two "
                      "are other models or had other inputs{}.",
                      path_, keepsWeights ? ", or the loss is in the weights whose floats are not known" : "");
        return Reason::SimulationMisses;
    }

    /// What should have been compared or judged, and has no data.
    std::string missingData() const {
        for (const StudyHandle& study : {diagnosis_.reference, diagnosis_.target}) {
            if (const Finding* damage = study ? study->capture->damage() : nullptr) return damage->message;
        }
        if (judgesOps_ || judgesQuantisers_) {
            const Finding* noData = target_.whyNoData();
            if (noData && noData->code == FindingCode::ShortBuffer) return noData->message;
            const bool noQuantisers =
                diagnosis_.kind == Comparison::Kind::Unquantised && !evidence_.quantisers.looked();
            return noQuantisers ? whyNoQuantisers() : "";
        }
        if (diagnosis_.runs.empty())
            return fmt::format(
                "{}: none of its runs has the same method and test case as a run of the reference. Choose a pair with "
                "--run.",
                path_);
        for (const RunPair& pair : diagnosis_.runs) {
            if (!pair.whyNotHeld.empty()) return pair.whyNotHeld;
            if (pair.verdict() == Verdict::NothingCompared || pair.lacksData()) return pair.problem;
        }
        return {};
    }

    std::string whyNoQuantisers() const {
        if (!evidence_.quantisers.reason.empty()) return evidence_.quantisers.reason;
        if (!target_.program)
            return fmt::format("{}: there is no program here, so its quantisers are not known.", path_);
        return fmt::format("{}: no quantiser is to be seen in it.{}", path_,
                           std::ranges::none_of(target_.methods, &MethodInfo::hasOpaqueCall)
                               ? ""
                               : " If they are inside a delegate call, put the ETRecord beside the program.");
    }

    const Diagnosis& diagnosis_;
    const Evidence& evidence_;
    const CompareOptions& options_;
    const Capture& target_;
    std::string path_;
    bool judgesOps_;
    bool judgesQuantisers_;
    Decision decision_;
};

}  // namespace

bool mayBeExcused(const Comparison& comparison) {
    const double floor = comparison.kind == Comparison::Kind::Bundled ? leastSnrOfCoarserBundle : leastSnr;
    const auto losesLittle = [&](const OutputPair& output) {
        const TensorDiff& diff = output.tensors.diff;
        return !diff.fails() || (output.tensors.target.isReal() && (diff.snrDb >= floor || diff.maxAbs <= residueAtol));
    };
    return comparison.firstBadRun() && comparison.options.tolerance.allowsForNoise() &&
           std::ranges::all_of(comparison.runs, [&](const RunPair& pair) {
               return !pair.unmatchable && std::ranges::all_of(pair.outputs, losesLittle);
           });
}

bool isResidue(const Diagnosis& diagnosis, const RunPair& pair, const OutputPair& output) {
    const NoiseEvidence& noise = diagnosis.evidence->noise;
    const auto found = noise.explained.find({diagnosis.target->capture->runs[pair.target].method, output.tensors.slot});
    return !noise.isReduced() && found != noise.explained.end() && found->second >= 1 &&
           output.tensors.diff.maxAbs <= residueAtol;
}

std::optional<double> explainedSnr(const Diagnosis& diagnosis, const RunPair& pair, const OutputPair& output) {
    const auto& explained = diagnosis.evidence->noise.explained;
    const auto found = explained.find({diagnosis.target->capture->runs[pair.target].method, output.tensors.slot});
    if (found == explained.end() || !std::isfinite(found->second)) return std::nullopt;
    return snrAt(found->second);
}

Decision decide(const Diagnosis& diagnosis) {
    return Decider(diagnosis).run();
}

}  // namespace etscope
