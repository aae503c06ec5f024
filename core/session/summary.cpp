#include "core/session/summary.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/report/wording.h"
#include "core/rules/ruling_words.h"
#include "core/session/unrun.h"

namespace etscope {
namespace {

bool logsValues(const Capture* capture) {
    return !capture || std::ranges::any_of(capture->runs, &Run::hasValues);
}

std::string timingSentence(const Document& document) {
    const Capture& target = document.target();
    const auto ticks = [&](double time) { return formatTicks(time, target.timeUnit); };
    if (document.comparison.times.empty())
        return fmt::format("{}, of {} on average without warm-up.", counted(std::ssize(target.runs), "run"),
                           ticks(splitTime(target, steadyRuns(target, 0)).total));
    const TimeChange& change = document.comparison.times[0].whole;
    return fmt::format("A run went from {} to {}: {}.", ticks(change.reference), ticks(change.target),
                       describe(change));
}

/// What there is to say where nothing was compared.
void explainSilence(const Document& document, DocumentSummary& summary) {
    const Capture& target = document.target();
    const Comparison::Kind kind = document.comparison.kind;
    if ((!logsValues(&target) || !logsValues(document.rows.capture(Reference))) && !target.damage() &&
        !target.recovered && kind != Comparison::Kind::Replay) {
        summary.word = "TIMING";  // which is what such dumps are for
        summary.sentence = fmt::format("{} No outputs were logged{}, so values are not compared.",
                                       timingSentence(document), logsValues(&target) ? " by the reference" : "");
    } else if (kind == Comparison::Kind::Bundled && !target.bundle) {
        summary.sentence =
            "There are no expected outputs. Choose a reference above: another capture, another run, or Replay.";
    }
    if (kind == Comparison::Kind::Bundled && target.kind == Capture::Kind::Trace)
        summary.sentence = fmt::format("A profiler's trace of {}. The Artifacts panel has its totals.",
                                       formatTicks(static_cast<double>(target.runs[0].duration()), target.timeUnit));
}

/// Rules, and the allowance for quantisation, can change a verdict once the ops are examined.
DocumentSummary outlineSummary(const Document& document) {
    const Comparison& comparison = document.comparison;
    if (document.target().isPreview)
        return {Verdict::NothingCompared, "PARTLY READ",
                "Only the start of this trace's file has been read. Events are missing, so a gap need not be idle "
                "time, and the totals are too low."};
    const std::string rest = "The ops have not been examined yet.";
    if (comparison.verdict() == Verdict::NothingCompared || !document.setup.rules.empty() ||
        comparison.options.tolerance.preset == Preset::Quantised)
        return {Verdict::NothingCompared, "NO VERDICT YET", rest};
    return {comparison.verdict(), std::string(verdictWord(comparison)), outcomeSentence(comparison) + " " + rest};
}

}  // namespace

DocumentSummary summaryOf(const Document& document) {
    const Comparison& comparison = document.comparison;
    if (!document.ran()) return {Verdict::NothingCompared, "NOT RUN", unrunSentence(document)};
    if (document.isOutline()) return outlineSummary(document);
    const Verdict verdict = comparison.verdict();
    DocumentSummary summary{verdict, std::string(verdictWord(comparison)), headline(comparison)};
    // The window has a control in place of those flags.
    if (const std::size_t flags = summary.sentence.find("--preset quantised allows"); flags != std::string::npos)
        summary.sentence.replace(flags, summary.sentence.find('.', flags) - flags,
                                 "The tolerance preset \"quantised\" allows for it");
    // A pass on too little is not green.
    if (summary.word != verdictWord(verdict) && verdict == Verdict::Pass) summary.verdict = Verdict::NothingCompared;
    if (verdict == Verdict::NothingCompared) explainSilence(document, summary);
    if (const std::string sentence = document.ruling ? rulingSentence(*document.ruling, document.rules.rules) : "";
        !sentence.empty() && document.ruling->verdict != CellVerdict::Error) {
        summary = {colourOf(document.ruling->verdict), std::string(verdictWord(document.ruling->verdict)),
                   summary.sentence + " " + sentence};
    }
    const Finding* grave = document.fault() || document.findings.empty() ? document.fault() : document.findings.data();
    if (!grave || grave->severity != Severity::Error || !comparison.suspects.empty() ||
        contains(summary.sentence, grave->message))
        return summary;
    // With no verdict to give, what is wrong comes first.
    if (verdict == Verdict::NothingCompared) return {Verdict::Fail, "PROBLEM", grave->message + " " + summary.sentence};
    summary.sentence += " " + grave->message;
    return summary;
}

std::string sidesSentence(const Document& document, RunIds runs) {
    if (!document.ran())
        return (document.sides[Reference] ? "Reference: " + referenceLabel(document.comparison) + ". Target: " : "") +
               document.target().label + ", not run.";
    const auto run = [&](Side side) { return runs[side] ? fmt::format(", run {}", static_cast<int>(runs[side])) : ""; };
    return fmt::format("Reference: {}{}. Target: {}{}.", referenceLabel(document.comparison), run(Reference),
                       document.target().label, run(Target));
}

}  // namespace etscope
