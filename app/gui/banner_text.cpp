#include "app/gui/banner_text.h"

#include <fmt/core.h>

#include <QObject>

#include "core/base/text.h"
#include "core/gate/gate_report.h"
#include "core/report/wording.h"
#include "widgets/banner.h"
#include "widgets/theme.h"

namespace etscope {

BannerText bannerOf(const Document& document) {
    const Comparison& comparison = document.comparison;
    const Verdict verdict = comparison.verdict();
    BannerText banner{verdict, toQt(verdictWord(verdict)), toQt(headline(comparison))};
    const Capture& target = document.target();
    const auto logs = [](const Capture* capture) {
        return !capture ||
               std::any_of(capture->runs.begin(), capture->runs.end(), [](const Run& run) { return run.hasValues(); });
    };
    if (verdict == Verdict::NothingCompared && (!logs(&target) || !logs(document.rows.capture(0))) &&
        !target.damage() && !target.recovered && comparison.kind != Comparison::Kind::Replay) {
        // Timing is what such dumps are for.
        banner.word = QObject::tr("TIMING");
        const TimeChange* change = comparison.times.empty() ? nullptr : &comparison.times[0].whole;
        const TimeSplit split = change ? TimeSplit() : splitTime(target, steadyRuns(target, 0));
        banner.sentence =
            toQt(change ? fmt::format("A run went from {} to {}: {}.", formatTicks(change->reference, target.timeUnit),
                                      formatTicks(change->target, target.timeUnit), describe(*change))
                        : fmt::format("{}, of {} on average without warm-up.", counted(std::ssize(target.runs), "run"),
                                      formatTicks(split.total, target.timeUnit)));
        banner.sentence += QObject::tr(" No outputs were logged%1, so values are not compared.")
                               .arg(logs(&target) ? QObject::tr(" by the reference") : QString());
    } else if (verdict == Verdict::NothingCompared && comparison.kind == Comparison::Kind::Bundled && !target.bundle) {
        banner.sentence = QObject::tr(
            "There are no expected outputs. Choose a reference above: another capture, another run, or Replay.");
    }
    if (verdict == Verdict::NothingCompared && comparison.kind == Comparison::Kind::Bundled &&
        target.kind == Capture::Kind::Trace)
        banner.sentence =
            toQt(fmt::format("A GPU trace of {}. The Artifacts panel has its kernels.",
                             formatTicks(static_cast<double>(target.runs[0].duration()), target.timeUnit)));
    if (const std::string sentence = document.ruling ? rulingSentence(*document.ruling, document.rules.rules) : "";
        !sentence.empty() && document.ruling->verdict != CellVerdict::Error) {
        banner = {colourOf(document.ruling->verdict), toQt(verdictWord(document.ruling->verdict)),
                  banner.sentence + " " + toQt(sentence)};
    }
    const Finding* grave =
        document.fault() || document.findings.empty() ? document.fault() : &document.findings[0].finding;
    if (grave && grave->severity == Severity::Error && comparison.suspects.empty() &&
        !banner.sentence.contains(toQt(grave->message))) {
        // With no verdict to give, what is wrong comes first.
        banner.sentence = verdict == Verdict::NothingCompared ? toQt(grave->message) + " " + banner.sentence
                                                              : banner.sentence + " " + toQt(grave->message);
        if (verdict == Verdict::NothingCompared) banner = {Verdict::Fail, QObject::tr("PROBLEM"), banner.sentence};
    }
    return banner;
}

}  // namespace etscope
