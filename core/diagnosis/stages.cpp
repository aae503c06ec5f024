#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/compare/op_names.h"
#include "core/detectors/reference_model.h"
#include "core/diagnosis/parts.h"
#include "core/quant/quant.h"

// Which link of the chain from the inputs to the device holds, which breaks, and which the files do not show.
namespace etscope {
namespace {

using StageStatus = StageCheck::Status;

struct StageResult {
    StageStatus status;
    std::string reason;
};

const StageResult notAsked = {StageStatus::NotChecked, "It was not looked into."};

/// The stage that a finding of that kind blames, if it is an error.
std::optional<Stage> stageOf(FindingCode code) {
    if (nameOf(code).starts_with("input-")) return Stage::Input;
    switch (code) {
    case FindingCode::StateLost:
    case FindingCode::PositionGap:
    case FindingCode::CacheOverflow:
    case FindingCode::MissingMethod:
    case FindingCode::TokenizerMismatch: return Stage::Input;
    case FindingCode::ExportDiffers:
    case FindingCode::ExportPass:
    case FindingCode::NonFiniteWeights:
    case FindingCode::TokenOutOfRange:
    case FindingCode::UninitialisedState: return Stage::Export;
    case FindingCode::MissingBackend:
    case FindingCode::MissingKernel:
    case FindingCode::OpFailed:
    case FindingCode::IncompleteRun:
    case FindingCode::Nondeterministic: return Stage::Kernel;
    default: return std::nullopt;
    }
}

bool isCompiledCall(const MethodInfo* method, const Step& step) {
    return method && method->compiledAt(step.instruction);
}

/// A delegate call whose ops only an ETRecord can tell.
bool restsOnRecord(const MethodInfo* method, const Step& step) {
    return step.kind == OpKind::Delegate && !isCompiledCall(method, step);
}

bool hasCall(const Capture& capture, bool (*test)(const MethodInfo*, const Step&)) {
    return std::ranges::any_of(capture.runs, [&](const Run& run) {
        return std::ranges::any_of(run.steps, [&](const Step& step) { return test(capture.methodOf(run), step); });
    });
}

bool allPass(const Diagnosis& diagnosis) {
    const auto passes = [](const RunPair& pair) { return pair.verdict() == Verdict::Pass; };
    return !diagnosis.runs.empty() && std::ranges::all_of(diagnosis.runs, passes);
}

StageResult inputStage(const Diagnosis& diagnosis) {
    const auto hadItsCase = [&](const RunPair& pair) {
        const CaseChoice& choice = diagnosis.target->cases[pair.target];
        return choice.index && choice.confirmsInputs();
    };
    if (const auto other = std::ranges::find(diagnosis.runs, false, &RunPair::sameInputs);
        other != diagnosis.runs.end()) {
        const std::string difference = fmt::format("In run {}, {}.", int{other->target}, other->inputDifference.clause);
        const bool known =
            other->tokens || other->inputDifference.isNamed() || !diagnosis.target->inputs(other->target).empty();
        if (known) return {StageStatus::Fault, difference};
        return {StageStatus::NotChecked,
                difference + " Its inputs are not known for sure, so its first op may be wrong instead."};
    }
    if (!diagnosis.runs.empty() && std::ranges::all_of(diagnosis.runs, hadItsCase))
        return {StageStatus::Clear, "Each run had the inputs of a bundled test case."};
    if (allPass(diagnosis)) return {StageStatus::Clear, "The outputs are right, so the inputs were."};
    const KernelEvidence& kernels = diagnosis.evidence->kernels;
    const auto isUnexplained = [](const Suspect& suspect) { return !isMistake(suspect.cause.kind); };
    const bool isSimulated = !kernels.coverage.isPartial() && !diagnosis.evidence->noise.missesDevice;
    if (kernels.fromOutputs && isSimulated && std::ranges::none_of(kernels.suspects, isUnexplained))
        return {StageStatus::Clear, "The outputs follow from these inputs."};
    const SpillVector<Run>& runs = diagnosis.target->capture->runs;
    if (!runs.empty() && std::ranges::all_of(runs, &Run::hasLoggedInputs))
        return {StageStatus::Clear, "The runner logged what each run was given."};
    if (diagnosis.target->capture->hasTappedInputs) return {StageStatus::Clear, "Taps show what the device was given."};
    if (!diagnosis.ran()) return {StageStatus::NotChecked, "No device was given any."};
    return {StageStatus::NotChecked, "No file says for sure what the runs were given."};
}

StageResult loweringStage(const Diagnosis& diagnosis) {
    const Capture& target = *diagnosis.target->capture;
    const Evidence& evidence = *diagnosis.evidence;
    if (!evidence.kernels.looked() && !evidence.lowering.looked()) return notAsked;
    const bool compiled = hasCall(target, isCompiledCall);
    if (!compiled && !hasCall(target, restsOnRecord)) return {StageStatus::Clear, "Nothing is delegated."};
    if (compiled && allPass(diagnosis)) return {StageStatus::Clear, "The program gives the expected outputs."};
    if (compiled && !evidence.lowering.whole)
        return {StageStatus::NotChecked, target.record ? "Not every compiled graph could be held against the ETRecord."
                                                       : "There is no ETRecord to hold the compiled graphs against."};
    if (!hasCall(target, restsOnRecord))
        return {StageStatus::Clear, "The compiled graphs compute what the ETRecord's does."};
    // Where no compiled graph can be read, only the device shows what a backend made of the record's.
    std::vector<PartitionCheck> checks = diagnosis.partitions();
    std::erase_if(checks, [&](const PartitionCheck& check) {
        return !restsOnRecord(target.methodOf(target.runs[check.op.run]), check.op.in(target));
    });
    if (std::ranges::count(checks, false, &PartitionCheck::agrees) > 0)
        return {StageStatus::NotChecked,
                "A wrong partition may be the fault of the backend's passes or of its kernels."};
    const bool agree = std::ranges::all_of(checks, [](const PartitionCheck& check) { return check.agrees == true; });
    if (agree && !diagnosis.coverage().isPartial())
        return {StageStatus::Clear, "The partitions give what their ops should."};
    return {StageStatus::NotChecked, "Not every partition could be simulated."};
}

StageResult exportStage(const Diagnosis& diagnosis) {
    const Evidence& evidence = *diagnosis.evidence;
    if (allPass(diagnosis) || diagnosis.reason == Reason::StrictLimits)
        return {StageStatus::Clear, "The graph gives the expected outputs."};
    if (!diagnosis.outputsFail() && evidence.exported.looked())
        return {StageStatus::NotChecked,
                "There are no expected outputs. As far as its ops can be replayed, the graph that PyTorch exported "
                "agrees."};
    if (!diagnosis.outputsFail())
        return {StageStatus::NotChecked, "There are no expected outputs to hold the graph against."};
    const bool deviceFollowsGraph = evidence.noise.whole && !evidence.noise.missesDevice && diagnosis.suspects.empty();
    const bool unexplained = std::ranges::any_of(diagnosis.runs, [&](const RunPair& pair) {
        return std::ranges::any_of(pair.outputs, [&](const OutputPair& output) {
            const TensorDiff& diff = output.tensors.diff;
            return diff.fails() && diff.snrDb < explainedSnr(diagnosis, pair, output).value_or(-INFINITY);
        });
    });
    // Several quantisers that are each a little unsound, the state, the inputs or another capture may be the cause too.
    const bool otherCause = evidence.noise.quantised || evidence.noise.carriesState || diagnosis.error() ||
                            diagnosis.reference || inputStage(diagnosis).status != StageStatus::Clear;
    if (deviceFollowsGraph && unexplained && !otherCause) {
        const std::string fact =
            "The device does what the graph says, and the graph does not give the expected outputs.";
        if (!hasCall(*diagnosis.target->capture, isCompiledCall) || evidence.lowering.whole)
            return {StageStatus::Fault, fact};
        return {StageStatus::NotChecked, fact + " The export may be at fault, or a pass of the backend."};
    }
    return {StageStatus::NotChecked, "The outputs differ, and the graph's own part in that is not known."};
}

StageResult quantisationStage(const Diagnosis& diagnosis) {
    const QuantiserEvidence& evidence = diagnosis.evidence->quantisers;
    const Capture& target = *diagnosis.target->capture;
    if (evidence.status == Detection::Status::Shared)
        return {StageStatus::Fault, "Both sides have the same unsound quantiser."};
    if (evidence.looked()) {
        const QuantReport& worst = *std::ranges::min(evidence.reports, {}, &QuantReport::snr);
        const std::string loss = worst.snr() == INFINITY
                                     ? "The quantisers that could be judged cost nothing"
                                     : "In simulation, quantising leaves the outputs " + leftAt(worst.snr());
        if (worst.standing == QuantReport::Standing::Poor) return {StageStatus::Fault, loss + "."};
        if (worst.standing == QuantReport::Standing::Unsure)
            return {StageStatus::NotChecked, loss + ", which so few numbers can show by chance."};
        if (diagnosis.evidence->noise.missesDevice)
            return {StageStatus::NotChecked, "A simulation of the quantisers does not give the device's outputs."};
        return {worst.weightsSeemCostly() ? StageStatus::NotChecked : StageStatus::Clear,
                joinSentences({loss + ".", worst.weightEstimate()})};
    }
    if (!evidence.reason.empty()) return {StageStatus::NotChecked, evidence.reason};
    if (!quantisedMethods(target).empty()) return notAsked;
    if (!target.program) return {StageStatus::NotChecked, "There is no program to show any quantisers."};
    if (hasCall(target, restsOnRecord) && !target.record)
        return {StageStatus::NotChecked, "Only an ETRecord shows the quantisers inside a partition."};
    return {StageStatus::Clear, "The model is not quantised."};
}

StageResult kernelStage(const Diagnosis& diagnosis) {
    const ReplayCoverage& coverage = diagnosis.coverage();
    if (!diagnosis.ran()) return {StageStatus::NotChecked, "There are no outputs of a device to judge."};
    if (!diagnosis.evidence->kernels.looked()) return notAsked;
    if (ranOnReferenceModel(*diagnosis.target->capture))
        return {StageStatus::NotChecked,
                "Arm's reference model stood in for Vela and the NPU. To check those, compare a board's outputs with "
                "this capture."};
    if (diagnosis.evidence->kernels.fromOutputs && diagnosis.evidence->noise.missesDevice)
        return {StageStatus::NotChecked, "The outputs leave a simulation, and only taps would show where."};
    if (!coverage.isPartial() && diagnosis.evidence->kernels.fromOutputs)
        return {StageStatus::Clear,
                fmt::format("The outputs are within rounding of a simulation, which covers {} of the work.",
                            coverage.workText())};
    if (!coverage.isPartial())
        return {StageStatus::Clear,
                fmt::format("The ops that do {} of the work are within rounding.", coverage.workText())};
    return {StageStatus::NotChecked, fmt::format("{} of the work could be judged.{}{}", coverage.workText(),
                                                 coverage.remedy.empty() ? "" : " ", coverage.remedy)};
}

/// What a suspect or an error says of a stage comes before all else.
std::optional<StageResult> faultIn(const Diagnosis& diagnosis, Stage stage) {
    for (const Suspect& suspect : diagnosis.suspects) {
        if (suspect.stage != stage || suspect.inReference) continue;
        const std::string op = suspectLabel(*diagnosis.target->capture, suspect);
        return StageResult{
            StageStatus::Fault,
            fmt::format("Error {}enters at {}.", suspect.basis == Suspect::Basis::Growth ? "probably " : "", op)};
    }
    for (const Finding& finding : diagnosis.allFindings) {
        if (finding.severity == Severity::Error && finding.side != Reference && stageOf(finding.code) == stage)
            return StageResult{StageStatus::Fault, finding.message};
    }
    return std::nullopt;
}

}  // namespace

std::vector<StageCheck> checkStages(const Diagnosis& diagnosis) {
    constexpr std::array checks = {inputStage, exportStage, quantisationStage, loweringStage, kernelStage};
    std::vector<StageCheck> stages;
    for (std::size_t i = 0; i < checks.size(); ++i) {
        const auto stage = static_cast<Stage>(i);
        const std::optional<StageResult> fault = faultIn(diagnosis, stage);
        const StageResult result = fault ? *fault : checks[i](diagnosis);
        stages.push_back({stage, result.status, result.reason});
    }
    return stages;
}

}  // namespace etscope
