#include "app/gui/panels/quant_panel.h"

#include <QCheckBox>
#include <QEvent>
#include <QHeaderView>
#include <QLabel>
#include <QPainter>
#include <QSplitter>
#include <QTreeWidget>

#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "core/report/quant_report.h"
#include "core/report/wording.h"
#include "core/session/summary.h"
#include "widgets/plots/plot.h"
#include "widgets/table/op_table_model.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

QString inDecibels(double value, bool withSign = false) {
    if (!std::isfinite(value)) return std::isnan(value) ? QString() : value > 0 ? QObject::tr("exact") : "NaN";
    return (withSign && value >= 0.05 ? "+" : "") + QString::number(std::abs(value) < 0.05 ? 0 : value, 'f', 1) + " dB";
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

PlotData quantHistogram(const QuantLayer& layer, const Range& allowed) {
    PlotData plot{
        .xLabel = QObject::tr("Value before quantising"),
        .logY = true,
        .message = layer.kind == QuantLayer::Kind::Weight
                       ? QObject::tr("The float weights are not known. Choose the float model as the reference.")
                       : QObject::tr("Its values could not be simulated.")};
    if (layer.histogram.empty()) return plot;
    constexpr double empty = 0.5;  // a logarithmic axis has no 0
    const auto [low, high] = layer.histogramRange;
    const auto xOf = [&, from = low, to = high](std::size_t bin) {
        return from + (to - from) * static_cast<double>(bin) / static_cast<double>(layer.histogram.size());
    };
    PlotSeries kept{PlotSeries::Kind::Steps, QObject::tr("within the range"), theme().reference};
    PlotSeries cut{PlotSeries::Kind::Steps, QObject::tr("clipped"), theme().fail};
    // Room on both sides, to drag the range into.
    const Range reach = {std::fmin(low, layer.allowed[0]), std::fmax(high, layer.allowed[1])};
    const double margin = 0.08 * (reach[1] - reach[0]);
    kept.x << reach[0] - margin;
    kept.y << empty;
    for (std::size_t bin = 0; bin <= layer.histogram.size(); ++bin) {
        const double count =
            bin < layer.histogram.size() ? std::max(empty, static_cast<double>(layer.histogram[bin])) : empty;
        const bool outside = xOf(bin) >= allowed[1] || xOf(bin + 1) <= allowed[0];
        for (PlotSeries* series : {&kept, &cut}) {
            series->x << xOf(bin);
            series->y << (outside == (series == &cut) ? count : empty);
        }
    }
    kept.x << reach[1] + margin;
    kept.y << empty;
    plot.series << kept;
    if (std::ranges::max(cut.y) > empty) plot.series << cut;
    plot.formatY = [](double count) { return count < 1 ? QString() : toQt(grouped(std::llround(count))); };
    if (layer.kind == QuantLayer::Kind::Activation && !std::isnan(allowed[0])) plot.handles = allowed;
    return plot;
}

}  // namespace

QuantPanel::QuantPanel(Session& session)
    : session_(session),
      headline_(noteLabel()),
      list_(new QTreeWidget),
      about_(noteLabel()),
      histogram_(new Plot),
      float_(new QCheckBox(tr("Leave in float"))),
      cure_(makeButton(tr("Try the cure"), tr("Simulate the change that is advised for this layer"))),
      reset_(makeButton(tr("Reset"), tr("Take back every change"))),
      outcome_(plainLabel()) {
    list_->setAccessibleName(tr("Quantisers"));
    list_->setHeaderLabels({tr("Layer"), tr("Gain"), tr("Own SNR"), tr("Cause")});
    list_->headerItem()->setToolTip(
        1, plainTip(tr("Of the outputs' SNR, with this one left in float. ") + toQt(quantOrder)));
    list_->setRootIsDecorated(false);
    list_->setUniformRowHeights(true);
    list_->setFrameShape(QFrame::NoFrame);
    list_->setItemDelegate(new ShareDelegate(list_));
    list_->header()->setStretchLastSection(false);
    list_->header()->setSectionResizeMode(QHeaderView::ResizeToContents);
    list_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
    histogram_->setAccessibleName(tr("Histogram of the layer"));
    histogram_->setToolTip(tr("Drag the handles to try another range; double-click to take that back"));
    outcome_->setAccessibleName(tr("Simulated SNR of the outputs"));
    outcome_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    outcome_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    about_->setForegroundRole(QPalette::WindowText);
    auto* right = new QWidget;
    QVBoxLayout* details = makeColumn(right);
    QHBoxLayout* controls = makeRow({float_, cure_, reset_, outcome_});
    controls->setStretch(3, 1);
    details->addWidget(about_);
    details->addWidget(histogram_, 1);
    details->addLayout(controls);
    auto* split = new QSplitter;
    split->addWidget(list_);
    split->addWidget(right);
    split->setSizes({400, 600});
    QVBoxLayout* column = makeColumn(this);
    column->addWidget(split, 1);
    column->addWidget(headline_);
    setFocusProxy(list_);

    connect(&session, &Session::documentChanged, this, &QuantPanel::showDocument);
    connect(&session, &Session::rowChanged, this, &QuantPanel::followRow);
    connect(&ranking_, &Job::failed, this, [this](const QString& message) { headline_->setText(problem_ = message); });
    connect(&trying_, &Job::failed, outcome_, &QLabel::setText);
    connect(list_, &QTreeWidget::currentItemChanged, this, [this](QTreeWidgetItem* item) {
        if (!item) return;
        chosen_ = keyOfLayer(report_->layers[list_->indexOfTopLevelItem(item)]);
        showLayer();
        if (const int row = rowOfLayer(*session_.document(), *layer()); row >= 0) session_.select(row);
    });
    connect(histogram_, &Plot::handlesMoved, this, [this](double low, double high) {
        tryOut(QuantTrial{chosen_, QuantTrial::Kind::Dragged, {low, high}});
    });
    connect(histogram_, &Plot::handlesReset, this, [this] { tryOut(std::nullopt); });
    connect(float_, &QCheckBox::clicked, this,
            [this](bool on) { tryOut(on ? std::optional(QuantTrial{chosen_}) : std::nullopt); });
    connect(cure_, &QToolButton::clicked, this, [this] { tryOut(QuantTrial{chosen_, QuantTrial::Kind::Cure}); });
    connect(reset_, &QToolButton::clicked, this, [this] {
        trials_.clear();
        tryOut(std::nullopt);
    });
}

int QuantPanel::claim(const Document& document) const {
    const std::vector<Suspect>& suspects = document.diagnosis.suspects;
    const bool atFault = !suspects.empty() && suspects[0].basis == Suspect::Basis::Simulation;
    return atFault || document.diagnosis.costlyQuantisers() ? 2 : -1;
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
    if (fresh) std::tie(chosen_, trials_) = std::exchange(pending_, {});
    ranking_.cancel();
    asked_ = false;
    problem_.clear();
    showReport(knownQuantisers(*session_.document()));
}

void QuantPanel::rank() {
    if (!watched_ || std::exchange(asked_, true)) return;
    headline_->setText(tr("Simulating the model once for each quantiser…"));
    ranking_.start(
        [document = session_.document()](Progress& progress) { return rankedQuantisers(*document, progress); },
        [this](std::shared_ptr<const QuantReport> report) {
            showReport(std::move(report));
            followRow();
        });
}

void QuantPanel::showReport(std::shared_ptr<const QuantReport> report) {
    const QSignalBlocker quiet(list_);
    report_ = std::move(report);
    list_->clear();
    headline_->setText(report_ ? toQt(agreementSentence(*report_)) : QString());
    double most = 6;
    for (const QuantLayer& each : report_ ? std::span(report_->layers) : std::span<const QuantLayer>()) {
        if (std::isfinite(each.gain)) most = std::max(most, each.gain);
        auto* item =
            new QTreeWidgetItem(list_, {toQt(layerLabel(each)), inDecibels(each.gain, true), inDecibels(each.ownSnr),
                                        each.cause ? toQt(nameOf(each.cause->kind)) : QString()});
        item->setToolTip(0, plainTip(factsOf(each)));
        item->setData(1, OpTableModel::shareRole, each.gain > 0 ? each.gain / most : 0);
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
        return rowOfLayer(document, each) == session_.row() ||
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
    float_->setChecked(tried && tried->kind == QuantTrial::Kind::Float);
    cure_->setEnabled(changeable && shown->cause);
    reset_->setEnabled(!trials_.empty());
    about_->setText(shown ? factsOf(*shown) + (shown->cause ? " " + toQt(cureSentence(shown->cause->cure)) : QString())
                          : QString());
    if (!shown) return histogram_->setData({});
    const QSignalBlocker quiet(list_);
    list_->setCurrentItem(list_->topLevelItem(static_cast<int>(shown - report_->layers.data())));
    const bool cured = tried && tried->kind == QuantTrial::Kind::Cure && shown->cure.kind == QuantChange::Kind::Refit &&
                       shown->cure.range[0] < shown->cure.range[1];
    histogram_->setData(quantHistogram(*shown, cured                                               ? shown->cure.range
                                               : tried && tried->kind == QuantTrial::Kind::Dragged ? tried->range
                                                                                                   : shown->allowed));
}

void QuantPanel::tryOut(std::optional<QuantTrial> change) {
    std::erase_if(trials_, [&](const QuantTrial& each) { return each.layer == chosen_; });
    if (change) trials_.push_back(*change);
    showLayer();
    simulateTrials();
}

void QuantPanel::simulateTrials() {
    trying_.cancel();
    outcome_->setText(report_ ? tr("Outputs, simulated: %1").arg(inDecibels(report_->snr)) : QString());
    const std::vector<QuantChange> changes = report_ ? changesOf(*report_, trials_) : std::vector<QuantChange>();
    if (changes.empty()) return;
    const QString before = outcome_->text() + " → ";
    outcome_->setText(before + "…");
    trying_.start([report = report_, changes](Progress& progress) { return report->whatIf(changes, progress); },
                  [this, before, count = std::ssize(changes)](double snr) {
                      outcome_->setText(before + tr("%1 with %2").arg(inDecibels(snr), toQt(counted(count, "change"))));
                  });
}

Picture QuantPanel::picture() {
    QStringList lines = {tr("Quantisation"), toQt(sidesSentence(*session_.document())) + " " + headline_->text()};
    if (report_ && !report_->layers.empty()) lines << toQt(quantHeadline(*report_));
    if (!trials_.empty()) lines << outcome_->text() + ".";
    return pictureFrom(this, {1100, 500}, lines);
}

void QuantPanel::paintAt(QPainter& painter, QSize size) {
    const int line = fontMetrics().height() + 6;
    const int left = size.width() * 38 / 100;
    painter.fillRect(QRect({}, size), theme().surface);
    QRect row(12, 6, left - 24, line - 2);
    painter.setPen(theme().faint);
    painter.drawText(row, Qt::AlignVCenter, tr("Layer"));
    painter.drawText(row, Qt::AlignVCenter | Qt::AlignRight, tr("Gain if left in float"));
    for (int i = 0; i < list_->topLevelItemCount() && row.bottom() + line < size.height(); ++i) {
        const QTreeWidgetItem& item = *list_->topLevelItem(i);
        row.translate(0, line);
        if (&item == list_->currentItem()) painter.fillRect(row.adjusted(-6, 0, 6, 0), palette().highlight());
        const int bar = qRound(std::min(1.0, item.data(1, OpTableModel::shareRole).toDouble()) * row.width() / 3);
        painter.fillRect(QRect(row.right() - bar, row.top() + 2, bar, row.height() - 4), withAlpha(theme().target, 80));
        painter.setPen(item.foreground(0).color());
        const QString cause = item.text(3).isEmpty() ? QString() : ": " + item.text(3);
        painter.drawText(
            row, Qt::AlignVCenter,
            shortened(fontMetrics(), item.text(0), row.width() - 70 - fontMetrics().horizontalAdvance(cause)) + cause);
        painter.setPen(theme().text);
        painter.drawText(row, Qt::AlignVCenter | Qt::AlignRight, item.text(1));
    }
    painter.setPen(theme().text);
    if (layer())
        painter.drawText(QRect(left + 8, 8, size.width() - left - 20, 2 * line), Qt::TextWordWrap, factsOf(*layer()));
    painter.translate(left, 2 * line);
    histogram_->paintAt(painter, size - QSize(left, 2 * line));
}

void QuantPanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange && report_) showReport(report_);
    QWidget::changeEvent(event);
}

}  // namespace etscope
