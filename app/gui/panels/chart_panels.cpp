#include "app/gui/panels/chart_panels.h"

#include <QClipboard>
#include <QEvent>
#include <QGuiApplication>
#include <QMenu>

#include "core/base/text.h"
#include "core/report/text_report.h"
#include "core/report/wording.h"
#include "core/session/summary.h"
#include "widgets/plots/charts.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

std::string spreadOfTimes(const Distribution& time, TimeUnit unit, std::string_view noun) {
    if (time.count == 1) return fmt::format("{} in 1 {}", formatTicks(time.p50, unit), noun);
    return fmt::format("{}; p10 {}, p90 {} in {}", formatTicks(time.p50, unit), formatTicks(time.p10, unit),
                       formatTicks(time.p90, unit), counted(time.count, noun));
}

/// The op's own time, and then the change that it shows or is a part of.
void addTimesOfOp(Sheet& sheet, const Selection& selection) {
    const OpRows& rows = selection.document->rows;
    const OpRow& row = selection.op();
    if (row.kind != OpRow::Kind::Op) return;
    const Capture& capture = *rows.capture(row.side());
    const Distribution own = rows.times(row.side()).of(row.ops[row.side()].id(capture));
    const RowChange* change = row.sharedTime;
    const bool isItsOwn = row.timeGroup && change->ops[Target].size() == 1 && change->time.target == own.p50;
    sheet.heading(escaped(row.label()));
    if (row.calls > 0) sheet.field("Total", formatTicks(row.time[row.side()], capture.timeUnit));
    if (own.count > 0 && !isItsOwn)
        sheet.field("Median", spreadOfTimes(own, capture.timeUnit, row.calls > 0 ? "call" : "run"));
    if (own.count == 0 && row.partition >= 0) sheet.field(QObject::tr("Timed with"), rowLink(rows, row.partition));
    if (!std::isnan(row.cycles))
        sheet.field(rows.times(Target).cyclesAreEstimates() ? "Estimate" : "Count",
                    formatTicks(row.cycles, TimeUnit::Cycles));
    if (!change) return;
    if (const auto others = std::ssize(change->ops[Target]) - 1; others > 0)
        sheet.heading(escaped(fmt::format("Together with {}", counted(others, "more op"))));
    const TimeUnit unit = rows.capture(Target)->timeUnit;
    for (const Side side : bothSides) {
        const double middle = side == Reference ? change->time.reference : change->time.target;
        if (std::isnan(middle)) continue;
        const std::string time = row.timeGroup && !selection.durations[side].empty()
                                     ? spreadOfTimes(distributionOf(selection.durations[side]), unit, "run")
                                     : formatTicks(middle, unit);
        const auto count = std::ssize(change->ops[side]);
        sheet.field(side == Reference ? "Reference" : "Target",
                    count > 1 ? fmt::format("{} ops: {}", count, time) : time);
    }
    sheet.field("Change", describe(change->time));
}

void addTimesOfRun(Sheet& sheet, const Selection& selection) {
    const Document& open = *selection.document;
    sheet.heading(QObject::tr("A whole run"));
    for (const Side side : bothSides) {
        const TimeSplit& split = selection.splits[side];
        if (split.total <= 0) continue;
        const Capture& capture = *open.rows.capture(side);
        const double middle = open.rows.times(side).runTime(selection.runs[side]);
        if (std::isnan(middle)) continue;
        sheet.field(
            coloured(side == Reference ? QObject::tr("Reference") : QObject::tr("Target"), theme().ofSide(side)),
            escaped(fmt::format("{}: {}", formatTicks(middle, capture.timeUnit), splitText(split))));
    }
    for (const TimeComparison& time : open.diagnosis.times) {
        if (time.method == open.target().runs[selection.runs[Target]].method)
            sheet.field("Change", describe(time.whole));
    }
}

}  // namespace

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
        this, {viewPictureWidth, 380},
        {tr("Error by op"), contextLine(session_) + tr(" Each op in its worst pair of runs; lower is worse."),
         verdictLine(*session_.document())});
}

void ErrorsPanel::fillMenu(QMenu& menu, QPoint /*place*/) {
    const OpRows& rows = session_.document()->rows;
    int worst = -1;
    for (int row = 0; row < rows.size(); ++row) {
        if (rows[row].kind == OpRow::Kind::Op && (worst < 0 || hasLargerError(rows[row], rows[worst]))) worst = row;
    }
    menu.addAction(tr("Select the op with the lowest SNR"), this, [this, worst] { session_.select(worst); });
    addCopyCommand(menu);
}

void ErrorsPanel::selectNear(double x) {
    // The nearest op that has a point, other than the selected one when stepping by key.
    QList<double> rows;
    for (const PlotSeries& series : data().series) rows << series.x;
    const int now = session_.row();
    const bool stepping = std::abs(x - now) == 1;
    session_.select(static_cast<int>(std::ranges::min(rows, {}, [&](double row) {
        // With no op ahead, a step stays where it is and does not go back.
        constexpr double costOfStaying = 1e9;
        constexpr double costOfGoingBack = 2e9;
        if (stepping && row == now) return costOfStaying;
        const bool goesBack = stepping && (row - now) * (x - now) < 0;
        return std::abs(row - x) + (goesBack ? costOfGoingBack : 0);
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
        this, {viewPictureWidth, 380},
        {tr("Planned memory by op"), contextLine(session_, session_.document()->runsOf(session_.row()))});
}

void MemoryPanel::fillMenu(QMenu& menu, QPoint /*place*/) {
    if (const SelectionHandle& selection = session_.selection(); selection && !selection->liveBytes[Target].empty()) {
        const std::vector<std::uint64_t>& bytes = selection->liveBytes[Target];
        const auto peak = static_cast<double>(std::ranges::max_element(bytes) - bytes.begin());
        menu.addAction(tr("Select the op at the peak"), this, [this, peak] { Q_EMIT picked(peak); });
    }
    addCopyCommand(menu);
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
    setContextMenuPolicy(Qt::NoContextMenu);
    connect(&session, &Session::selectionChanged, this, &TextPanel::refresh);
}

QString TimeSummaryPanel::compose() const {
    if (!session_.selection()) return {};
    const Selection& selection = *session_.selection();
    const Capture& target = selection.document->target();
    Sheet sheet;
    addTimesOfOp(sheet, selection);
    addTimesOfRun(sheet, selection);
    if (target.timesIncludeLogging(target.runs[selection.runs[Target]]))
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

void TimePanel::fillMenu(QMenu& menu, QPoint /*place*/) {
    menu.addAction(tr("Copy the figures"), this,
                   [this] { QGuiApplication::clipboard()->setText(findChild<QTextBrowser*>()->toPlainText()); });
    durations_->addCopyCommand(menu);
}

void TimePanel::showSelection() {
    durations_->setData(session_.selection() ? durationHistogram(*session_.selection()) : PlotData());
}

void TimePanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange) showSelection();
    QSplitter::changeEvent(event);
}

}  // namespace etscope
