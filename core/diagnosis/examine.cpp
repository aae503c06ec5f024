#include "core/diagnosis/examine.h"

#include <algorithm>

#include "core/detectors/divergence.h"
#include "core/detectors/dry_run.h"
#include "core/detectors/exported.h"
#include "core/detectors/kernels.h"
#include "core/detectors/lowering.h"
#include "core/detectors/program_faults.h"
#include "core/detectors/reference_model.h"
#include "core/detectors/simulation.h"

namespace etscope {
namespace {

/// Whether the reference has a run's NaNs and infinities in the same places, beside values that can be compared.
bool sharesNonFinite(const RunPair& pair) {
    return !pair.outputs.empty() && std::ranges::all_of(pair.outputs, [](const OutputPair& output) {
        const TensorDiff& diff = output.tensors.diff;
        return diff.compared() && diff.nonFiniteMismatches == 0 && !output.isAllNan();
    });
}

class Examiner {
public:
    Examiner(const Inquiry& inquiry, Progress& progress)
        : inquiry_(inquiry), options_(inquiry.options), progress_(progress) {}

    Diagnosis run(const Diagnosis* previous) {
        if (previous) {
            figures_ = withTolerance(*previous, options_.tolerance, progress_);
            evidence_ = *previous->evidence;
        } else {
            measure();
            evidence_.health = healthBesideReference();
        }
        if (!options_.outputsOnly) detect();
        return diagnose(std::move(figures_), std::make_shared<const Evidence>(std::move(evidence_)), inquiry_.rules,
                        inquiry_.subject, progress_);
    }

private:
    using Kind = Comparison::Kind;

    void measure() {
        if (inquiry_.kind == Kind::Captures) return measureSides(options_.findSuspects && !options_.outputsOnly);
        if (inquiry_.kind == Kind::Bundled && !inquiry_.unrun) {
            figures_ = compareWithBundle(inquiry_.target, options_, progress_);
            return;
        }
        figures_ = {inquiry_.kind, nullptr, inquiry_.target, options_};
        for (const RunId run : chosenRuns(*inquiry_.target->capture, picksInput() ? std::nullopt : options_.targetRun))
            figures_.runs.push_back({{}, run});
        if (inquiry_.kind == Kind::Replay && !options_.outputsOnly) measureAgainstReplay();
    }

    /// The detectors that need both graphs of a pair of runs look at each while it is at hand.
    void measureSides(bool withDetectors) {
        KernelDetector kernels(*inquiry_.target, {options_.budget}, progress_);
        DivergenceDetector divergence(*inquiry_.target, options_.budget, progress_);
        bool visited = false;
        const std::function<void(const PairedRun&)> visit = [&](const PairedRun& pair) {
            const ErrorGrowth growth(pair);
            const auto differs = [](const OpPair& op) { return op.relativeError() > negligibleError; };
            const auto outputDiffers = [](const OutputPair& output) {
                return output.tensors.diff.relativeError() > negligibleError;
            };
            const bool allAgree = pair.runs.verdict() == Verdict::Pass && std::ranges::none_of(pair.ops, differs) &&
                                  std::ranges::none_of(pair.runs.outputs, outputDiffers);
            const auto agrees = [&](int step) { return allAgree || growth.ofStep(step).error() <= negligibleError; };
            divergence.add(pair, growth,
                           kernels.add(pair.target, pair.runs.target, agrees, holdAgainstReferenceModel(pair)));
            visited = true;
        };
        figures_ =
            compareSides(inquiry_.reference, inquiry_.target, options_, withDetectors ? visit : nullptr, progress_);
        if (!visited) return;
        evidence_.kernels = kernels.finish();
        evidence_.divergence = divergence.finish();
    }

    void measureAgainstReplay() {
        const Capture& capture = *inquiry_.target->capture;
        KernelDetector kernels(*inquiry_.target, {options_.budget, inquiry_.reference.get(), options_.keepReplayed},
                               progress_);
        std::map<OpKey, OpPair> worst;
        kernels.addRuns(targetRuns(), [&](const Graph& graph, RunId run, const std::vector<StepReplay>& replayed) {
            for (int step = 0; step < std::ssize(replayed); ++step) {
                if (replayed[step].verdict == StepReplay::Verdict::NotReplayed) continue;
                const OpRef op{run, step};
                worst[keyOf(capture, op)].merge(pairWithReplay(op, graph, replayed[step], options_.tolerance));
            }
        });
        for (auto& entry : worst) figures_.ops.push_back(std::move(entry.second));
        evidence_.kernels = kernels.finish();
    }

    /// Whether the number of a run is that of a given or bundled input, and not of a run in the dump.
    bool picksInput() const {
        return inquiry_.unrun ||
               (inquiry_.kind == Kind::Unquantised && !inquiry_.target->capture->furtherInputs.empty());
    }

    /// The runs that were compared, and for a thorough check those too that had nothing to be compared with.
    std::vector<RunId> targetRuns() const {
        std::vector<RunId> runs = options_.thorough ? figures_.unpairedRuns[Target] : std::vector<RunId>();
        for (const RunPair& pair : figures_.runs) runs.push_back(pair.target);
        std::ranges::sort(runs);
        return runs;
    }

    /// A NaN or an infinity that the reference has too is the model's own, and no error of the device.
    Findings healthBesideReference() const {
        Findings health = inquiry_.health;
        std::optional<Comparison> bundled;
        for (Finding& finding : health) {
            if (finding.code != FindingCode::NonFinite) continue;
            if (!figures_.comparesOutputs() && !bundled)
                bundled = compareWithBundle(inquiry_.target, options_, progress_);
            const auto shares = [&](const RunPair& pair) {
                return finding.run == (finding.side == Reference ? pair.reference : pair.target) &&
                       sharesNonFinite(pair);
            };
            if (std::ranges::none_of(bundled ? bundled->runs : figures_.runs, shares)) continue;
            finding.severity = Severity::Warning;
            finding.message +=
                figures_.reference ? " Both sides have the same." : " The bundled outputs have the same.";
        }
        return health;
    }

    /// Outputs that are within their limits are taken at their word, unless the question is wider.
    void detect() {
        const bool hasError = std::ranges::count(evidence_.health, Severity::Error, &Finding::severity) > 0;
        const bool troubled = figures_.outputsFail() || hasError;
        const bool ruled = namesAnOp(figures_, inquiry_.rules, inquiry_.subject);
        const bool looksFurther =
            figures_.comparesOutputs() && ((troubled && options_.findSuspects) || mayBeExcused(figures_) || ruled);

        if ((options_.thorough || looksFurther) && !evidence_.kernels.looked()) detectWrongOps();
        if (options_.thorough && !evidence_.program.looked())
            evidence_.program = examineProgram(*inquiry_.target->capture, Weights::Read, progress_);
        if (wantsDryRun(looksFurther && troubled))
            evidence_.dryRun = examineDryRuns(*inquiry_.target, simulatedRuns(), options_.budget, progress_);
        const bool wantsQuantisers = options_.thorough || inquiry_.kind == Kind::Unquantised;
        const bool wantsLowering = wantsQuantisers || looksFurther || inquiry_.kind == Kind::Replay;
        if (wantsLowering && !evidence_.lowering.looked()) evidence_.lowering = examineLowering(figures_, progress_);
        // The caller then asks again, without that record.
        if (!evidence_.lowering.foreignRecord.empty()) return;
        const ExportEvidence& exported = evidence_.exported;
        if ((options_.thorough || (figures_.comparesOutputs() && options_.findSuspects)) && !exported.looked() &&
            exported.reason.empty())
            evidence_.exported = examineExport(figures_, progress_);
        const bool sidesDiffer = evidence_.divergence.looked() && figures_.worstOutput().second &&
                                 figures_.worstOutput().second->tensors.diff.relativeError() > negligibleError;
        const QuantiserEvidence& quantisers = evidence_.quantisers;
        if ((wantsQuantisers || looksFurther || sidesDiffer) && !quantisers.looked() && quantisers.reason.empty())
            detectUnsoundQuantisers();

        // With a fault found, there is more than noise to the difference.
        const bool found = evidence_.kernels.status == Detection::Status::Found ||
                           evidence_.divergence.status == Detection::Status::Found ||
                           evidence_.lowering.status == Detection::Status::Found ||
                           exported.status == Detection::Status::Found ||
                           evidence_.dryRun.status == Detection::Status::Found ||
                           std::ranges::count(evidence_.kernels.findings, Severity::Error, &Finding::severity) > 0 ||
                           quantisers.status == Detection::Status::Found;
        const bool wantsNoise = (looksFurther && figures_.outputsFail()) || (wantsQuantisers && quantisers.looked());
        if (wantsNoise && !found && !inquiry_.unrun && !evidence_.noise.looked() && evidence_.noise.reason.empty())
            evidence_.noise = estimateNoise(figures_, evidence_.kernels, quantisers, progress_);
    }

    /// Bundled outputs can share an overflow, so a thorough check always looks. Otherwise it only explains something.
    bool wantsDryRun(bool isTroubled) const {
        if (evidence_.dryRun.looked() || !evidence_.dryRun.reason.empty()) return false;
        if (inquiry_.unrun) return options_.thorough;
        return options_.thorough || evidence_.kernels.fromOutputs || isTroubled ||
               evidence_.kernels.status == Detection::Status::Found;
    }

    /// Of a program with no dump, the user's number picks among the inputs.
    std::vector<RunId> simulatedRuns() const {
        std::vector<RunId> runs = targetRuns();
        if (!inquiry_.unrun || !options_.targetRun) return runs;
        std::erase_if(runs, [&](RunId run) { return inquiry_.target->inputs(run).empty(); });
        if (*options_.targetRun >= std::ssize(runs)) return {};
        return {runs[*options_.targetRun]};
    }

    void detectWrongOps() {
        if (inquiry_.kind == Kind::Captures && !figures_.isLoose()) return measureSides(/*withDetectors=*/true);
        const Capture::Kind kind = inquiry_.target->capture->kind;
        if (inquiry_.unrun || kind == Capture::Kind::Tensors || kind == Capture::Kind::Trace) return;
        KernelDetector kernels(*inquiry_.target, {options_.budget}, progress_);
        kernels.addRuns(targetRuns());
        evidence_.kernels = kernels.finish();
    }

    /// A language model's inputs part from the reference's through its own faults, so those do not count.
    bool hadWrongInputs() const {
        return std::ranges::any_of(figures_.runs, [](const RunPair& pair) {
            const InputDifference& difference = pair.inputDifference;
            return pair.fails() && !pair.tokens && (difference.isNamed() || difference.reader.exists());
        });
    }

    void detectUnsoundQuantisers() {
        if (hadWrongInputs()) {
            evidence_.quantisers.reason = "The target had other inputs, which its quantisers need not fit.";
            return;
        }
        const bool ranks = inquiry_.kind == Kind::Unquantised;
        const Capture* reference = inquiry_.reference ? inquiry_.reference->capture.get() : nullptr;
        const bool hasWeights = reference && !reference->methods.empty() &&
                                (reference->program || reference->kind == Capture::Kind::PyTorch);
        const auto hasInputs = [](const Run& run) { return !run.inputs.empty(); };
        const Capture& target = *inquiry_.target->capture;
        if (inquiry_.unrun && !ranks && std::ranges::none_of(target.runs, hasInputs)) {
            if (!quantisedMethods(target).empty())
                evidence_.quantisers.reason = "Quantisers are judged on inputs, and none is given.";
            return;
        }
        evidence_.quantisers = examineQuantisers(
            figures_, inquiry_.unrun ? inquiry_.unrun : inquiry_.target,
            hasWeights || ranks ? inquiry_.reference : nullptr,
            {ranks, {options_.targetRun, options_.targetRun && !picksInput()}, inquiry_.wanted, options_.budget},
            progress_);
    }

    const Inquiry& inquiry_;
    const CompareOptions& options_;
    Progress& progress_;
    Comparison figures_;
    Evidence evidence_;
};

}  // namespace

OpPair pairWithReplay(OpRef op, const Graph& graph, const StepReplay& replayed, const TolerancePolicy& tolerance) {
    OpPair pair{op, op};
    for (int slot = 0; slot < std::ssize(replayed.expected); ++slot) {
        if (!replayed.expected[slot].isKnown()) continue;
        const Value& output = graph.values[graph.steps[op.step].outputs[slot]];
        pair.tensors.push_back({replayed.expected[slot], output.tensor, output.quantisationStep, slot});
        pair.tensors.back().measure(tolerance);
    }
    return pair;
}

Diagnosis examine(const Inquiry& inquiry, const Diagnosis* previous, Progress& progress) {
    return Examiner(inquiry, progress).run(previous);
}

}  // namespace etscope
