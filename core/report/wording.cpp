#include "core/report/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/analysis/health/health.h"
#include "core/analysis/replay/call.h"
#include "core/base/text.h"
#include "core/formats/op_name.h"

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
    const bool differ = std::any_of(comparison.runs.begin(), comparison.runs.end(),
                                    [](const RunPair& pair) { return !pair.sameInputs; });
    return differ ? " The two sides seem to have had different inputs." : "";
}

}  // namespace

std::string shortName(std::string_view name) {
    name = withoutNamespace(name);
    name = name.substr(0, name.find('.'));
    return std::string(isBatchNorm(name) ? "batch_norm" : name);
}

std::string opLabel(const Capture& capture, OpRef op) {
    const Step& step = op.in(capture);
    if (!capture.instructionOf(step)) return capture.nameOf(step);
    return fmt::format("#{} {}{}", step.instruction, shortName(capture.nameOf(step)),
                       step.occurrence > 0 ? fmt::format(" (turn {})", step.occurrence + 1) : "");
}

const Source* sourceOf(const Capture& capture, OpRef op) {
    return capture.sourceOf(capture.runs[op.run].method, op.in(capture).instruction);
}

std::string placeOf(const Source* source) {
    std::vector<std::string> parts;
    if (source && !source->module.empty()) parts.push_back(source->module);
    if (source && source->userFrame()) parts.push_back(source->userFrame()->location());
    return join(parts, ", ");
}

const Source* bestSourceOf(const Comparison& comparison, OpRef op) {
    const Capture& target = *comparison.target->capture;
    const Source* own = sourceOf(target, op);
    if (own || !comparison.reference || op.in(target).kind != OpKind::Kernel) return own;
    const auto twin = std::find_if(comparison.ops.begin(), comparison.ops.end(), [&](const OpPair& pair) {
        return pair.target.in(target).instruction == op.in(target).instruction &&
               target.runs[pair.target.run].method == target.runs[op.run].method;
    });
    return twin == comparison.ops.end() ? nullptr : sourceOf(*comparison.reference->capture, twin->reference);
}

std::string parameterName(const Node& node, std::size_t position) {
    if (!node.arguments[position].name.empty()) return node.arguments[position].name;
    const OpRule* rule = findRule(node.name);
    const auto names = split(rule ? rule->parameters : "", ' ');
    return position < names.size() ? std::string(names[position]) : fmt::format("argument {}", position);
}

std::string opTitle(const Comparison& comparison, OpRef op) {
    const std::string place = placeOf(bestSourceOf(comparison, op));
    return opLabel(*comparison.target->capture, op) + (place.empty() ? "" : " (" + place + ")");
}

std::string groupLabel(const Capture& capture, const std::vector<OpRef>& ops) {
    const auto weight = [&](OpRef op) {
        const int event = op.in(capture).event;
        return event < 0 ? 0 : capture.runs[op.run].events[event].duration();
    };
    const OpRef main =
        *std::max_element(ops.begin(), ops.end(), [&](OpRef a, OpRef b) { return weight(a) < weight(b); });
    return opLabel(capture, main) + (ops.size() > 1 ? fmt::format(" +{}", ops.size() - 1) : "");
}

std::string outputName(const Capture& capture, int run, int slot) {
    return capture.kind == Capture::Kind::Tensors ? capture.nameOf(capture.runs[run].steps[slot])
                                                  : fmt::format("output {}", slot);
}

std::string_view verdictWord(Verdict verdict) {
    return verdict == Verdict::Pass ? "PASS" : verdict == Verdict::Fail ? "FAIL" : "NO VERDICT";
}

std::string referenceLabel(const Comparison& comparison) {
    return comparison.reference                          ? comparison.reference->capture->label
           : comparison.kind == Comparison::Kind::Replay ? "replay"
                                                         : "bundled outputs";
}

std::string outcomeSentence(const Comparison& comparison) {
    if (comparison.verdict() == Verdict::NothingCompared) return comparison.shortfall();
    if (comparison.kind == Comparison::Kind::Replay) {
        const ReplayCoverage& coverage = comparison.replay;
        const auto wrong = std::ssize(comparison.suspects);
        return fmt::format(
            "{} of {} replayed; {}.", coverage.replayed, counted(coverage.total, "op"),
            wrong == 0 ? "all are within rounding" : fmt::format("{} {} wrong", wrong, wrong == 1 ? "is" : "are"));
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
    const auto runs = std::ssize(comparison.runs);
    const char* against = comparison.kind == Comparison::Kind::Bundled ? " the bundled ones" : "";
    if (failing.empty()) {
        const std::string subject = outputs == 1   ? "The output matches"
                                    : outputs == 2 ? "Both outputs match"
                                                   : fmt::format("All {} outputs match", outputs);
        return fmt::format("{}{}{}{}.", subject, outputs == 1 && *against ? " the bundled one" : against,
                           exact ? " exactly" : "", runs > 1 ? fmt::format(" in {} runs", runs) : "");
    }
    return fmt::format("{} of {} differ{}{}{}{}.", failing.size(),
                       counted(static_cast<std::int64_t>(outputs), "output"), failing.size() == 1 ? "s" : "",
                       *against ? " from" : "", against,
                       runs > 1 ? fmt::format(" in {} of {} runs", failedRuns, runs) : "");
}

std::string blameSentence(const Comparison& comparison) {
    if (!comparison.suspects.empty()) {
        const Suspect& suspect = comparison.suspects[0];
        const std::string title = opTitle(comparison, suspect.op);
        const char* lead = suspect.inReference                       ? "The reference is wrong at"
                           : suspect.basis == Suspect::Basis::Growth ? "Error probably enters at"
                                                                     : "Error enters at";
        return fmt::format("{} {}{}.", lead, title,
                           suspect.cause.evidence.empty() ? "" : ": " + suspect.cause.evidence);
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
    const auto compared = std::count_if(comparison.ops.begin(), comparison.ops.end(),
                                        [](const OpPair& op) { return !std::isnan(op.relativeError()); });
    if (compared == 0 || std::ssize(comparison.unmatched[1]) * 2 > comparison.opCounts[1])
        return "Too few ops could be matched to say where the error enters.";
    return "No op stands out: the error builds up gradually.";
}

std::string headline(const Comparison& comparison) {
    const std::string blame = blameSentence(comparison);
    const auto recovered = [](const StudyHandle& study) { return study && study->capture->recovered; };
    const bool labelled = (recovered(comparison.reference) || recovered(comparison.target)) &&
                          comparison.verdict() != Verdict::NothingCompared;
    return outcomeSentence(comparison) + caveat(comparison) + (blame.empty() ? "" : " " + blame) +
           (labelled ? " Values are recovered from a damaged dump." : "");
}

std::string_view nameOf(Suspect::Basis basis) {
    return std::array{"stopped", "replay", "reference-program", "program", "growth"}[static_cast<std::size_t>(basis)];
}

std::string evidenceSentence(const Suspect& suspect) {
    const std::string size =
        std::isfinite(suspect.error) ? fmt::format(" by {}% of its norm", formatNumber(100 * suspect.error, 2)) : "";
    const std::string precision =
        suspect.precision.empty() ? "" : fmt::format(" Rounding was allowed for as {}.", suspect.precision);
    switch (suspect.basis) {
    case Suspect::Basis::Stopped: return "The run has no later events and no outputs.";
    case Suspect::Basis::Replay:
        return fmt::format("Replayed from its own inputs, {} output is off{}, more than rounding explains.{}",
                           suspect.inReference ? "the reference's" : "its", size, precision);
    case Suspect::Basis::ReferenceProgram:
        return fmt::format("The reference's ops, given this op's inputs, give a result that differs{}.{}", size,
                           precision);
    case Suspect::Basis::Program: return fmt::format("Its output differs from the reference's{}.", size);
    default:
        return fmt::format("A guess: it could not be replayed, and its output is off{}, far more than its inputs are.",
                           size);
    }
}

std::string formatTolerance(double tolerance) {
    const double digit = std::pow(10.0, std::floor(std::log10(tolerance)) - 1);
    return formatNumber(tolerance > 0 ? std::ceil(tolerance / digit) * digit : 0);
}

std::string formatSnr(const TensorDiff& diff) {
    if (!diff.compared()) return diff.status == TensorDiff::Status::NoData ? "no data" : "shape";
    if (diff.nonFiniteMismatches > 0) return std::isnan(diff.snrDb) ? "NaN" : "Inf";
    return diff.maxAbs == 0 ? "exact" : fmt::format("{:.1f} dB", diff.snrDb);
}

std::string diffSentence(const TensorPair& pair) {
    const TensorDiff& diff = pair.diff;
    if (diff.status == TensorDiff::Status::NoData)
        return fmt::format("no data for {}", pair.target.hasData()      ? "the reference"
                                             : pair.reference.hasData() ? "the target"
                                                                        : "either side");
    if (!diff.compared()) {
        return fmt::format("the shapes differ: {} ({}) against {} ({})", formatList(pair.reference.shape()),
                           counted(pair.reference.count(), "element"), formatList(pair.target.shape()),
                           counted(pair.target.count(), "element"));
    }
    if (diff.dtypeRefused)
        return fmt::format("the dtypes differ, {} against {}, which this preset refuses",
                           nameOf(pair.reference.dtype()), nameOf(pair.target.dtype()));
    if (diff.mismatches == 0)
        return fmt::format("all {} within {}", counted(diff.count, "element"), diff.tolerance.describe());
    return fmt::format("{} of {} ({}) outside {}", grouped(diff.mismatches), counted(diff.count, "element"),
                       formatPercent(static_cast<double>(diff.mismatches) / static_cast<double>(diff.count)),
                       diff.tolerance.describe());
}

std::string worstElementSentence(const TensorPair& pair) {
    const std::int64_t at = pair.diff.maxAbsAt;
    if (at < 0) return {};
    const std::string steps =
        pair.step > 0 ? fmt::format(" ({} steps)", formatNumber(pair.diff.maxAbs / pair.step)) : "";
    return fmt::format("{}{} at {}: reference {}, target {}", formatNumber(pair.diff.maxAbs), steps,
                       formatList(unravel(at, pair.target.shape())), pair.reference.textAt(at), pair.target.textAt(at));
}

std::string agreementSentence(const Agreement& agreement) {
    std::string text = agreement.positions == 1
                           ? fmt::format("top-1 {}", agreement.top1 == 1 ? "agrees" : "differs")
                           : fmt::format("top-1 agrees at {} of {} positions", formatPercent(agreement.top1),
                                         grouped(agreement.positions));
    if (agreement.top5) text += fmt::format(", top-5 overlap {}", formatPercent(*agreement.top5));
    if (agreement.firstDifference < 0) return text;
    return text + fmt::format("; {}{} became {}",
                              agreement.positions == 1
                                  ? "choice "
                                  : fmt::format("first at position {}, where choice ", agreement.firstDifference),
                              agreement.referenceChoice, agreement.targetChoice);
}

std::string formatChange(double change) {
    if (change >= 9) return fmt::format("×{}", formatNumber(change + 1));
    return change <= -0.99 ? "-" + formatPercent(-change) : fmt::format("{:+.0f}%", 100 * change);
}

std::string describe(const TimeChange& change) {
    if (std::isnan(change.change)) return "not timed";
    if (change.verdict == TimeChange::Verdict::TooFewRuns)
        return fmt::format("{}, from too few runs to be sure", formatChange(change.change));
    const std::string interval = fmt::format("({} to {})", formatChange(change.low), formatChange(change.high));
    return fmt::format("{} {}",
                       change.verdict == TimeChange::Verdict::NoMeasurableChange ? "no measurable change"
                                                                                 : formatChange(change.change),
                       interval);
}

std::string_view nameOf(TimeChange::Verdict verdict) {
    return std::array{"too-few-runs", "no-measurable-change", "faster", "slower"}[static_cast<std::size_t>(verdict)];
}

std::string_view nameOf(OpKind kind) {
    return std::array{"kernel", "delegate", "move", "jump", "free"}[static_cast<std::size_t>(kind)];
}

std::string describe(const CaseChoice& choice) {
    return choice.index ? fmt::format("case {} ({})", *choice.index, describe(choice.basis)) : "case not known";
}

std::string toleranceFlags(const TolerancePolicy& policy) {
    std::string flags = policy.preset == Preset::Backend && !policy.presetChosen
                            ? ""
                            : fmt::format(" --preset {}", nameOf(policy.preset));
    if (policy.rtol) flags += fmt::format(" --rtol {}", *policy.rtol);
    if (policy.atol) flags += fmt::format(" --atol {}", *policy.atol);
    if (policy.qtol) flags += fmt::format(" --qtol {}", *policy.qtol);
    return flags;
}

Findings findingsOf(const Comparison& comparison) {
    Findings findings = comparison.findings;
    for (const StudyHandle& study : {comparison.reference, comparison.target}) {
        if (study) findings.insert(findings.end(), study->capture->findings.begin(), study->capture->findings.end());
    }
    // Where a delegate call is or may be at fault, the next step is to look inside it.
    if (comparison.verdict() == Verdict::Fail || !comparison.suspects.empty()) {
        Findings partitions;
        const Capture& target = *comparison.target->capture;
        checkPartitions(target, partitions);
        for (const Finding& partition : partitions) {
            const auto isIt = [&](const Suspect& suspect) {
                return suspect.op.in(target).instruction == partition.instruction;
            };
            const bool unexplained = comparison.suspects.empty() && findings.size() < 8;
            if (unexplained || std::any_of(comparison.suspects.begin(), comparison.suspects.end(), isIt))
                findings.push_back(partition);
        }
    }
    return findings;
}

}  // namespace etscope
