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

/// Names the layer that accounts for most of a change in time; empty if none does.
std::string changedLayerSentence(const Document& document, const TimeChange& whole) {
    if (whole.verdict != TimeChange::Verdict::Slower && whole.verdict != TimeChange::Verdict::Faster) return {};
    const auto ticks = [&](double time) { return formatTicks(time, document.target().timeUnit); };
    for (const OpRow& row : document.rows) {
        if (!row.timeGroup || row.opsInside > 0 || row.timeGroup->time.verdict != whole.verdict) continue;
        const TimeChange& own = row.timeGroup->time;
        if (2 * std::abs(own.target - own.reference) <= std::abs(whole.target - whole.reference)) continue;
        return fmt::format("Most of that is in {}, which went from {} to {}.",
                           row.module.empty() ? row.label() : moduleTitle(row.module), ticks(own.reference),
                           ticks(own.target));
    }
    return {};
}

std::string timingSentence(const Document& document) {
    const Capture& target = document.target();
    const auto ticks = [&](double time) { return formatTicks(time, target.timeUnit); };
    if (document.diagnosis.times.empty())
        return fmt::format("{}, with a median of {} without warm-up.", counted(std::ssize(target.runs), "run"),
                           ticks(document.rows.times(Target).runTime(RunId(0))));
    const TimeChange& change = document.diagnosis.times[0].whole;
    return joinSentences(
        {fmt::format("A run went from {} to {}: {}.", ticks(change.reference), ticks(change.target), describe(change)),
         document.diagnosis.times.size() == 1 ? changedLayerSentence(document, change) : ""});
}

/// With neither a second capture nor an expected output.
bool standsAlone(const Diagnosis& diagnosis) {
    return diagnosis.kind == Comparison::Kind::Bundled && !diagnosis.comparedAnOutput();
}

/// What there is to say where nothing was compared.
void explainSilence(const Document& document, DocumentSummary& summary) {
    const Capture& target = document.target();
    const Comparison::Kind kind = document.diagnosis.kind;
    if ((!logsValues(&target) || !logsValues(document.rows.capture(Reference))) && !target.damage() &&
        !target.recovered && kind != Comparison::Kind::Replay) {
        summary.word = "TIMING";  // which is what such dumps are for
        summary.isTiming = true;
        summary.sentence = fmt::format("{} No outputs were logged{}, so values are not compared.",
                                       timingSentence(document), logsValues(&target) ? " by the reference" : "");
    } else if (kind == Comparison::Kind::Bundled && !target.bundle && !target.damage() && !target.files.dump.empty()) {
        summary.sentence += " There are no expected outputs. Choose a reference: another capture or another run.";
    }
    if (kind == Comparison::Kind::Bundled && target.kind == Capture::Kind::Trace)
        summary.sentence = fmt::format("A profiler's trace of {}.",
                                       formatTicks(static_cast<double>(target.runs[0].duration()), target.timeUnit));
}

DocumentSummary commandWording(const Document& document) {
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
        summary.isTiming = false;
        summary.sentence += " " + sentence;
    }
    return summary;
}

}  // namespace

DocumentSummary summaryOf(const Document& document) {
    DocumentSummary summary = commandWording(document);
    const std::string plain = headline(document.diagnosis);
    Answer answer = answerOf(summary.sentence);
    if (summary.sentence.starts_with(plain) && !plain.empty()) {
        answer = answerOf(document.diagnosis);
        answer.cause = joinSentences({answer.cause, std::string(trimmed(summary.sentence.substr(plain.size())))});
    }
    if (document.diagnosis.kind == Comparison::Kind::Bundled && document.target().kind == Capture::Kind::Trace)
        answer.cause = joinSentences({answer.cause, document.target().isPreview ? "" : "Artifacts has its totals."});
    // Pictures of the window are pasted into public reports.
    const FolderFilter withoutFolders = folderFilterOf(document.diagnosis);
    summary.sentence = withoutFolders(summary.sentence);
    summary.answer = {adviceOf(withoutFolders(answer.headline)).text, adviceOf(withoutFolders(answer.cause)).text};
    summary.controls = adviceOf(summary.sentence).controls;
    const Capture& target = document.target();
    if (!document.ran() && !document.sides[Reference] && target.program && summary.controls.empty())
        summary.controls = {document.diagnosis.evidence->dryRun.looked() ? Control::DeviceOutputs : Control::Inputs};
    const std::vector<Suspect>& suspects = document.diagnosis.suspects;
    const bool opIsOpen = !suspects.empty() && suspects[0].stage == Stage::Kernel && !soleOpOf(target, suspects[0]);
    if (opIsOpen && target.program && std::ranges::count(summary.controls, Control::FindOp) == 0)
        summary.controls.push_back(Control::FindOp);
    return summary;
}

bool lacksReference(const Document& document) {
    return standsAlone(document.diagnosis) && (!document.ran() || document.diagnosis.coverage().replayed == 0);
}

std::string referenceTitle(const Document& document) {
    const Diagnosis& diagnosis = document.diagnosis;
    if (!standsAlone(diagnosis)) return referenceLabel(diagnosis);
    if (lacksReference(document)) return "no reference";
    return diagnosis.evidence->kernels.fromOutputs ? "simulation" : "replay";
}

std::string sidesSentence(const Document& document, RunIds runs) {
    if (!document.ran())
        return (document.sides[Reference] ? "Reference: " + referenceLabel(document.diagnosis) + ". Target: " : "") +
               document.target().label + ", not run.";
    const auto run = [&](Side side) { return runs[side] ? fmt::format(", run {}", static_cast<int>(runs[side])) : ""; };
    return fmt::format("Reference: {}{}. Target: {}{}.", referenceTitle(document), run(Reference),
                       document.target().label, run(Target));
}

}  // namespace etscope
