#include "app/gui/panels/chart_panels.h"

#include <QEvent>

#include "core/base/text.h"
#include "core/report/wording.h"
#include "core/session/summary.h"
#include "widgets/plots/charts.h"
#include "widgets/theme.h"

namespace etscope {

ErrorsPanel::ErrorsPanel(Session& session) : session_(session) {
    setAccessibleName(tr("Error by op"));
    connect(&session, &Session::documentChanged, this, [this] { setData(errorByOp(session_.document())); });
    connect(&session, &Session::rowChanged, this, [this] {
        const int row = session_.row();
        setMarker(row >= 0 && session_.document()->rows[row].kind == OpRow::Kind::Op ? std::optional<double>(row)
                                                                                     : std::nullopt);
    });
    connect(this, &Plot::picked, this, &ErrorsPanel::selectNear);
}

bool ErrorsPanel::applies(const Document& document) const {
    return std::ranges::count_if(document.rows, [](const OpRow& row) {
               return row.kind == OpRow::Kind::Op && !std::isnan(row.decibels());
           }) > 1;
}

Picture ErrorsPanel::picture() {
    return pictureFrom(
        this, {1100, 380},
        {tr("Error by op"), contextLine(session_) + tr(" Each op in its worst pair of runs; lower is worse."),
         verdictLine(*session_.document())});
}

void ErrorsPanel::selectNear(double x) {
    // The nearest op that has a point, other than the selected one when stepping by key.
    QList<double> rows;
    for (const PlotSeries& series : data().series) rows << series.x;
    const int now = session_.row();
    const bool stepping = std::abs(x - now) == 1;
    session_.select(static_cast<int>(std::ranges::min(rows, {}, [&](double row) {
        return stepping && row == now ? 1e9 : std::abs(row - x) + (stepping && (row - now) * (x - now) < 0 ? 2e9 : 0);
    })));
}

void ErrorsPanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange && session_.document()) setData(errorByOp(session_.document()));
    Plot::changeEvent(event);
}

MemoryPanel::MemoryPanel(Session& session) : session_(session) {
    setAccessibleName(tr("Planned memory by op"));
    connect(&session, &Session::selectionChanged, this, &MemoryPanel::showSelection);
    connect(this, &Plot::picked, this, [this](double x) {
        if (!session_.selection()) return;
        const Selection& selection = *session_.selection();
        const auto steps = static_cast<int>(selection.liveBytes[Target].size());
        if (steps == 0 || selection.document != session_.document()) return;
        const int row =
            selection.document->rows.find(Target, {selection.runs[Target], std::clamp(qRound(x), 0, steps - 1)});
        if (row >= 0) session_.select(row);
    });
}

bool MemoryPanel::applies(const Document& document) const {
    // One delegate call plans its own memory, out of sight.
    const Capture& target = document.target();
    return target.planOf(target.runs[0]) && target.runs[0].steps.size() > 1;
}

Picture MemoryPanel::picture() {
    return pictureFrom(
        this, {1100, 380},
        {tr("Planned memory by op"), contextLine(session_, session_.document()->runsOf(session_.row()))});
}

void MemoryPanel::showSelection() {
    const SelectionHandle& selection = session_.selection();
    setData(selection ? memoryByOp(*selection) : PlotData());
    const OpRef op = selection ? selection->op().ops[Target] : OpRef();
    setMarker(op.exists() ? std::optional<double>(op.step) : std::nullopt);
}

void MemoryPanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) showSelection();
    Plot::changeEvent(event);
}

TimeSummaryPanel::TimeSummaryPanel(Session& session) : TextPanel(session, tr("Time")) {
    connect(&session, &Session::selectionChanged, this, &TextPanel::refresh);
}

QString TimeSummaryPanel::compose() const {
    if (!session_.selection()) return {};
    const Selection& selection = *session_.selection();
    const Document& open = *selection.document;
    const TimeUnit unit = open.target().timeUnit;
    Sheet sheet;
    if (!selection.durations[selection.op().side()].empty()) sheet.heading(escaped(selection.op().label()));
    for (const Side side : bothSides) {
        const Distribution time = distributionOf(selection.durations[side]);
        if (time.count == 0) continue;
        const TimeGroup* group = selection.op().timeGroup;
        const std::size_t ops = !group ? 1 : side == Reference ? group->reference.size() : group->target.size();
        sheet.field(side == Reference ? "Reference" : "Target",
                    fmt::format("{}{}; p10 {}, p90 {} in {}", formatTicks(time.p50, unit),
                                ops > 1 ? fmt::format(" for {} ops", ops) : "", formatTicks(time.p10, unit),
                                formatTicks(time.p90, unit), counted(time.count, "run")));
    }
    if (selection.op().timeGroup) sheet.field("Change", describe(selection.op().timeGroup->time));
    for (const Side side : bothSides) {
        const TimeSplit& split = selection.splits[side];
        if (split.total <= 0) continue;
        const Capture& capture = *open.rows.capture(side);
        sheet.heading(coloured(escaped(capture.label), theme().ofSide(side)) +
                      escaped(fmt::format(": {} a run", formatTicks(split.total, capture.timeUnit))));
        for (std::size_t i = 0; i < split.parts.size(); ++i) {
            if (split.parts[i] > 0)
                sheet.field(escaped(TimeSplit::names[i]),
                            escaped(fmt::format("{} ({})", formatTicks(split.parts[i], capture.timeUnit),
                                                formatPercent(split.parts[i] / split.total))));
        }
    }
    for (const TimeComparison& time : open.diagnosis.times) {
        if (time.method == open.target().runs[selection.runs[Target]].method)
            sheet.heading(tr("Whole run: ") + escaped(describe(time.whole)));
    }
    if (!open.target().runs[selection.runs[Target]].tensors.empty())
        sheet.paragraph(coloured(tr("Runs that log tensors are slower than real ones."), theme().warning));
    return sheet.finish();
}

TimePanel::TimePanel(Session& session) : QSplitter(Qt::Vertical), session_(session), durations_(new Plot) {
    durations_->setAccessibleName(tr("Durations of the selected op"));
    addWidget(durations_);
    addWidget(new TimeSummaryPanel(session));
    setSizes({300, 600});
    connect(&session, &Session::selectionChanged, this, &TimePanel::showSelection);
}

Picture TimePanel::picture() {
    return pictureFrom(durations_, {900, 380},
                       {tr("Durations of %1").arg(opLine(session_)), toQt(sidesSentence(*session_.document()))});
}

void TimePanel::showSelection() {
    durations_->setData(session_.selection() ? durationHistogram(*session_.selection()) : PlotData());
}

void TimePanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) showSelection();
    QSplitter::changeEvent(event);
}

}  // namespace etscope
