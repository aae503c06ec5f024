#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/quant/quant.h"
#include "core/report/tokens_report.h"
#include "core/report/wording.h"

// The sentences of wording.h that give a comparison's answer. Each claims only what was measured.
namespace etscope {
namespace {

/// Why the two sides may not be comparable at all, with a space before it; or nothing.
std::string caveat(const Comparison& comparison) {
    if (!comparison.reference || comparison.isLoose()) return {};
    const auto mostlyUnmatched = [&](int side) {
        return std::ssize(comparison.unmatched[side]) * 2 > comparison.opCounts[side];
    };
    if (mostlyUnmatched(0) && mostlyUnmatched(1))
        return " The two sides have few ops in common, and may be different models.";
    const auto other = std::ranges::find(comparison.runs, false, &RunPair::sameInputs);
    if (other == comparison.runs.end()) return {};
    if (other->tokens)
        return fmt::format(
            " From step {} on the sides seem to have had different inputs, so no op is blamed for what differs there: "
            "{}.",
            int{other->target}, other->inputDifference);
    return fmt::format(" The two sides seem to have had different inputs{}: {}.",
                       comparison.runs.size() > 1 ? fmt::format(", first in run {}", int{other->target}) : "",
                       other->inputDifference);
}

std::string replaySentence(const Comparison& comparison) {
    const ReplayCoverage& coverage = comparison.replay;
    const auto wrong = std::ssize(comparison.suspects);
    const std::string count = fmt::format("{} of {} replayed", coverage.replayed, counted(coverage.total, "op"));
    // A partition is one of the ops that are counted, and may hold several suspects.
    const bool inside =
        std::ranges::any_of(comparison.suspects, [](const Suspect& each) { return bool(each.op.inner); });
    const std::string found =
        wrong == 1  ? "1 is wrong"
        : wrong > 1 ? fmt::format("{} are wrong{}", wrong, inside ? ", counting ops inside partitions" : "")
        : coverage.replayed == 1 ? "it is within rounding"
        : coverage.isPartial()   ? "those are within rounding"
                                 : "all are within rounding";
    if (!coverage.isPartial()) return fmt::format("{}; {}.", count, found);
    return fmt::format("{}, so the run is only partly checked: they do {} of the work; {}.", count,
                       formatPercent(coverage.work), found);
}

/// For logits that fail, or that were held to limits of their own. Otherwise nothing.
std::string logitsSentence(const Comparison& comparison) {
    const Generation generation(comparison);
    const std::vector<Generation::Step>& steps = generation.steps;
    const auto fails = [](const Generation::Step& step) { return step.logits && step.logits->tensors.diff.fails(); };
    if (generation.firstBad < 0) {
        return generation.counted == 0 || comparison.verdict() != Verdict::Pass ||
                       !comparison.options.tolerance.limitsScores()
                   ? ""
                   : "The logits are within their limits. " + generationSentence(comparison, generation);
    }
    const Generation::Step& bad = steps[generation.firstBad];
    if (!fails(bad) || bad.runs->target != comparison.firstBadRun()) return {};
    const TensorDiff& diff = bad.logits->tensors.diff;
    const std::string where = steps.size() == 1
                                  ? stepTitle(bad)
                                  : fmt::format("{} of {} steps, first in {}", std::ranges::count_if(steps, fails),
                                                steps.size(), stepTitle(bad));
    const std::string why = diff.diverges() || diff.flipsTooOften() ? ": " + diffSentence(bad.logits->tensors) : "";
    const std::string flip = generation.firstFlip < 0
                                 ? ""
                                 : fmt::format(" In step {} {}.", int{steps[generation.firstFlip].runs->target},
                                               flipClause(comparison, steps[generation.firstFlip]));
    return fmt::format("The logits differ{} in {}{}.{}",
                       comparison.kind == Comparison::Kind::Bundled ? " from the bundled ones" : "", where, why, flip);
}

/// Whether a classifier still gives the same answer, with a space before it if it does not.
std::string choiceSentence(const Comparison& comparison) {
    if (!comparison.suspects.empty() || !caveat(comparison).empty()) return {};
    for (const RunPair& pair : comparison.runs) {
        for (const OutputPair& output : pair.outputs) {
            if (pair.tokens || !output.isScores() || output.agreement->positions != 1 || output.agreement->top1 == 1)
                continue;
            return fmt::format(" {} top choice is {} and not {}.",
                               comparison.runs.size() > 1 ? fmt::format("In run {} the", pair.target) : "The",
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
std::string simulationSentence(const Comparison& comparison) {
    const std::vector<PartitionCheck>& checks = comparison.partitions;
    const auto unknown = std::ranges::find_if(checks, [](const PartitionCheck& check) { return !check.agrees; });
    if (unknown != checks.end())
        return fmt::format("Nothing is known inside {}: {}. ", opLabel(*comparison.target->capture, unknown->op),
                           unknown->reason);
    return checks.empty() ? "" : "The backend does what the graph says, so the error is in the graph. ";
}

/// For a failure with no suspect: how the error grows from op to op.
std::string growthSentence(const Comparison& comparison) {
    constexpr double cliff = 10;  // in dB
    const Capture& target = *comparison.target->capture;
    std::map<std::tuple<OpId, int>, const OpPair*> inOrder;
    std::set<OpId> opened;
    for (const OpPair& op : comparison.innerOps) {
        if (!std::isnan(op.relativeError()))
            inOrder[{op.target.id(target), 0}] = &op, opened.insert(op.target.call().id(target));
    }
    const OpPair* opaque = nullptr;
    for (const OpPair& op : comparison.ops) {
        if (!std::isnan(op.relativeError()) && !opened.contains(op.target.id(target)))
            inOrder[{op.target.id(target), op.reference.step}] = &op;
    }
    if (inOrder.empty() || std::ssize(comparison.unmatched[Target]) * 2 > comparison.opCounts[Target])
        return "Too few ops could be matched to say where the error enters.";
    const OpPair* steepest = nullptr;
    double fall = 0;
    double before = 0;
    for (const auto& [key, op] : inOrder) {
        const double error = op->relativeError();
        const double own = error > before ? 20 * std::log10(error / before) : 0;
        const bool hides = op->target.in(target).kind == OpKind::Delegate && !op->target.inner &&
                           workInside(target, op->target.id(target)).size() != 1;
        if (hides && own > cliff && !opaque) opaque = op;
        // The first error of all is a rounding's, and a fall from nothing says nothing.
        if (before > 0 && own > fall) fall = own, steepest = op;
        before = std::max(before, error);
    }
    if (opaque)
        return fmt::format("The error arises in {}, and nothing is known inside it. {}",
                           opLabel(target, opaque->target),
                           target.record ? "Record again with taps (etscope.record) to see there."
                                         : "With its ETRecord, its ops could be simulated.");
    if (inOrder.size() < 3)
        return fmt::format("Only {} could be measured, which does not show where the error enters.",
                           counted(std::ssize(inOrder), "op"));
    if (fall < cliff) return "No op stands out: the error builds up gradually.";
    return fmt::format("No op is shown to be wrong. The error grows most at {}, by {:.0f} dB.",
                       opTitle(comparison, steepest->target), fall);
}

}  // namespace

std::string_view verdictWord(Verdict verdict) {
    return verdict == Verdict::Pass ? "PASS" : verdict == Verdict::Fail ? "FAIL" : "NO VERDICT";
}

std::string_view verdictWord(const Comparison& comparison) {
    const bool partial = comparison.kind == Comparison::Kind::Replay && comparison.replay.isPartial();
    return partial && comparison.verdict() == Verdict::Pass ? "PARTLY CHECKED" : verdictWord(comparison.verdict());
}

std::string suspectTitle(const Comparison& comparison, const Suspect& suspect) {
    const Source source = suspectSource(comparison, suspect);
    const std::string place = placeOf(&source);
    return opLabel(*comparison.target->capture, suspect.op) + (place.empty() ? "" : " (" + place + ")");
}

std::string referenceLabel(const Comparison& comparison) {
    return comparison.reference                          ? comparison.reference->capture->label
           : comparison.kind == Comparison::Kind::Replay ? "replay"
                                                         : "bundled outputs";
}

std::string outcomeSentence(const Comparison& comparison) {
    if (comparison.verdict() == Verdict::NothingCompared) return comparison.shortfall();
    if (comparison.kind == Comparison::Kind::Replay) return replaySentence(comparison);
    for (const RunId run : comparison.unpairedRuns[Target]) {
        if (!comparison.target->capture->runs[run].complete)
            return fmt::format("Run {} stopped before it gave outputs.", int{run});
    }
    std::set<int> failing;
    std::size_t outputs = 0;
    int failedRuns = 0;
    bool exact = true;
    for (const RunPair& pair : comparison.runs) {
        if (pair.unmatchable) return pair.problem;
        outputs = std::max(outputs, pair.outputs.size());
        failedRuns += pair.verdict == Verdict::Fail ? 1 : 0;
        for (const OutputPair& output : pair.outputs) {
            if (output.tensors.diff.fails()) failing.insert(output.tensors.slot);
            exact = exact && output.tensors.diff.maxAbs == 0;
        }
    }
    if (std::string sentence = logitsSentence(comparison); !sentence.empty()) return sentence;
    const auto runs = std::ssize(comparison.runs);
    const char* against = comparison.kind == Comparison::Kind::Bundled ? " the bundled ones" : "";
    if (failing.empty()) {
        const std::string subject = outputs == 1   ? "The output matches"
                                    : outputs == 2 ? "Both outputs match"
                                                   : fmt::format("All {} outputs match", outputs);
        return fmt::format(
            "{}{}{}{}.", subject, outputs == 1 && *against ? " the bundled one" : against,
            exact ? " exactly"
            : comparison.options.tolerance.preset == Preset::Quantised && comparison.options.tolerance.minSnr
                ? " within the noise of quantisation"
                : "",
            runs > 1 ? fmt::format(" in {} runs", runs) : "");
    }
    return fmt::format(
        "{} of {} differ{}{}{}{}.", failing.size(), counted(static_cast<std::int64_t>(outputs), "output"),
        failing.size() == 1 ? "s" : "", *against ? " from" : "", against,
        runs > 1 ? fmt::format(" in {} of {} runs{}", failedRuns, runs,
                               failedRuns < runs ? fmt::format(", first in run {}", int{comparison.firstBadRun()}) : "")
                 : "");
}

std::string blameSentence(const Comparison& comparison) {
    if (!comparison.suspects.empty()) {
        const Suspect& suspect = comparison.suspects[0];
        const bool passes = comparison.verdict() == Verdict::Pass;
        const bool guess = suspect.basis == Suspect::Basis::Growth;
        const char* lead = suspect.inReference ? "The reference is wrong at"
                           : passes            ? (guess ? "Though within the tolerance, some error probably enters at"
                                                        : "Though within the tolerance, some error enters at")
                           : guess             ? "Error probably enters at"
                                               : "Error enters at";
        const std::string among =
            suspect.candidates.empty() ? "" : fmt::format(", in one of {} ops", suspect.candidates.size());
        return fmt::format("{} {}{}{}.{}", lead, suspectTitle(comparison, suspect), among,
                           suspect.cause.evidence.empty() ? "" : ": " + suspect.cause.evidence,
                           suspect.cause.cure.empty() ? "" : " " + suspect.cause.cure);
    }
    if (const OutputPair* first = comparison.firstBadLayer()) return firstLayerSentence(comparison, *first);
    if (comparison.verdict() == Verdict::Fail && isOrdinaryNoise(comparison) && !comparison.options.tolerance.minSnr) {
        if (comparison.options.tolerance.limitsScores())
            return "This is ordinary quantisation noise: no quantiser is at fault. etscope quant ranks them by what "
                   "they cost.";
        return fmt::format(
            "This is ordinary quantisation noise: no quantiser is at fault, and a simulation of their rounding gives "
            "about {:.0f} dB. --preset quantised allows for it, as does --min-snr {}.",
            comparison.quantisation->soundSnr, ordinarySnr(*comparison.quantisation));
    }
    if (comparison.kind != Comparison::Kind::Captures || comparison.verdict() != Verdict::Fail ||
        !comparison.options.findSuspects || comparison.isLoose())
        return {};
    if (!caveat(comparison).empty() || std::ranges::any_of(comparison.runs, &RunPair::unmatchable)) return {};
    const auto logged = [](const StudyHandle& study, int run) { return !study->capture->runs[run].tensors.empty(); };
    if (!logged(comparison.reference, comparison.runs[0].reference) ||
        !logged(comparison.target, comparison.runs[0].target)) {
        return "To find the op at fault, record both sides with intermediate tensors.";
    }
    return simulationSentence(comparison) + growthSentence(comparison);
}

std::string headline(const Comparison& comparison) {
    const std::string blame = blameSentence(comparison);
    const auto recovered = [](const StudyHandle& study) { return study && study->capture->recovered; };
    const bool labelled = (recovered(comparison.reference) || recovered(comparison.target)) &&
                          comparison.verdict() != Verdict::NothingCompared;
    const bool incomplete = comparison.kind == Comparison::Kind::Replay && comparison.replay.isPartial() &&
                            comparison.verdict() != Verdict::NothingCompared;
    return outcomeSentence(comparison) + choiceSentence(comparison) + caveat(comparison) +
           (blame.empty() ? "" : " " + blame) + (incomplete ? " " + comparison.replay.remedy : "") +
           (labelled ? " Values are recovered from a damaged dump." : "");
}

std::string_view nameOf(Suspect::Basis basis) {
    return std::array{
        "stopped", "replay", "reference-program", "program", "growth", "simulation"}[static_cast<std::size_t>(basis)];
}

std::string evidenceSentence(const Suspect& suspect) {
    const std::string size =
        std::isfinite(suspect.error) ? fmt::format(" by {}% of its norm", formatNumber(100 * suspect.error, 2)) : "";
    const std::string precision =
        suspect.precision.empty() ? "" : fmt::format(" Rounding was allowed for as {}.", suspect.precision);
    if (suspect.cause.kind == CauseKind::StaleState) return "Its kernel is right for what the buffer held.";
    if (suspect.cause.kind == CauseKind::Overwritten)
        return "The values that it left there give the wrong results that were logged after it.";
    if (suspect.basis == Suspect::Basis::Replay && !suspect.inReference &&
        (suspect.op.inner || !suspect.candidates.empty()))
        return fmt::format("The partition's output is off{} from a simulation of its ops, so the backend is wrong.{}",
                           size, precision);
    switch (suspect.basis) {
    case Suspect::Basis::Simulation: return "Found by simulating the model with each quantiser left in float.";
    case Suspect::Basis::Stopped: return "The run has no later events and no outputs.";
    case Suspect::Basis::Replay:
        return fmt::format("Replayed from its own inputs, {} output is off{}, more than rounding explains.{}",
                           suspect.inReference ? "the reference's" : "its", size, precision);
    case Suspect::Basis::ReferenceProgram:
        return fmt::format("The reference's ops, given this op's inputs, give a result that differs{}.{}", size,
                           precision);
    case Suspect::Basis::Program: return fmt::format("Its output differs from the reference's{}.", size);
    default:
        return fmt::format("A guess: {} output is off{}, far more than its inputs are.",
                           suspect.op.inner ? "its simulated" : "it could not be replayed, and its", size);
    }
}

}  // namespace etscope
