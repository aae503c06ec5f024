#include "core/report/wording.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/health/health.h"
#include "core/ops/call.h"

namespace etscope {

Source suspectSource(const Comparison& comparison, const Suspect& suspect) {
    const Capture& target = *comparison.target->capture;
    std::vector<const Source*> sources;
    sources.reserve(suspect.candidates.size());
    for (const OpRef op : suspect.candidates) sources.push_back(sourceOf(target, op));
    const bool opaque = !suspect.op.inner && suspect.candidates.empty();
    for (const InnerId inner : opaque ? opsInside(target, suspect.op.id(target)) : std::vector<InnerId>()) {
        const OpRef op{suspect.op.run, suspect.op.step, inner};
        if (!ruleOf(nameOf(target, op)).is(Trait::KeepsValues)) sources.push_back(sourceOf(target, op));
    }
    // The quantiser of an input belongs to no line of the model.
    if (suspect.basis == Suspect::Basis::Simulation && ruleOf(nameOf(target, suspect.op)).is(Trait::Quantises))
        return {true};
    const Source* own = bestSourceOf(comparison, suspect.op);
    std::erase(sources, nullptr);
    if (sources.empty() && suspect.isSpread()) return {};
    if (sources.empty() || suspect.op.inner) return own ? *own : Source();
    Source shared = commonSource(sources);
    const auto isElsewhere = [&](const Source* source) {
        return !source->userFrame() || !shared.userFrame() ||
               source->userFrame()->location() != shared.userFrame()->location();
    };
    if (std::ranges::any_of(sources, isElsewhere)) shared.stack.clear();
    return shared;
}

std::string parameterName(const Node& node, std::size_t position) {
    if (!node.arguments[position].name.empty()) return node.arguments[position].name;
    const auto names = split(node.rule->parameters, ' ');
    return position < names.size() ? std::string(names[position]) : fmt::format("argument {}", position);
}

std::string opTitle(const Comparison& comparison, OpRef op) {
    return withPlace(opLabel(*comparison.target->capture, op), bestSourceOf(comparison, op));
}

std::string groupLabel(const Capture& capture, const std::vector<OpRef>& ops) {
    const auto weight = [&](OpRef op) {
        const int event = op.in(capture).event;
        return event < 0 ? 0 : capture.runs[op.run].events[event].duration();
    };
    const OpRef main =
        *std::max_element(ops.begin(), ops.end(), [&](OpRef a, OpRef b) { return weight(a) < weight(b); });
    return opLabel(capture, main) + (ops.size() > 1 ? " and " + counted(std::ssize(ops) - 1, "more op") : "");
}

std::string outputName(const Capture& capture, int run, int slot) {
    return capture.kind == Capture::Kind::Tensors ? capture.nameOf(capture.runs[run].steps[slot])
                                                  : fmt::format("output {}", slot);
}

std::string formatTolerance(double tolerance) {
    const double digit = std::pow(10.0, std::floor(std::log10(tolerance)) - 1);
    return formatNumber(tolerance > 0 ? std::ceil(tolerance / digit) * digit : 0);
}

std::string formatSnr(const TensorDiff& diff) {
    if (!diff.compared()) return diff.status == TensorDiff::Status::NoData ? "no data" : "shape";
    if (diff.nonFiniteMismatches > 0) return std::isnan(diff.snrDb) ? "NaN" : "Inf";
    return diff.maxAbs == 0 ? "exact" : formatDecibels(diff.snrDb);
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
    if (diff.isTooNoisy())
        return fmt::format("its SNR is {}, and at least {:.1f} dB is asked for", formatSnr(diff),
                           *diff.tolerance.minSnr);
    if (diff.diverges())
        return fmt::format("KL is {}, and at most {} is allowed", formatNumber(diff.kl), *diff.tolerance.maxKl);
    if (diff.flipsTooOften())
        return fmt::format("top-1 agrees at {} of all positions, and at least {} is asked for",
                           formatPercent(diff.top1), formatPercent(*diff.tolerance.minTop1));
    if (diff.tolerance.snrAlone && diff.passes())
        return diff.tolerance.minSnr  ? fmt::format("its SNR is above the limit of {:.1f} dB", *diff.tolerance.minSnr)
               : diff.tolerance.maxKl ? fmt::format("KL is at most {}", *diff.tolerance.maxKl)
                                      : "top-1 agrees often enough";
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
    text += fmt::format(", KL {}", formatNumber(agreement.kl, 2));
    if (agreement.firstDifference < 0) return text;
    return text + fmt::format("; {}{} became {}",
                              agreement.positions == 1
                                  ? "choice "
                                  : fmt::format("first at position {}, where choice ", agreement.firstDifference),
                              agreement.referenceChoice, agreement.targetChoice);
}

std::string formatChange(double change) {
    // From twice or half on, a percentage is hard to picture.
    const double factor = change + 1;
    const auto written = [](double times) { return formatNumber(times, times < 10 ? 2 : 3); };
    if (factor >= 2) return "×" + written(factor);
    if (factor > 0 && factor <= 0.5) return "÷" + written(1 / factor);
    return fmt::format("{:+.0f}%", 100 * change);
}

std::string formatInterval(const TimeChange& change) {
    return std::isnan(change.low) ? "" : fmt::format("{} to {}", formatChange(change.low), formatChange(change.high));
}

std::string describe(const TimeChange& change) {
    if (std::isnan(change.change)) return "not timed";
    if (change.verdict == TimeChange::Verdict::TooFewRuns)
        return fmt::format("{} (too few runs to rule out noise)", formatChange(change.change));
    const bool isNoise = change.verdict == TimeChange::Verdict::NoMeasurableChange;
    return fmt::format("{} ({})", isNoise ? "no measurable change" : formatChange(change.change),
                       formatInterval(change));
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
    std::string flags = policy.preset ? fmt::format(" --preset {}", nameOf(*policy.preset)) : "";
    if (policy.rtol) flags += fmt::format(" --rtol {}", *policy.rtol);
    if (policy.atol) flags += fmt::format(" --atol {}", *policy.atol);
    if (policy.minSnr) flags += fmt::format(" --min-snr {}", *policy.minSnr);
    if (policy.qtol) flags += fmt::format(" --qtol {}", *policy.qtol);
    if (policy.maxKl) flags += fmt::format(" --max-kl {}", *policy.maxKl);
    if (policy.minTop1) flags += fmt::format(" --min-top1 {}", *policy.minTop1);
    return flags;
}

namespace {

std::string cureClause(const Cure& cure) {
    using Action = Cure::Action;
    switch (cure.action) {
    case Action::None: break;
    case Action::MakeInputContiguous: return "Give this op contiguous tensors, as with .contiguous() before it";
    case Action::MakeWeightContiguous: return "Make that weight contiguous before the export";
    case Action::WidenDtype:
        if (cure.bits > 0) return fmt::format("Keep this op in float{}, with those that read its result", cure.bits);
        return "Run this op in a wider dtype, or bring its input nearer to zero first";
    case Action::KeepMethodLoaded:
        return "Keep the method loaded for the whole chat: loading it again clears its cache";
    case Action::PlanWithoutReuse:
        return "Its kernel is right. Export with a memory plan that reuses nothing, as the algorithm `naive` does";
    case Action::SetRange:
        return fmt::format("Calibrate it again, or set its range to {} to {}", formatNumber(cure.range[0]),
                           formatNumber(cure.range[1]));
    case Action::Recalibrate: return "Calibrate again, on inputs that are prepared as these are";
    case Action::RefitWeights: return "Quantise its weights again, with scales that fit them";
    case Action::QuantisePerChannel: return "Quantise its weights per channel";
    case Action::SetBits: return fmt::format("Give it {} bits", cure.bits);
    case Action::LeaveInFloat: return "Leave this layer in float";
    case Action::ShrinkMask: return fmt::format("Mask with {} instead", formatNumber(cure.value));
    case Action::SeparateParts: return "Keep the parts separate, as outputs of their own";
    case Action::AvoidTable: return "Avoid such inputs, as with a larger epsilon, or run it on the CPU";
    case Action::RaiseWeightScale: return "Give its weights' observer a larger eps, or quantise them per tensor";
    case Action::RewriteOp: return "Write it with other ops, or give its arguments one dtype first";
    }
    return {};
}

}  // namespace

std::string cureSentence(const Cause& cause) {
    const Cure& cure = cause.cure;
    if (!cure) return {};
    std::string text = cureClause(cure);
    // A gain of fewer decibels is chance, or is hidden by other faults.
    constexpr double leastGain = 1;
    const auto gains = [](double gain) {
        return std::isinf(gain) ? "leaves no loss" : "gains " + formatDecibels(gain);
    };
    if (cure.gain >= leastGain) text += fmt::format(": that {} in simulation", gains(cure.gain));
    if (cure.others > 0)
        text += fmt::format(". With the {} it {}{}", counted(cure.others, "other cure"), gains(cure.gainWithOthers),
                            cure.gain >= leastGain ? "" : " in simulation");
    std::vector<std::string> others;
    others.reserve(cause.otherCures.size());
    for (const Cure& other : cause.otherCures) others.push_back(lowerCase(cureClause(other)));
    return others.empty() ? text + "." : fmt::format("{}. Otherwise {}.", text, join(others, ", or "));
}

Findings findingsOf(const Diagnosis& diagnosis) {
    // With this many findings already, the partitions would only bury them.
    constexpr std::size_t crowded = 8;
    const auto isOfFiles = [&](const Finding& finding) {
        const StudyHandle& study = finding.side == Reference ? diagnosis.reference : diagnosis.target;
        return std::ranges::count(study->capture->findings, finding.message, &Finding::message) > 0;
    };
    Findings findings;
    std::ranges::copy_if(diagnosis.allFindings, std::back_inserter(findings), [&](const Finding& finding) {
        return finding.severity != Severity::Note || isOfFiles(finding) || finding.code == FindingCode::RuntimeClear ||
               std::ranges::count(diagnosis.evidence->health, finding.message, &Finding::message) == 0;
    });
    // Where a delegate call is or may be at fault, the next step is to look inside it.
    if (!diagnosis.outputsFail() && diagnosis.suspects.empty()) return findings;
    const Capture& target = *diagnosis.target->capture;
    Findings partitions;
    checkPartitions(target, partitions);
    for (const Finding& partition : partitions) {
        const auto isIt = [&](const Suspect& suspect) {
            return suspect.op.in(target).instruction == partition.instruction && !suspect.op.inner;
        };
        const bool unexplained = diagnosis.suspects.empty() && findings.size() < crowded;
        if (unexplained || std::ranges::any_of(diagnosis.suspects, isIt)) findings.push_back(partition);
    }
    return findings;
}

}  // namespace etscope
