#include "core/session/summary.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/report/bug_report.h"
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
    if (document.diagnosis.times.empty())
        return fmt::format("{}, of {} on average without warm-up.", counted(std::ssize(target.runs), "run"),
                           ticks(usualSplit(target, target.runs[0]).total));
    const TimeChange& change = document.diagnosis.times[0].whole;
    return fmt::format("A run went from {} to {}: {}.", ticks(change.reference), ticks(change.target),
                       describe(change));
}

/// What there is to say where nothing was compared.
void explainSilence(const Document& document, DocumentSummary& summary) {
    const Capture& target = document.target();
    const Comparison::Kind kind = document.diagnosis.kind;
    if ((!logsValues(&target) || !logsValues(document.rows.capture(Reference))) && !target.damage() &&
        !target.recovered && kind != Comparison::Kind::Replay) {
        summary.word = "TIMING";  // which is what such dumps are for
        summary.sentence = fmt::format("{} No outputs were logged{}, so values are not compared.",
                                       timingSentence(document), logsValues(&target) ? " by the reference" : "");
    } else if (kind == Comparison::Kind::Bundled && !target.bundle && !target.damage() && !target.files.dump.empty()) {
        summary.sentence += " There are no expected outputs. Choose a reference above: another capture or another run.";
    }
    if (kind == Comparison::Kind::Bundled && target.kind == Capture::Kind::Trace)
        summary.sentence = fmt::format("A profiler's trace of {}. The Artifacts panel has its totals.",
                                       formatTicks(static_cast<double>(target.runs[0].duration()), target.timeUnit));
}

}  // namespace

DocumentSummary summaryOf(const Document& document) {
    const Diagnosis& diagnosis = document.diagnosis;
    const Verdict verdict = diagnosis.verdict();
    if (!document.ran() && (verdict != Verdict::Fail || diagnosis.reference))
        return {Verdict::NothingCompared, "NOT RUN", unrunSentence(document)};
    if (document.target().isPreview)
        return {Verdict::NothingCompared, "PARTLY READ",
                "Only the start of this trace's file has been read. Events are missing, so a gap need not be idle "
                "time, and the totals are too low."};
    DocumentSummary summary{verdict, std::string(verdictWord(diagnosis)), headline(diagnosis),
                            diagnosis.checkedAStage() ? diagnosis.stages : std::vector<StageCheck>()};
    if (verdict == Verdict::NothingCompared && !document.isOutline()) explainSilence(document, summary);
    if (const std::string sentence = document.ruling ? rulingSentence(*document.ruling, document.rules.rules) : "";
        !sentence.empty() && document.ruling->verdict != CellVerdict::Error) {
        summary.verdict = colourOf(document.ruling->verdict);
        summary.word = verdictWord(document.ruling->verdict);
        summary.sentence += " " + sentence;
    }
    // Pictures of the window are pasted into public reports.
    summary.sentence = folderFilterOf(diagnosis)(summary.sentence);
    return summary;
}

std::string sidesSentence(const Document& document, RunIds runs) {
    if (!document.ran())
        return (document.sides[Reference] ? "Reference: " + referenceLabel(document.diagnosis) + ". Target: " : "") +
               document.target().label + ", not run.";
    const auto run = [&](Side side) { return runs[side] ? fmt::format(", run {}", static_cast<int>(runs[side])) : ""; };
    return fmt::format("Reference: {}{}. Target: {}{}.", referenceLabel(document.diagnosis), run(Reference),
                       document.target().label, run(Target));
}

}  // namespace etscope
