#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/detectors/reference_model.h"
#include "core/ops/op_table.h"
#include "core/report/answer.h"
#include "core/report/quant_report.h"
#include "core/report/suspect_wording.h"
#include "core/report/tokens_report.h"
#include "core/report/wording.h"

// The sentences of wording.h that give a comparison's answer. Each claims only what was measured.
namespace etscope {
namespace {

/// Why the two sides may not be comparable at all; or nothing.
std::string caveat(const Comparison& comparison) {
    if (!comparison.reference || comparison.isLoose()) return {};
    const auto mostlyUnmatched = [&](int side) {
        return std::ssize(comparison.unmatched[side]) * 2 > comparison.opCounts[side];
    };
    const auto other = std::ranges::find(comparison.runs, false, &RunPair::sameInputs);
    const bool isNamed = other != comparison.runs.end() && other->inputDifference.isNamed();
    // Inputs of another length give every op another shape, and then few of them match.
    if (mostlyUnmatched(0) && mostlyUnmatched(1) && !isNamed)
        return "The two sides have few ops in common, and may be different models.";
    if (other == comparison.runs.end()) return {};
    const InputDifference& difference = other->inputDifference;
    const std::string_view had = isNamed ? "had" : "seem to have had";
    const std::string cure = isNamed ? " " + difference.cure : "";
    if (other->tokens)
        return fmt::format(
            "From step {} on the sides {} different inputs, so no op is blamed for what differs there: {}.{}",
            int{other->target}, had, difference.clause, cure);
    return fmt::format("The two sides {} different inputs{}: {}.{}", had,
                       comparison.runs.size() > 1 ? fmt::format(", first in run {}", int{other->target}) : "",
                       difference.clause, cure);
}

std::string replaySentence(const Diagnosis& diagnosis) {
    const ReplayCoverage& coverage = diagnosis.coverage();
    const auto wrong = std::ssize(diagnosis.suspects);
    const std::string count = fmt::format("{} of {} replayed", coverage.replayed, counted(coverage.total, "op"));
    // A partition is one of the ops that are counted, and may hold several suspects.
    const bool inside =
        std::ranges::any_of(diagnosis.suspects, [](const Suspect& each) { return bool(each.op.inner); });
    std::string found;
    if (wrong == 1) {
        found = "1 is wrong";
    } else if (wrong > 1) {
        found = fmt::format("{} are wrong{}", wrong, inside ? ", counting ops inside partitions" : "");
    } else if (coverage.replayed == 1) {
        found = "it is within rounding";
    } else {
        found = coverage.isPartial() ? "those are within rounding" : "all are within rounding";
    }
    if (!coverage.isPartial()) return fmt::format("{}; {}.", count, found);
    return fmt::format("{}, so the run is only partly checked: they do {} of the work; {}.", count, coverage.workText(),
                       found);
}

/// What a simulation says of a run that logged only its outputs, and has no expected ones.
std::string simulatedOutputsSentence(const Diagnosis& diagnosis) {
    if (std::ranges::any_of(diagnosis.suspects, &Suspect::fromOutputs))
        return "The device's outputs are not what the program gives.";
    if (std::ranges::count(diagnosis.suspects, Suspect::Basis::Overflow, &Suspect::basis) > 0)
        return "The device's outputs are not what the program would give in float32.";
    if (diagnosis.error() || diagnosis.coverage().isPartial()) return {};
    // Float32 leaves less than this, so more is the noise of quantisers or of a narrow dtype.
    constexpr double plainError = 1e-4;
    const double error = diagnosis.evidence->kernels.outputError;
    const bool isTapped = !diagnosis.target->capture->files.taps.empty();
    const std::string_view subject = isTapped ? "outputs and taps" : "outputs";
    if (error == 0) return fmt::format("The device's {} are exactly what the program gives.", subject);
    return fmt::format("The device's {} are what the program gives, to within rounding ({} at worst).{}", subject,
                       formatDecibels(snrAt(error)),
                       error > plainError && !isTapped && diagnosis.suspects.empty()
                           ? " A fault that is smaller than that noise shows only with taps."
                           : "");
}

/// What the outputs show the app to have got wrong, with the cure; or nothing.
std::string appsMistake(const Diagnosis& diagnosis) {
    const Finding* error = diagnosis.error();
    return error && isOtherInput(error->code) ? joinSentences({error->message, error->fix}) : "";
}

std::string unrunOutcome(const Diagnosis& diagnosis) {
    const DryRunEvidence& dryRun = diagnosis.evidence->dryRun;
    // A log tells of a run, although no file holds it.
    if (!diagnosis.target->capture->request.log.empty() && diagnosis.error()) return {};
    if (!dryRun.looked()) return joinSentences({"Nothing was run.", dryRun.reason});
    const bool isClear = diagnosis.suspects.empty() && diagnosis.verdict() != Verdict::Fail;
    return fmt::format(
        "Nothing was run on a device.{}",
        isClear ? fmt::format(" A simulation of {} shows no fault.", counted(dryRun.runs, "input")) : "");
}

/// Describes logits that fail, or that were held to limits of their own. It is empty for any others.
std::string logitsSentence(const Diagnosis& diagnosis) {
    const Generation generation(diagnosis);
    const std::vector<Generation::Step>& steps = generation.steps;
    const auto fails = [](const Generation::Step& step) { return step.logits && step.logits->tensors.diff.fails(); };
    if (generation.firstBad < 0) {
        return generation.counted == 0 || diagnosis.verdict() != Verdict::Pass ||
                       !diagnosis.options.tolerance.limitsScores()
                   ? ""
                   : "The logits are within their limits. " + generationSentence(diagnosis, generation);
    }
    const Generation::Step& bad = steps[generation.firstBad];
    if (!fails(bad) || bad.runs->target != diagnosis.firstBadRun()) return {};
    const TensorDiff& diff = bad.logits->tensors.diff;
    const std::string where = steps.size() == 1
                                  ? stepTitle(bad)
                                  : fmt::format("{} of {} steps, first in {}", std::ranges::count_if(steps, fails),
                                                steps.size(), stepTitle(bad));
    const std::string why = diff.diverges() || diff.flipsTooOften() ? ": " + diffSentence(bad.logits->tensors) : "";
    const std::string flip = generation.firstFlip < 0
                                 ? ""
                                 : fmt::format(" In step {} {}.", int{steps[generation.firstFlip].runs->target},
                                               flipClause(diagnosis, steps[generation.firstFlip]));
    return fmt::format("The logits differ{} in {}{}.{}",
                       diagnosis.kind == Comparison::Kind::Bundled ? " from the bundled ones" : "", where, why, flip);
}

/// Says that a classifier gives another answer than the reference. It is empty if that is not so.
std::string choiceSentence(const Diagnosis& diagnosis) {
    if (!diagnosis.suspects.empty() || !caveat(diagnosis).empty()) return {};
    for (const RunPair& pair : diagnosis.runs) {
        for (const OutputPair& output : pair.outputs) {
            if (pair.tokens || !output.isScores() || output.agreement->positions != 1 || output.agreement->top1 == 1)
                continue;
            return fmt::format("{} top choice is {} and not {}.",
                               diagnosis.runs.size() > 1 ? fmt::format("In run {} the", pair.target) : "The",
                               output.agreement->targetChoice, output.agreement->referenceChoice);
        }
    }
    return {};
}

std::string firstLayerSentence(const Comparison& comparison, const OutputPair& first) {
    const Capture& target = *comparison.target->capture;
    const std::string name = outputName(target, comparison.runs[0].target, first.tensors.slot);
    if (target.savedOrder || comparison.reference->capture->savedOrder)
        return fmt::format("In the order in which they were saved, the first bad one is {} (SNR {}).", name,
                           formatSnr(first.tensors.diff));
    return fmt::format(
        "By name the first bad one is {} (SNR {}), but these files do not keep the order in which they were saved, as "
        "torch.save and np.savez do.",
        name, formatSnr(first.tensors.diff));
}

/// What the partitions' simulations say, with a space after it; or nothing.
std::string simulationSentence(const Diagnosis& diagnosis) {
    const std::vector<PartitionCheck>& checks = diagnosis.partitions();
    const auto unknown = std::ranges::find_if(checks, [](const PartitionCheck& check) { return !check.agrees; });
    if (unknown != checks.end())
        return fmt::format("Nothing is known inside {}: {}. ", opLabel(*diagnosis.target->capture, unknown->op),
                           unknown->reason);
    if (checks.empty()) return {};
    return "The backend does what the graph says, to within rounding. ";
}

/// How the error grows from op to op.
std::string trendSentence(const Diagnosis& diagnosis) {
    const ErrorTrend& trend = diagnosis.evidence->divergence.trend;
    const Capture& target = *diagnosis.target->capture;
    const bool mostlyUnmatched = std::ssize(diagnosis.unmatched[Target]) * 2 > diagnosis.opCounts[Target];
    switch (trend.kind != ErrorTrend::Kind::Unknown && mostlyUnmatched ? ErrorTrend::Kind::Unmatched : trend.kind) {
    case ErrorTrend::Kind::Unknown: return "To find the op at fault, record both sides with intermediate tensors.";
    case ErrorTrend::Kind::Unmatched: return "Too few ops could be matched to say where the error enters.";
    case ErrorTrend::Kind::Hidden:
        return fmt::format("The error arises in {}, and nothing is known inside it. {}", opLabel(target, trend.op),
                           target.record ? "Record again with taps (etscope.record) to see there."
                                         : "With its ETRecord, its ops could be simulated.");
    case ErrorTrend::Kind::FewOps:
        return fmt::format("Only {} could be measured, which does not show where the error enters.",
                           counted(trend.measured, "op"));
    case ErrorTrend::Kind::Even: return "No op stands out.";
    case ErrorTrend::Kind::Leap: break;
    }
    return fmt::format("No op is shown to be wrong. The error grows most at {}, by {:.0f} dB.",
                       opTitle(diagnosis, trend.op), 20 * std::log10(trend.factor));
}

/// For outputs that differ with no suspect: what is known of where that comes from. May be empty.
std::string unexplainedSentence(const Diagnosis& diagnosis) {
    if (const OutputPair* first = diagnosis.firstBadLayer()) return firstLayerSentence(diagnosis, *first);
    if (!caveat(diagnosis).empty()) return {};
    const Capture& target = *diagnosis.target->capture;
    for (const SkippedOp& skipped : diagnosis.coverage().skipped) {
        if (ruleOf(nameOf(target, skipped.op)).is(Trait::Random))
            return fmt::format("The result of {} is random or undefined. For dropout, call eval() before the export.",
                               opLabel(target, skipped.op));
    }
    if (diagnosis.reference && ranOnReferenceModel(*diagnosis.reference->capture) &&
        diagnosis.target->capture->kind == Capture::Kind::Tensors)
        return "If a board gave them for the same program and inputs, Vela or the NPU is probably at fault. Open them "
               "as that program's outputs to be sure.";
    if (const std::optional<double> snr = diagnosis.evidence->noise.missesDevice)
        return fmt::format(
            "The device's outputs are {:.1f} dB from a simulation of the graph, which is more than its quantisers and "
            "its rounding explain. A backend is probably wrong, and taps would show where.",
            *snr);
    if (diagnosis.evidence->divergence.looked()) return simulationSentence(diagnosis) + trendSentence(diagnosis);
    if (!diagnosis.evidence->kernels.looked()) return {};
    const bool ofExport = diagnosis.stage(Stage::Export).status == StageCheck::Status::Fault;
    return diagnosis.stage(ofExport ? Stage::Export : Stage::Kernel).reason;
}

/// "rounding to float16", "8-bit quantisation", or both.
std::string noiseName(const NoiseEvidence& noise) {
    std::string rounding = fmt::format("rounding to {}", noise.precision.name());
    if (noise.bits == 0) return rounding;
    const std::string quantisation = fmt::format("{}-bit quantisation", noise.bits);
    return noise.precision.isReduced() && !noise.precision.isAllIntegers ? quantisation + " and " + rounding
                                                                         : quantisation;
}

std::string lossSentence(const Diagnosis& diagnosis) {
    const QuantReport* costly = diagnosis.costlyQuantisers();
    if (costly && costly->standing == QuantReport::Standing::Poor) return quantHeadline(*costly);
    const std::string loss =
        fmt::format("The worst output has {:.1f} dB, which is below the floor of {} dB for any noise.",
                    diagnosis.worstSnr(), diagnosis.snrFloor());
    if (costly) return joinSentences({loss, costliestSentence(*costly)});
    const std::shared_ptr<const QuantReport> report = diagnosis.quantisation();
    if (!report || report->weightsWithoutFloats == 0) return joinSentences({loss, unexplainedSentence(diagnosis)});
    return fmt::format(
        "{} The quantisers that could be judged lose far less; {} could be judged only with a float reference.", loss,
        counted(report->weightsWithoutFloats, "weight"));
}

/// A clause as a sentence. A name at its start keeps its case.
std::string sentenceOf(std::string clause) {
    if (clause.empty()) return clause;
    const std::string_view word = wordsIn(clause).at(0);
    const bool isPlainWord = std::ranges::all_of(word, [](char letter) { return letter >= 'a' && letter <= 'z'; });
    if (isPlainWord) clause[0] = static_cast<char>(clause[0] - 'a' + 'A');
    return clause + ".";
}

/// Says that the verdict rests on a precision that no file gives. It is empty if that is not so.
std::string assumptionSentence(const Diagnosis& diagnosis) {
    const Evidence& evidence = *diagnosis.evidence;
    std::string assumption = evidence.kernels.assumption;
    const bool isExcused = diagnosis.reason == Reason::Noise || diagnosis.reason == Reason::StrictLimits;
    if (assumption.empty() && isExcused && evidence.noise.precision.assumed && !evidence.noise.quantised)
        assumption = fmt::format("the backend computes in {}", evidence.noise.precision.name());
    if (assumption.empty()) return {};
    return fmt::format("It is assumed that {}, which no file says: settle that with --precision.", assumption);
}

/// What must be said whatever the verdict rests on.
std::vector<std::string> remarksOn(const Diagnosis& diagnosis) {
    std::vector<std::string> remarks = {assumptionSentence(diagnosis)};
    for (const RunPair& pair : diagnosis.runs) {
        if (diagnosis.reason == Reason::NoData) break;
        const auto blank = std::ranges::find_if(pair.outputs, &OutputPair::isAllNan);
        if (blank == pair.outputs.end()) continue;
        remarks.push_back(fmt::format("On both sides {} is all NaN, so nothing was compared there.",
                                      outputName(*diagnosis.target->capture, pair.target, blank->tensors.slot)));
        break;
    }
    const QuantiserEvidence& quantisers = diagnosis.evidence->quantisers;
    if (quantisers.status == Detection::Status::Shared && diagnosis.suspects.empty())
        remarks.push_back(fmt::format("Both sides share an unsound quantiser, at {}.",
                                      suspectTitle(diagnosis, quantisers.suspects[0])));
    for (const Finding& finding : diagnosis.allFindings) {
        const bool blamesPass = finding.code == FindingCode::ExportPass && finding.severity == Severity::Warning;
        if (blamesPass && finding.side != Reference && diagnosis.verdict() == Verdict::Fail)
            remarks.push_back(finding.message);
    }
    if (diagnosis.evidence->noise.coarserBundle)
        remarks.emplace_back(
            "The bundled outputs lose more than the device's, since PyTorch quantises by tensor where the backend does "
            "so by row.");
    if (diagnosis.reason == Reason::NoData) return remarks;
    const auto recovered = [](const StudyHandle& study) { return study && study->capture->recovered; };
    if (recovered(diagnosis.reference) || recovered(diagnosis.target))
        remarks.emplace_back("Values are recovered from a damaged dump.");
    return remarks;
}

std::string outputsSentence(const Diagnosis& diagnosis) {
    for (const RunId run : diagnosis.unpairedRuns[Target]) {
        if (!diagnosis.target->capture->runs[run].complete)
            return fmt::format("Run {} stopped before it gave outputs.", int{run});
    }
    std::set<int> failing;
    std::int64_t outputs = 0;
    std::int64_t runs = 0;
    int failedRuns = 0;
    bool exact = true;
    bool excused = false;
    bool onlyNan = true;
    for (const RunPair& pair : diagnosis.runs) {
        if (pair.unmatchable) return pair.problem;
        outputs = std::max(outputs, std::ssize(pair.outputs));
        runs += pair.outputs.empty() ? 0 : 1;
        failedRuns += pair.fails() ? 1 : 0;
        for (const OutputPair& output : pair.outputs) {
            if (output.tensors.diff.fails()) failing.insert(output.tensors.slot);
            exact = exact && output.tensors.diff.maxAbs == 0 && !output.isAllNan();
            onlyNan = onlyNan && output.isAllNan();
            excused = excused || output.excused;
        }
    }
    if (std::string sentence = logitsSentence(diagnosis); !sentence.empty()) return sentence;
    const bool bundled = diagnosis.kind == Comparison::Kind::Bundled;
    if (failing.empty() && onlyNan) return {};
    if (failing.empty()) {
        const std::string subject = outputs == 1   ? "The output matches"
                                    : outputs == 2 ? "Both outputs match"
                                                   : fmt::format("All {} outputs match", outputs);
        const std::string against = !bundled ? "" : outputs == 1 ? " the bundled one" : " the bundled ones";
        const std::string inRuns = runs > 1 ? fmt::format(" in {} runs", runs) : "";
        if (excused && diagnosis.worstSnr() < diagnosis.snrFloor())
            return fmt::format("{}{}{}, but for what float32 leaves of an output that should be zero.", subject,
                               against, inRuns);
        if (excused)
            return fmt::format("{}{}{}, but for {}: the SNR is {:.1f} dB{}.", subject, against, inRuns,
                               noiseName(diagnosis.evidence->noise), diagnosis.worstSnr(),
                               runs * outputs > 1 ? " or more" : "");
        return fmt::format("{}{}{}{}.", subject, against, exact ? " exactly" : "", inRuns);
    }
    const std::string first = failedRuns < runs ? fmt::format(", first in run {}", int{diagnosis.firstBadRun()}) : "";
    return fmt::format("{} of {} differ{}{}{}.", failing.size(), counted(outputs, "output"),
                       failing.size() == 1 ? "s" : "", bundled ? " from the bundled ones" : "",
                       runs > 1 ? fmt::format(" in {} of {} runs{}", failedRuns, runs, first) : "");
}

}  // namespace

std::string_view verdictWord(Verdict verdict) {
    return verdict == Verdict::Pass ? "PASS" : verdict == Verdict::Fail ? "FAIL" : "NO VERDICT";
}

std::string_view verdictWord(const Diagnosis& diagnosis) {
    if (diagnosis.reason == Reason::Pending) return "NO VERDICT YET";
    if (diagnosis.reason == Reason::TooLittleJudged && !diagnosis.ran()) return "NOT RUN";
    const bool partial = diagnosis.reason == Reason::TooLittleJudged && !diagnosis.outputsFail() &&
                         (diagnosis.coverage().work > 0 || diagnosis.comparedAnOutput());
    return partial ? "PARTLY CHECKED" : verdictWord(diagnosis.verdict());
}

std::string referenceLabel(const Comparison& comparison) {
    const Capture& target = *comparison.target->capture;
    if (!comparison.reference && !target.files.outputs.empty() && !target.bundle) return "simulation";
    if (comparison.reference) return comparison.reference->capture->label;
    return comparison.kind == Comparison::Kind::Replay ? "replay" : "bundled outputs";
}

std::string outcomeSentence(const Diagnosis& diagnosis) {
    if (diagnosis.reason == Reason::NoData) return diagnosis.shortfall;
    if (diagnosis.kind == Comparison::Kind::Unquantised) return quantHeadline(*diagnosis.quantisation());
    if (diagnosis.comparedAnOutput() || diagnosis.outputsFail()) return outputsSentence(diagnosis);
    if (!diagnosis.ran()) return unrunOutcome(diagnosis);
    if (diagnosis.reason == Reason::Pending) return {};
    if (diagnosis.reason == Reason::SimulationMisses && diagnosis.evidence->kernels.fromOutputs) return {};
    if (diagnosis.coverage().replayed == 0) return diagnosis.suspects.empty() ? diagnosis.shortfall : "";
    if (diagnosis.evidence->kernels.fromOutputs) return simulatedOutputsSentence(diagnosis);
    if (diagnosis.kind == Comparison::Kind::Replay) return replaySentence(diagnosis);
    return diagnosis.suspects.empty() ? "No outputs were compared." : "";
}

std::string blameSentence(const Diagnosis& diagnosis) {
    if (diagnosis.options.outputsOnly) return "The ops have not been examined yet.";
    const bool ofQuantisers = diagnosis.kind == Comparison::Kind::Unquantised;
    if (!diagnosis.suspects.empty())
        return ofQuantisers ? "" : joinSentences({appsMistake(diagnosis), suspectSentence(diagnosis)});
    const NoiseEvidence& noise = diagnosis.evidence->noise;
    switch (diagnosis.reason) {
    case Reason::ErrorFound: return joinSentences({diagnosis.error()->message, diagnosis.error()->fix});
    case Reason::LargeLoss: return ofQuantisers ? "" : lossSentence(diagnosis);
    case Reason::StrictLimits:
        return fmt::format("No fault was found: {} explains the difference, and the limits in use do not allow for it.",
                           noiseName(noise));
    case Reason::Unexplained: return unexplainedSentence(diagnosis);
    case Reason::SimulationMisses: return diagnosis.shortfall;
    case Reason::TooFewInputs: return ofQuantisers ? "" : quantHeadline(*diagnosis.quantisation());
    case Reason::TooLittleJudged:
        if (diagnosis.outputsFail())
            return joinSentences(
                {fmt::format("At {:.1f} dB that may be only {}, but too little could be checked to tell.",
                             diagnosis.worstSnr(), noise.quantised ? "quantisation" : noiseName(noise)),
                 diagnosis.coverage().remedy.empty() ? diagnosis.shortfall : diagnosis.coverage().remedy});
        if (diagnosis.kind == Comparison::Kind::Replay)
            return diagnosis.coverage().replayed > 0 ? diagnosis.coverage().remedy : "";
        break;
    case Reason::WithinLimits:
    case Reason::Noise:
    case Reason::NoFault: break;
    default: return {};
    }
    if (!diagnosis.options.thorough) return {};
    const bool saidAlready =
        diagnosis.evidence->kernels.fromOutputs && !diagnosis.comparedAnOutput() && !diagnosis.coverage().isPartial();
    const bool ranOps = (diagnosis.coverage().replayed > 0 || diagnosis.comparedAnOutput()) && !saidAlready;
    return joinSentences({ranOps ? diagnosis.stage(Stage::Kernel).reason : "",
                          diagnosis.quantisation() ? diagnosis.stage(Stage::Quantisation).reason : ""});
}

std::string headline(const Diagnosis& diagnosis) {
    std::vector<std::string> sentences = {outcomeSentence(diagnosis), choiceSentence(diagnosis), caveat(diagnosis),
                                          blameSentence(diagnosis)};
    std::ranges::move(remarksOn(diagnosis), std::back_inserter(sentences));
    return joinSentences(std::move(sentences));
}

Answer answerOf(std::string_view text) {
    const std::size_t end = text.find(". ");
    if (end == std::string_view::npos) return {std::string(text)};
    return {std::string(text.substr(0, end + 1)), std::string(text.substr(end + 2))};
}

Answer answerOf(const Diagnosis& diagnosis) {
    const std::string outcome =
        joinSentences({outcomeSentence(diagnosis), choiceSentence(diagnosis), caveat(diagnosis)});
    const std::string remarks = joinSentences(remarksOn(diagnosis));
    const bool fails = diagnosis.verdict() == Verdict::Fail && !diagnosis.options.outputsOnly;
    const bool blamesApp = !appsMistake(diagnosis).empty();
    if (fails && !diagnosis.suspects.empty() && !blamesApp)
        return {suspectLead(diagnosis) + ".", joinSentences({sentenceOf(diagnosis.suspects[0].cause.evidence),
                                                             suspectRemedy(diagnosis), outcome, remarks})};
    if (fails && (diagnosis.reason == Reason::ErrorFound || blamesApp))
        return answerOf(joinSentences({blameSentence(diagnosis), outcome, remarks}));
    if (fails && diagnosis.reason == Reason::OtherInputs)
        return answerOf(joinSentences({caveat(diagnosis), outcomeSentence(diagnosis), remarks}));
    return answerOf(headline(diagnosis));
}

}  // namespace etscope
