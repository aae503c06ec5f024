#include "app/gui/pages/history_page.h"

#include <QApplication>
#include <QClipboard>
#include <QEvent>
#include <QFileDialog>
#include <QHeaderView>
#include <QLabel>
#include <QMessageBox>
#include <QPainter>
#include <QPushButton>
#include <QSplitter>
#include <QStandardPaths>
#include <QTableWidget>

#include "app/gui/dialogs/history_dialog.h"
#include "app/gui/export/export_dialogs.h"
#include "app/gui/pages/across_table.h"
#include "app/gui/shell/controls.h"
#include "core/base/folder_filter.h"
#include "core/base/text.h"
#include "core/gate/history_report.h"
#include "widgets/banner.h"
#include "widgets/plots/plot.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

/// Plots a figure for each result, where NaN is none. The points from the first that is worse on are red.
PlotData historyChart(const ResultSeries& series, const QList<double>& figures, const Regression* regression,
                      Regression::Kind kind) {
    const bool marksFailures = kind == Regression::Kind::Accuracy;
    PlotSeries line{PlotSeries::Kind::Line, {}, theme().faint};
    PlotSeries usual{PlotSeries::Kind::Points, {}, theme().target};
    PlotSeries worse{PlotSeries::Kind::Points, marksFailures ? QObject::tr("worse, or fails") : QObject::tr("slower"),
                     theme().fail};
    for (int place = 0; place < figures.size(); ++place) {
        line.x << place;
        line.y << figures[place];
        if (std::isnan(figures[place])) continue;
        const bool fails = marksFailures && series.results[place].verdict == CellVerdict::Fail;
        PlotSeries& points = fails || (regression && place >= regression->first) ? worse : usual;
        points.x << place;
        points.y << figures[place];
    }
    PlotData chart{.wholeX = true, .marginX = 0.4};
    if (!usual.x.isEmpty() || !worse.x.isEmpty()) chart.series = {line, usual};
    if (!worse.x.isEmpty()) chart.series << worse;
    constexpr int labelLength = 10;
    QStringList labels;
    for (const ModelResult& result : series.results) labels << toQt(whenLabel(result)).left(labelLength);
    chart.formatX = [labels](double x) { return x == std::round(x) ? labels.value(qRound(x)) : QString(); };
    return chart;
}

PlotData accuracyChart(const ResultSeries& series, const Regression* regression) {
    double low = INFINITY;
    double high = -INFINITY;
    for (const ModelResult& result : series.results) {
        if (!std::isfinite(result.snr)) continue;
        low = std::min(low, result.snr);
        high = std::max(high, result.snr);
    }
    const bool hasScale = low <= high;
    if (!hasScale) low = high = 0;
    // An output that is exact, or not finite, has no place on the axis, so it lies in a band beyond its end.
    constexpr double leastBandDecibels = 5.0;
    constexpr double bandShare = 0.2;
    const double margin = std::max(leastBandDecibels, bandShare * (high - low));
    QList<double> figures;
    for (const ModelResult& result : series.results) figures << std::clamp(result.snr, low - margin, high + margin);
    PlotData chart = historyChart(series, figures, regression, Regression::Kind::Accuracy);
    if (figures.contains(low - margin)) chart.bands << PlotBand{QObject::tr("broken"), low - margin / 2, low - margin};
    if (figures.contains(high + margin))
        chart.bands << PlotBand{QObject::tr("exact"), high + margin / 2, high + margin};
    chart.yLabel = QObject::tr("Worst output's SNR (dB)");
    chart.formatY = [hasScale](double y) { return hasScale ? toQt(formatNumber(y)) : QString(); };
    chart.message = QObject::tr("No result has compared outputs.");
    return chart;
}

PlotData timeChart(const ResultSeries& series, const Regression* regression) {
    const auto newest =
        std::find_if(series.results.rbegin(), series.results.rend(), std::mem_fn(&ModelResult::mainTime));
    if (newest == series.results.rend()) return {.message = QObject::tr("No result has times.")};
    const std::string method = regression ? regression->method : newest->mainTime()->method;
    QList<double> figures;
    for (const ModelResult& result : series.results) {
        const auto time = std::ranges::find(result.times, method, &ModelResult::MethodTime::method);
        figures << (time != result.times.end() && ResultSeries::haveLikeTimes(result, *newest) ? time->time.median
                                                                                               : NAN);
    }
    PlotData chart = historyChart(series, figures, regression, Regression::Kind::Time);
    chart.fromZero = true;
    chart.yLabel = newest->logsTensors ? QObject::tr("Time of a run, with logging") : QObject::tr("Time of a run");
    chart.formatY = [unit = newest->unit](double ticks) { return toQt(formatTicks(ticks, unit)); };
    return chart;
}

}  // namespace

HistoryPage::HistoryPage(Session& session)
    : session_(session),
      banner_(new Banner),
      chooser_(makeCombo(tr("Model and device"))),
      place_(lineLabel()),
      add_(new QPushButton(tr("Add the open result…"))),
      accuracy_(new Plot),
      time_(new Plot),
      results_(new QTableWidget),
      ops_(new AcrossTable(tr("Ops across the results"))) {
    banner_->setAccessibleName(tr("Verdict of the history"));
    accuracy_->setAccessibleName(tr("Accuracy over the history"));
    time_->setAccessibleName(tr("Time over the history"));
    place_->setForegroundRole(QPalette::PlaceholderText);
    results_->setAccessibleName(tr("Results"));
    results_->setFrameShape(QFrame::NoFrame);
    results_->setEditTriggers(QAbstractItemView::NoEditTriggers);
    results_->setSelectionBehavior(QAbstractItemView::SelectRows);
    results_->setSelectionMode(QAbstractItemView::SingleSelection);
    results_->setTabKeyNavigation(false);
    results_->setWordWrap(false);
    results_->verticalHeader()->hide();
    results_->verticalHeader()->setDefaultSectionSize(fontMetrics().lineSpacing() + 8);
    results_->horizontalHeader()->setHighlightSections(false);
    results_->horizontalHeader()->setMinimumSectionSize(fontMetrics().horizontalAdvance("188.8 dB    "));
    auto* other = new QPushButton(tr("Another folder…"));
    QHBoxLayout* row = makeRow({chooser_, place_, other, add_});
    row->setStretch(1, 1);
    auto* halves = new QSplitter(Qt::Vertical);
    for (const auto& [left, right] : {std::pair<QWidget*, QWidget*>(accuracy_, time_), {results_, ops_}}) {
        auto* pair = new QSplitter;
        pair->addWidget(left);
        pair->addWidget(right);
        pair->setSizes({5000, 5000});
        halves->addWidget(pair);
    }
    halves->setSizes({4500, 5500});
    QVBoxLayout* column = makeColumn(this);
    column->addWidget(banner_);
    column->addLayout(row);
    column->addWidget(halves, 1);
    setFocusProxy(results_);
    add_->setEnabled(false);

    connect(&job_, &Job::failed, this, &HistoryPage::failed);
    connect(&session, &Session::documentChanged, this,
            [this] { add_->setEnabled(session_.document()->ran() && !session_.document()->isOutline()); });
    connect(add_, &QPushButton::clicked, this, &HistoryPage::askToAdd);
    connect(other, &QPushButton::clicked, this, [this] {
        const QString chosen = QFileDialog::getExistingDirectory(this, tr("The history's folder"), pathText(folder_));
        if (chosen.isEmpty()) return;
        setFolder(pathOf(chosen));
        reload();
    });
    QAction* remove =
        results_->addAction(tr("Delete this result…"), QKeySequence::Delete, this, &HistoryPage::askToRemove);
    remove->setShortcutContext(Qt::WidgetShortcut);
    results_->setContextMenuPolicy(Qt::ActionsContextMenu);
    connect(chooser_, &QComboBox::activated, this, &HistoryPage::showSeries);
    connect(results_, &QTableWidget::currentCellChanged, this, &HistoryPage::showResult);
    for (const Plot* chart : {accuracy_, time_}) {
        connect(chart, &Plot::picked, this, [this](double x) {
            results_->selectRow(std::clamp(qRound(x), 0, std::max(0, results_->rowCount() - 1)));
        });
    }
}

Path HistoryPage::folderInUse() const {
    if (!folder_.empty()) return folder_;
    return pathOf(QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation)) / "etscope/history";
}

const ResultSeries* HistoryPage::series() const {
    return chooser_->currentIndex() < 0 ? nullptr : &history_->series[chooser_->currentIndex()];
}

void HistoryPage::reload() {
    job_.start(
        [folder = folderInUse()](Progress& progress) { return loadHistory(folder, progress); },
        [this](History loaded) {
            const ResultSeries shown = series() ? ResultSeries{series()->model, series()->device} : ResultSeries();
            showHistory(std::move(loaded), shown.model, shown.device);
        },
        FileWatch::Scope::New);
}

void HistoryPage::askToAdd() {
    const DocumentHandle document = session_.document();
    HistoryDialog dialog(*document, *history_, series(), this);
    if (dialog.exec() != QDialog::Accepted) return;
    const HistoryDialog::Names names = dialog.names();
    job_.start(
        [document, names, folder = folderInUse()](Progress& progress) {
            ModelResult result = resultOf(document->analysis, progress);
            result.model = names.model;
            result.device = names.device;
            result.commit = names.commit;
            addToHistory(folder, std::move(result));
            return loadHistory(folder, progress);
        },
        [this, names](History loaded) { showHistory(std::move(loaded), names.model, names.device); });
}

void HistoryPage::showHistory(History history, const std::string& model, const std::string& device) {
    history_ = std::make_shared<const History>(std::move(history));
    chooser_->clear();
    int wanted = -1;
    int worse = -1;
    for (const ResultSeries& each : history_->series) {
        const bool gotWorse = !each.regressions().empty();
        if (each.model == model && each.device == device) wanted = chooser_->count();
        if (gotWorse && worse < 0) worse = chooser_->count();
        chooser_->addItem(
            tr("%1 on %2%3").arg(toQt(each.model), toQt(each.device), gotWorse ? tr(": worse") : QString()));
    }
    chooser_->setCurrentIndex(wanted >= 0 ? wanted : std::max(0, worse));
    chooser_->setVisible(series() != nullptr);
    place_->setText(toQt(FolderFilter({history_->folder})(history_->folder.string())));
    place_->setToolTip(plainTip(pathText(history_->folder)));
    showSeries();
    if (!history_->findings.empty())
        Q_EMIT failed(toQt(history_->findings[0].message + " " + history_->findings[0].fix));
}

void HistoryPage::showSeries() {
    const ResultSeries none;
    const ResultSeries& shown = series() ? *series() : none;
    regressions_ = shown.regressions();
    if (!series()) {
        banner_->show(Verdict::NothingCompared, tr("EMPTY"),
                      {"This history has no result yet.",
                       "Add the result that is open after each change, or open the folder that a matrix fills in CI."});
    } else if (regressions_.empty()) {
        banner_->show(Verdict::NothingCompared, tr("HISTORY"), answerOf(seriesSentence(shown)));
    } else {
        banner_->show(Verdict::Fail, tr("WORSE"), answerOf(seriesSentence(shown)));
    }
    if (series()) {
        banner_->addButton(tr("Copy as a picture"), [this] { copyPicture(picture(), 2); });
        banner_->addButton(tr("Copy as Markdown"), [this] {
            QApplication::clipboard()->setText(
                toQt(escapeMarkdown(seriesSentence(*series())) + "\n\n" + seriesTable(*series()).markdown()));
        });
    }
    const auto ofKind = [&](Regression::Kind kind) {
        const auto found = std::ranges::find(regressions_, kind, &Regression::kind);
        return found == regressions_.end() ? nullptr : &*found;
    };
    accuracy_->setData(accuracyChart(shown, ofKind(Regression::Kind::Accuracy)));
    time_->setData(timeChart(shown, ofKind(Regression::Kind::Time)));
    const bool hasAccuracy = !accuracy_->data().series.isEmpty();
    const bool hasTime = !time_->data().series.isEmpty();
    accuracy_->setVisible(hasAccuracy || !hasTime);
    time_->setVisible(hasTime || !hasAccuracy);
    const Table table = seriesTable(shown);
    QStringList titles;
    for (const std::string& title : table.titles()) titles << toQt(title);
    {
        const QSignalBlocker quiet(results_);
        results_->setRowCount(static_cast<int>(table.rows.size()));
        results_->setColumnCount(static_cast<int>(titles.size()));
        results_->setHorizontalHeaderLabels(titles);
        for (int row = 0; row < results_->rowCount(); ++row) {
            for (int column = 0; column < titles.size(); ++column) {
                auto* item = new QTableWidgetItem(toQt(table.rows[row][column].text));
                item->setToolTip(plainTip(toQt(adviceOf(shown.results[row].summary).text)));
                if (table.headings[column].starts_with('>')) item->setTextAlignment(Qt::AlignRight | Qt::AlignVCenter);
                results_->setItem(row, column, item);
            }
        }
        for (int column = 0; column < titles.size(); ++column) results_->setColumnHidden(column, table.isBlank(column));
        results_->resizeColumnsToContents();
        results_->setCurrentCell(regressions_.empty() ? results_->rowCount() - 1 : regressions_[0].first, 0);
    }
    showResult();
}

void HistoryPage::showResult() {
    const int place = series() ? results_->currentRow() : -1;
    for (Plot* chart : {accuracy_, time_}) chart->setMarker(place < 0 ? std::nullopt : std::optional<double>(place));
    if (place < 0) return ops_->setColumns({}, {});
    const auto regression = std::ranges::find(regressions_, place, &Regression::first);
    const bool isFirstWorse = regression != regressions_.end();
    QList<AcrossTable::Column> columns;
    for (const int each : {isFirstWorse ? regression->level : place - 1, place}) {
        if (each >= 0)
            columns.push_back({toQt(whenLabel(series()->results[each])), {history_, &series()->results[each]}});
    }
    ops_->setColumns(columns.size() == 1 ? tr("Its ops")
                     : isFirstWorse      ? tr("Its ops, and those of the better result")
                                         : tr("Its ops, and those of the result before"),
                     columns, isFirstWorse ? regression->op : "");
}

Picture HistoryPage::picture() const {
    constexpr QSize usualSize(1100, 440);
    const auto paint = [this](QPainter& painter, QSize area) {
        QList<Plot*> charts = {accuracy_, time_};
        charts.removeIf([](const Plot* chart) { return chart->isHidden(); });
        const QSize each(area.width() / static_cast<int>(charts.size()), area.height());
        painter.save();
        for (Plot* chart : charts) {
            chart->paintAt(painter, each);
            painter.translate(each.width(), 0);
        }
        painter.restore();
    };
    return {usualSize,
            paint,
            {tr("%1 on %2").arg(toQt(series()->model), toQt(series()->device)), toQt(seriesSentence(*series()))}};
}

void HistoryPage::askToRemove() {
    if (!series() || results_->currentRow() < 0) return;
    const ModelResult& result = series()->results[results_->currentRow()];
    QMessageBox question(QMessageBox::Question, "etscope",
                         tr("Delete the result of %1 on %2 at %3?")
                             .arg(toQt(result.model), toQt(result.device), toQt(whenLabel(result))),
                         QMessageBox::Yes | QMessageBox::Cancel, this);
    question.setTextFormat(Qt::PlainText);
    question.setDefaultButton(QMessageBox::Cancel);
    const QString file = pathText(result.file);
    if (question.exec() != QMessageBox::Yes) return;
    if (!QFile::remove(file)) return Q_EMIT failed(tr("%1: it cannot be deleted.").arg(file));
    reload();
}

void HistoryPage::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange && isVisible()) showSeries();
    QWidget::changeEvent(event);
}

}  // namespace etscope
