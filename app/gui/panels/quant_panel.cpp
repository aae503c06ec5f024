#include "app/gui/panels/quant_panel.h"

#include <QCheckBox>
#include <QEvent>
#include <QHeaderView>
#include <QLabel>
#include <QMenu>
#include <QPainter>
#include <QSplitter>
#include <QTreeWidget>

#include <QApplication>
#include <QClipboard>
#include <QLineEdit>
#include "app/gui/panels/advice_button.h"
#include "app/gui/panels/quant_charts.h"
#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "core/report/quant_report.h"
#include "core/report/recipe_report.h"
#include "core/report/wording.h"
#include "core/session/advice.h"
#include "core/session/summary.h"
#include "widgets/table/op_table_model.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

QString inDecibels(double value, bool withSign = false) {
    // Anything less is written as 0.0, which takes no sign.
    constexpr double leastSigned = 0.05;
    return (withSign && value >= leastSigned && std::isfinite(value) ? "+" : "") + toQt(formatDecibels(value));
}

QString factsOf(const QuantLayer& layer) {
    const auto span = [](const Range& range) { return toQt(formatNumber(range[0]) + " to " + formatNumber(range[1])); };
    QStringList facts = {QObject::tr("%1 bits %2").arg(layer.bits).arg(toQt(layer.scheme))};
    if (!std::isnan(layer.allowed[0])) facts << QObject::tr("allows %1").arg(span(layer.allowed));
    if (!std::isnan(layer.seen[0])) facts << QObject::tr("saw %1").arg(span(layer.seen));
    if (layer.clipped > 0) facts << QObject::tr("%1 clipped").arg(toQt(formatPercent(layer.clipped)));
    if (layer.levelsUsed > 0) facts << QObject::tr("%1 of %2 levels used").arg(layer.levelsUsed).arg(layer.levels);
    return toQt(layerLabel(layer)) + ": " + facts.join(", ") + ".";
}

/// "fc in float", "fc from 0 to 3.33" or "fc as advised".
QString trialText(const QuantLayer& layer, const QuantTrial& trial) {
    const QString name = toQt(layerLabel(layer));
    switch (trial.kind) {
    case QuantTrial::Kind::Float: return QObject::tr("%1 in float").arg(name);
    case QuantTrial::Kind::Cure: return QObject::tr("%1 as advised").arg(name);
    case QuantTrial::Kind::Dragged: break;
    }
    return QObject::tr("%1 from %2 to %3")
        .arg(name, toQt(formatNumber(trial.range[0])), toQt(formatNumber(trial.range[1])));
}

QLineEdit* rangeField(const QString& name) {
    constexpr int digits = 8;
    auto* field = new QLineEdit;
    field->setAccessibleName(name);
    field->setToolTip(name);
    field->setFixedWidth(digits * field->fontMetrics().horizontalAdvance('0'));
    return field;
}

}  // namespace

QuantPanel::QuantPanel(Session& session)
    : session_(session),
      headline_(noteLabel()),
      advice_(new AdviceButton(session)),
      list_(new QTreeWidget),
      about_(noteLabel()),
      charts_(new QuantCharts),
      ends_{rangeField(tr("Lowest value of the range")), rangeField(tr("Highest value of the range"))},
      float_(new QCheckBox(tr("Leave in float"))),
      cure_(makeButton(tr("Try the cure"), tr("Simulate the change that is advised for this layer"))),
      reset_(makeButton(tr("Reset"), tr("Take back every change"))),
      copy_(
          makeButton(tr("Copy as Python"), tr("Copy the code that applies these changes, or else the advised cures"))),
      changes_(noteLabel()) {
    list_->setAccessibleName(tr("Quantisers"));
    list_->setHeaderLabels({tr("Layer"), tr("Gain"), tr("Alone"), tr("Cause")});
    list_->headerItem()->setToolTip(
        1, plainTip(tr("Of the outputs' SNR, with this one left in float. ") + toQt(quantOrder)));
    list_->headerItem()->setToolTip(2, tr("The outputs' SNR with this quantiser and no other"));
    list_->setRootIsDecorated(false);
    list_->setUniformRowHeights(true);
    list_->setFrameShape(QFrame::NoFrame);
    list_->setItemDelegate(new ShareDelegate(list_));
    list_->header()->setStretchLastSection(false);
    list_->header()->setSectionResizeMode(QHeaderView::ResizeToContents);
    list_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
    changes_->setAccessibleName(tr("Simulated SNR of the outputs"));
    changes_->setForegroundRole(QPalette::WindowText);
    about_->setForegroundRole(QPalette::WindowText);
    auto* right = new QWidget;
    QVBoxLayout* details = makeColumn(right);
    details->addWidget(about_);
    details->addWidget(charts_, 1);
    auto* split = new QSplitter;
    split->addWidget(list_);
    split->addWidget(right);
    split->setSizes({400, 600});
    QVBoxLayout* column = makeColumn(this);
    column->addWidget(split, 1);
    column->addLayout(makeRow({makeCaption(tr("Range")), ends_[0], makeCaption(tr("to")), ends_[1], float_, cure_,
                               reset_, nullptr, advice_, copy_}));
    column->addWidget(changes_);
    column->addWidget(headline_);
    for (QLabel* label : {changes_, headline_}) {
        label->setMargin(0);
        label->setContentsMargins(6, 0, 6, 4);
    }
    setFocusProxy(list_);

    connect(&session, &Session::documentChanged, this, &QuantPanel::showDocument);
    connect(&session, &Session::rowChanged, this, &QuantPanel::followRow);
    connect(&ranking_, &Job::failed, this, [this](const QString& message) {
        problem_ = advice_->offer(message, Target);
        wantsCure_ = false;
        showHeadline(problem_);
    });
    connect(&trying_, &Job::failed, changes_, &QLabel::setText);
    connect(list_, &QTreeWidget::currentItemChanged, this, [this](QTreeWidgetItem* item) {
        if (!item) return;
        chosen_ = keyOfLayer(report_->layers[list_->indexOfTopLevelItem(item)]);
        showLayer();
        if (const int row = rowsOfLayer(*session_.document(), *layer())[0]; row >= 0) session_.select(row);
    });
    connect(charts_, &QuantCharts::rangeDragged, this, [this](double low, double high) {
        tryOut(QuantTrial{chosen_, QuantTrial::Kind::Dragged, {low, high}});
    });
    connect(charts_, &QuantCharts::runPicked, &session, &Session::chooseRun);
    connect(&session, &Session::runChanged, this, [this] { charts_->showRun(session_.run()); });
    connect(charts_, &QuantCharts::rangeReset, this, [this] { tryOut(std::nullopt); });
    connect(charts_, &QuantCharts::layerPicked, this,
            [this](int place) { list_->setCurrentItem(list_->topLevelItem(place)); });
    for (QLineEdit* field : ends_) connect(field, &QLineEdit::editingFinished, this, &QuantPanel::takeTypedRange);
    connect(copy_, &QToolButton::clicked, this,
            [this] { QApplication::clipboard()->setText(toQt(recipePython(recipe()))); });
    connect(float_, &QCheckBox::clicked, this,
            [this](bool on) { tryOut(on ? std::optional(QuantTrial{chosen_}) : std::nullopt); });
    connect(cure_, &QToolButton::clicked, this, [this] { tryOut(QuantTrial{chosen_, QuantTrial::Kind::Cure}); });
    connect(reset_, &QToolButton::clicked, this, [this] {
        trials_.clear();
        tryOut(std::nullopt);
    });
}

int QuantPanel::claim(const Document& document) const {
    // One quantiser's damage shows in its tensor, and that of many only in their list.
    return document.diagnosis.suspects.empty() && document.diagnosis.costlyQuantisers() ? 1 : -1;
}

bool QuantPanel::belongsInReport(const Document& document) const {
    return applies(document) && problem_.isEmpty() && (knownQuantisers(document) || !document.ran());
}

const QuantLayer* QuantPanel::layer() const {
    if (!report_) return nullptr;
    const auto found = std::ranges::find(report_->layers, chosen_, keyOfLayer);
    return found == report_->layers.end() ? nullptr : &*found;
}

const QuantTrial* QuantPanel::trial() const {
    const auto found = std::ranges::find(trials_, chosen_, &QuantTrial::layer);
    return found == trials_.end() ? nullptr : &*found;
}

void QuantPanel::setWatched(bool watched) {
    watched_ = watched;
    if (session_.document()) rank();
}

void QuantPanel::showDocument(bool fresh) {
    if (fresh) {
        const Viewpoint viewpoint = std::exchange(pending_, {});
        chosen_ = viewpoint.layer;
        trials_ = viewpoint.trials;
        charts_->restore(viewpoint);
        wantsCure_ = false;
    }
    ranking_.cancel();
    asked_ = false;
    problem_.clear();
    advice_->hide();
    showReport(knownQuantisers(*session_.document()));
    if (wantsCure_) tryCure();
}

void QuantPanel::tryCure() {
    if (!session_.document()) return;
    wantsCure_ = true;
    cureIfWanted();
    rank();
}

void QuantPanel::cureIfWanted() {
    if (!wantsCure_ || !report_) return;
    const QuantLayer* faulty = layerToCure(*session_.document(), *report_);
    // Only a ranking has tried every layer.
    wantsCure_ = !faulty && !report_->ranked;
    if (!faulty) {
        if (!wantsCure_) changes_->setText(tr("No quantiser has a fault of its own, so there is no cure to try."));
        return;
    }
    chosen_ = keyOfLayer(*faulty);
    const int row = rowsOfLayer(*session_.document(), *faulty)[0];
    tryOut(QuantTrial{chosen_, QuantTrial::Kind::Cure});
    if (row >= 0) session_.select(row);
}

void QuantPanel::fillMenu(QMenu& menu, QPoint place) {
    if (!layer() || !list_->itemAt(list_->viewport()->mapFromGlobal(place))) return;
    const auto addButton = [&](const QString& text, QAbstractButton* button) {
        menu.addAction(text, button, &QAbstractButton::click)->setEnabled(button->isEnabled());
    };
    addButton(cure_->text(), cure_);
    addButton(float_->isChecked() ? tr("Quantise it again") : float_->text(), float_);
    menu.addAction(tr("Take back its change"), this, [this] { tryOut(std::nullopt); })->setEnabled(trial() != nullptr);
    menu.addAction(tr("Copy its figures"), this,
                   [facts = factsOf(*layer())] { QApplication::clipboard()->setText(facts); });
    addButton(copy_->text(), copy_);
}

void QuantPanel::showHeadline(const QString& text) {
    headline_->setText(text);
    changes_->setToolTip(text.isEmpty() ? QString() : plainTip(text));
    // In a low panel, how far the simulation can be trusted gives way to the chart, unless that is in doubt.
    constexpr int roomyLines = 28;
    const bool reassures = report_ && report_->ranked && report_->deviceSnr > report_->snr() + leastSnr;
    headline_->setVisible(!text.isEmpty() && (!reassures || height() > roomyLines * fontMetrics().height()));
}

void QuantPanel::resizeEvent(QResizeEvent* /*event*/) {
    showHeadline(headline_->text());
    // A narrow list keeps the room for the names.
    constexpr int wideLetters = 85;
    list_->setColumnHidden(2, width() < wideLetters * fontMetrics().averageCharWidth());
}

void QuantPanel::rank() {
    if (!(watched_ || wantsCure_) || std::exchange(asked_, true)) return;
    showHeadline(tr("Simulating the quantisers…"));
    ranking_.start(
        [document = session_.document()](Progress& progress) { return rankedQuantisers(*document, progress); },
        [this](std::shared_ptr<const QuantReport> report) {
            showReport(std::move(report));
            followRow();
            cureIfWanted();
        });
}

void QuantPanel::showReport(std::shared_ptr<const QuantReport> report) {
    const QSignalBlocker quiet(list_);
    report_ = std::move(report);
    list_->clear();
    charts_->setReport(report_);
    charts_->showRun(session_.run());
    showHeadline(report_ ? toQt(agreementSentence(*report_)) : QString());
    // A full bar stands for at least this gain, in decibels.
    constexpr double leastFullBar = 6;
    const auto layers = report_ ? std::span(report_->layers) : std::span<const QuantLayer>();
    double most = leastFullBar;
    for (const QuantLayer& each : layers) {
        if (std::isfinite(each.gain.decibels)) most = std::max(most, each.gain.decibels);
    }
    for (const QuantLayer& each : layers) {
        const double gain = each.gain.decibels;
        auto* item = new QTreeWidgetItem(
            list_, {toQt(layerLabel(each)), inDecibels(gain, /*withSign=*/true), inDecibels(each.alone.snr),
                    each.cause ? toQt(nameOf(each.cause->kind)) : QString()});
        item->setToolTip(0, plainTip(factsOf(each)));
        const bool counts = each.gainIsSure || each.cause;
        item->setData(1, OpTableModel::shareRole, counts && gain > 0 ? gain / most : 0);
        item->setForeground(1, counts ? theme().text : theme().faint);
        if (const std::string interval = intervalText(each.gain); !interval.empty())
            item->setToolTip(1, tr("%1 dB, over %2").arg(toQt(interval), toQt(counted(each.runs, "input"))));
        for (const int column : {1, 2}) item->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
        for (const int column : {0, 3}) item->setForeground(column, each.cause ? theme().fail : theme().text);
    }
    if (report_ && !report_->layers.empty() && !layer()) chosen_ = keyOfLayer(report_->layers[0]);
    showLayer();
    simulateTrials();
}

void QuantPanel::followRow() {
    if (!report_ || session_.row() < 0) return;
    const Document& document = *session_.document();
    const auto isOfRow = [&](const QuantLayer& each) {
        return std::ranges::count(rowsOfLayer(document, each), session_.row()) > 0 ||
               (!each.node.empty() && each.node == document.rows[session_.row()].node);
    };
    const auto found = std::ranges::find_if(report_->layers, isOfRow);
    if (found == report_->layers.end() || (layer() && isOfRow(*layer()))) return;
    chosen_ = keyOfLayer(*found);
    showLayer();
}

void QuantPanel::showLayer() {
    const QuantLayer* shown = layer();
    const QuantTrial* tried = trial();
    const bool changeable = shown && (shown->kind == QuantLayer::Kind::Activation || !shown->histogram.empty());
    float_->setEnabled(changeable);
    const bool isCured = shown && tried && tried->kind == QuantTrial::Kind::Cure;
    float_->setChecked(isCured ? shown->cure.kind == QuantChange::Kind::Float
                               : tried && tried->kind == QuantTrial::Kind::Float);
    cure_->setEnabled(changeable && shown->cause);
    reset_->setEnabled(!trials_.empty());
    const QString cure = shown && shown->cause ? " " + toQt(cureSentence(*shown->cause)) : QString();
    about_->setText(shown ? factsOf(*shown) + cure : QString());
    copy_->setEnabled(!recipe().empty());

    Range allowed = shown ? shown->allowed : Range{NAN, NAN};
    const bool hasRange = shown && shown->kind == QuantLayer::Kind::Activation && !std::isnan(allowed[0]);
    if (hasRange && tried && tried->kind == QuantTrial::Kind::Dragged) allowed = tried->range;
    if (hasRange && isCured && shown->cure.kind == QuantChange::Kind::Refit) allowed = shown->cure.range;
    for (std::size_t end = 0; end < ends_.size(); ++end) {
        ends_[end]->setEnabled(hasRange);
        ends_[end]->setText(hasRange ? toQt(formatNumber(allowed[end])) : QString());
        ends_[end]->setPalette({});
    }
    const int place = shown ? static_cast<int>(shown - report_->layers.data()) : -1;
    const QSignalBlocker quiet(list_);
    if (shown) list_->setCurrentItem(list_->topLevelItem(place));
    charts_->showLayer(place, allowed, changes());
}

std::vector<QuantChange> QuantPanel::changes() const {
    return report_ ? changesOf(*report_, trials_) : std::vector<QuantChange>();
}

Recipe QuantPanel::recipe() const {
    if (!report_) return {};
    return trials_.empty() ? recipeOfCures(*report_) : recipeOf(*report_, changes());
}

void QuantPanel::takeTypedRange() {
    if (std::ranges::none_of(ends_, &QLineEdit::isModified)) return;
    // A grid always has 0 among its points.
    std::optional<double> low;
    std::optional<double> high;
    const bool hasLow = readNumber(*ends_[0], low, -INFINITY, 0);
    const bool hasHigh = readNumber(*ends_[1], high, 0);
    if (hasLow && hasHigh && low && high && *low < *high)
        tryOut(QuantTrial{chosen_, QuantTrial::Kind::Dragged, {*low, *high}});
}

void QuantPanel::save(Viewpoint& viewpoint) const {
    viewpoint.layer = chosen_;
    viewpoint.trials = trials_;
    charts_->save(viewpoint);
}

void QuantPanel::tryOut(std::optional<QuantTrial> change) {
    std::erase_if(trials_, [&](const QuantTrial& each) { return each.layer == chosen_; });
    if (change) trials_.push_back(*change);
    showLayer();
    simulateTrials();
}

void QuantPanel::simulateTrials() {
    trying_.cancel();
    changes_->setText(
        report_ ? tr("Outputs of %1, simulated: %2")
                      .arg(toQt(counted(std::ssize(report_->losses), "input")), toQt(qualityText(report_->quality)))
                : QString());
    if (changes().empty()) return;
    QStringList listed;
    for (const QuantTrial& each : trials_) {
        const auto changed = std::ranges::find(report_->layers, each.layer, keyOfLayer);
        if (changed != report_->layers.end()) listed << trialText(*changed, each);
    }
    const auto show = [this, before = changes_->text(), listed](const QString& after) {
        changes_->setText(tr("%1\nWith %2: %3").arg(before, listed.join("; "), after));
    };
    show("…");
    trying_.start(
        [report = report_, tried = changes()](Progress& progress) { return report->whatIf(tried, progress); },
        [show, now = report_->quality](const Quality& quality) {
            const bool fallsAlone = quality.top1() < now.top1() && quality.kl < now.kl;
            show(toQt(qualityText(quality)) +
                 (fallsAlone ? tr(". Top-1 falls while the scores get closer, as near ties can make it.") : QString()));
        });
}

Picture QuantPanel::picture() {
    QStringList lines = {tr("Quantisation"), toQt(sidesSentence(*session_.document())) + " " + headline_->text()};
    if (report_ && !report_->layers.empty()) lines << toQt(adviceOf(quantHeadline(*report_)).text);
    if (!trials_.empty()) lines << changes_->text() + ".";
    if (!charts_->inputText().isEmpty()) lines << tr("The chart is of %1.").arg(charts_->inputText());
    return pictureFrom(this, {viewPictureWidth, 500}, lines);
}

void QuantPanel::paintAt(QPainter& painter, QSize size) {
    const int line = fontMetrics().height() + 6;
    constexpr int listPercent = 38;
    const int left = size.width() * listPercent / 100;
    painter.fillRect(QRect({}, size), theme().surface);
    QRect row(12, 6, left - 24, line - 2);
    painter.setPen(theme().faint);
    painter.drawText(row, Qt::AlignVCenter, tr("Layer"));
    constexpr int column = 70;
    painter.drawText(row.adjusted(0, 0, -column, 0), Qt::AlignVCenter | Qt::AlignRight, tr("Gain in float"));
    painter.drawText(row, Qt::AlignVCenter | Qt::AlignRight, tr("Alone"));
    for (int i = 0; i < list_->topLevelItemCount() && row.bottom() + line < size.height(); ++i) {
        const QTreeWidgetItem& item = *list_->topLevelItem(i);
        row.translate(0, line);
        if (&item == list_->currentItem()) painter.fillRect(row.adjusted(-6, 0, 6, 0), palette().highlight());
        const int bar = qRound(std::min(1.0, item.data(1, OpTableModel::shareRole).toDouble()) * row.width() / 3);
        painter.fillRect(QRect(row.right() - column - bar, row.top() + 2, bar, row.height() - 4),
                         withAlpha(theme().target, 80));
        painter.setPen(item.foreground(0).color());
        const QString cause = item.text(3).isEmpty() ? QString() : ": " + item.text(3);
        painter.drawText(
            row, Qt::AlignVCenter,
            shortened(fontMetrics(), item.text(0), row.width() - 2 * column - fontMetrics().horizontalAdvance(cause)) +
                cause);
        painter.setPen(item.foreground(1).color());
        painter.drawText(row.adjusted(0, 0, -column, 0), Qt::AlignVCenter | Qt::AlignRight, item.text(1));
        painter.setPen(theme().text);
        painter.drawText(row, Qt::AlignVCenter | Qt::AlignRight, item.text(2));
    }
    painter.setPen(theme().text);
    if (layer())
        painter.drawText(QRect(left + 8, 8, size.width() - left - 20, 2 * line), Qt::TextWordWrap, factsOf(*layer()));
    painter.translate(left, 2 * line);
    charts_->paintAt(painter, size - QSize(left, 2 * line));
}

void QuantPanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange && report_) showReport(report_);
    QWidget::changeEvent(event);
}

}  // namespace etscope
