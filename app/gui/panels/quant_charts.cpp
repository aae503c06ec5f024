#include "app/gui/panels/quant_charts.h"

#include <QStackedWidget>

#include "app/gui/shell/controls.h"
#include "core/base/text.h"
#include "core/report/quant_report.h"
#include "widgets/heatmap/heatmap_view.h"
#include "widgets/plots/plot.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

enum QuantChart { ValuesChart, CurveChart, HeatmapChart };
/// The names of the charts, which must not change, since workspaces hold them.
constexpr std::array<std::string_view, 3> quantChartNames = {"values", "curve", "heatmap"};

PlotData quantHistogram(const QuantLayer& layer, const Range& allowed) {
    PlotData plot{
        .xLabel = layer.kind == QuantLayer::Kind::Weight ? QObject::tr("Value before quantising")
                                                         : QObject::tr("Value before quantising, over all inputs"),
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
    PlotSeries kept{PlotSeries::Kind::Steps, QObject::tr("within the range"), theme().pass};
    PlotSeries cut{PlotSeries::Kind::Steps, QObject::tr("clipped"), theme().fail};
    // Room on both sides, to drag the range into.
    const Range reach = {std::fmin(low, layer.allowed[0]), std::fmax(high, layer.allowed[1])};
    constexpr double marginShare = 0.08;
    const double margin = marginShare * (reach[1] - reach[0]);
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

PlotData quantCurve(const QuantReport& report, const Inspection& inspection, bool hasChanges) {
    PlotData plot{.yLabel = QObject::tr("Simulated SNR (dB)"),
                  .wholeX = true,
                  .message = QObject::tr("No activation is quantised.")};
    if (inspection.curve.empty()) return plot;
    PlotSeries now{PlotSeries::Kind::Line, QObject::tr("as it is"), theme().target};
    PlotSeries changed{PlotSeries::Kind::Line, QObject::tr("with the changes"), theme().pass};
    QStringList names;
    for (const Inspection::Point& point : inspection.curve) {
        now.x << static_cast<double>(names.size());
        now.y << (std::isfinite(point.snr) ? point.snr : NAN);
        changed.y << (std::isfinite(point.changedSnr) ? point.changedSnr : NAN);
        names << toQt(layerLabel(report.layers[point.layer]));
    }
    changed.x = now.x;
    plot.series << now;
    if (hasChanges) plot.series << changed;
    plot.formatX = [names](double x) { return names.value(qRound(x)); };
    return plot;
}

}  // namespace

struct QuantCharts::Drawn {
    Inspection inspection;
    Profile profile;
    std::shared_ptr<const Slice> slice;  ///< null if the layer has no tensor to show
};

QuantCharts::QuantCharts()
    : chart_(makeCombo(tr("Chart of the layer"), {tr("Values"), tr("Error by layer"), tr("Heatmap")})),
      input_(makeCombo(tr("Inputs, the worst first"))),
      worse_(makeButton("‹", tr("Show the next worse input"))),
      better_(makeButton("›", tr("Show the next better input"))),
      pages_(new QStackedWidget),
      histogram_(new Plot),
      curve_(new Plot),
      heatmap_(new HeatmapView) {
    histogram_->setAccessibleName(tr("Histogram of the layer"));
    histogram_->setToolTip(tr("Drag the handles to try another range; double-click to take that back"));
    curve_->setAccessibleName(tr("Simulated error by layer"));
    heatmap_->setAccessibleName(tr("Simulated heatmap of the layer"));
    input_->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    for (QWidget* page : std::initializer_list<QWidget*>{histogram_, curve_, heatmap_}) pages_->addWidget(page);
    QVBoxLayout* column = makeColumn(this);
    QHBoxLayout* row = makeRow({chart_, worse_, input_, better_});
    row->setStretchFactor(input_, 1);
    column->addLayout(row);
    column->addWidget(pages_, 1);

    const auto showInput = [this](int place) {
        if (place < 0 || place >= input_->count()) return;
        input_->setCurrentIndex(place);
        const MethodRun& picked = report_->model->run(input_->currentData().toULongLong());
        chosenInput_ = picked.number;
        if (picked.id) Q_EMIT runPicked(picked.id);
        // The histogram is of all inputs.
        if (chart_->currentIndex() == ValuesChart) chart_->setCurrentIndex(CurveChart);
        followChoice();
    };
    connect(chart_, &QComboBox::currentIndexChanged, this, &QuantCharts::followChoice);
    connect(input_, &QComboBox::activated, this, showInput);
    connect(worse_, &QToolButton::clicked, this, [=, this] { showInput(input_->currentIndex() - 1); });
    connect(better_, &QToolButton::clicked, this, [=, this] { showInput(input_->currentIndex() + 1); });
    connect(histogram_, &Plot::handlesMoved, this, &QuantCharts::rangeDragged);
    connect(histogram_, &Plot::handlesReset, this, &QuantCharts::rangeReset);
    connect(curve_, &Plot::picked, this, [this](double x) {
        if (const int place = qRound(x); place >= 0 && place < std::ssize(curveLayers_))
            Q_EMIT layerPicked(curveLayers_[place]);
    });
    connect(&inspecting_, &Job::failed, this, &QuantCharts::showMessage);
}

void QuantCharts::setReport(std::shared_ptr<const QuantReport> report) {
    report_ = std::move(report);
    layer_ = -1;
    curveLayers_.clear();
    input_->clear();
    for (const std::size_t run : report_ ? report_->worstRuns() : std::vector<std::size_t>()) {
        const QString text = toQt(runLabel(*report_, run) + ": " + qualityText(qualityOf({&report_->losses[run], 1})));
        input_->addItem(text, qulonglong{run});
        if (report_->model->run(run).number == chosenInput_) input_->setCurrentIndex(input_->count() - 1);
    }
    showMessage(report_ ? tr("Simulating…") : QString());
}

void QuantCharts::showRun(RunId run) {
    for (int place = 0; run && place < input_->count(); ++place) {
        if (report_->model->run(input_->itemData(place).toULongLong()).id != run || place == input_->currentIndex())
            continue;
        input_->setCurrentIndex(place);
        followChoice();
    }
}

void QuantCharts::showLayer(int layer, const Range& allowed, std::vector<QuantChange> changes) {
    layer_ = layer;
    changes_ = std::move(changes);
    histogram_->setData(layer < 0 ? PlotData() : quantHistogram(report_->layers[layer], allowed));
    followChoice();
}

void QuantCharts::followChoice() {
    pages_->setCurrentIndex(chart_->currentIndex());
    worse_->setEnabled(input_->currentIndex() > 0);
    better_->setEnabled(input_->currentIndex() + 1 < input_->count());
    inspecting_.cancel();
    if (layer_ < 0 || chart_->currentIndex() == ValuesChart) return;
    const std::size_t run = input_->currentData().toULongLong();
    inspecting_.start(
        [report = report_, run, layer = layer_, changes = changes_](Progress& progress) {
            Drawn drawn{inspect(*report, run, layer, changes, progress)};
            const auto& [floats, changed] = drawn.inspection.tensors;
            if (!floats.hasData() || !changed.hasData() || changed.count() == 0) return drawn;
            const ImageSource source{floats, changed};
            drawn.profile = profileOf(source, progress);
            drawn.slice = std::make_shared<const Slice>(source, defaultSlice(changed.shape(), drawn.profile.worst),
                                                        drawn.profile, progress);
            return drawn;
        },
        [this](const Drawn& drawn) { showDrawn(drawn); });
}

void QuantCharts::showDrawn(const Drawn& drawn) {
    using Map = ColourScale::Map;
    curveLayers_.clear();
    for (const Inspection::Point& point : drawn.inspection.curve) curveLayers_.push_back(point.layer);
    curve_->setData(quantCurve(*report_, drawn.inspection, !changes_.empty()));
    const auto marked = std::ranges::find(curveLayers_, layer_);
    curve_->setMarker(marked == curveLayers_.end() ? std::nullopt
                                                   : std::optional<double>(marked - curveLayers_.begin()));
    heatmap_->setContent({.slice = drawn.slice,
                          .message = tr("Its values could not be simulated."),
                          .titles = {tr("float"), changes_.empty() ? tr("as it is") : tr("changed"),
                                     toQt(titleOf(ErrorMetric::Absolute))},
                          .simulated = {true, true, false}});
    const Spread& values = drawn.profile.reference;
    if (values.low <= values.high)
        heatmap_->setScales(ColourScale(Map::Values, values.low, values.high),
                            ColourScale(Map::Errors, 0, drawn.profile.error.largest()));
}

void QuantCharts::showMessage(const QString& message) {
    curve_->setData({.message = message});
    heatmap_->setContent({.message = message});
}

void QuantCharts::paintAt(QPainter& painter, QSize size) {
    static_cast<Figure*>(pages_->currentWidget())->paintAt(painter, size);
}

QString QuantCharts::inputText() const {
    return chart_->currentIndex() == ValuesChart ? QString() : input_->currentText();
}

void QuantCharts::save(Viewpoint& viewpoint) const {
    viewpoint.layerInput = chosenInput_;
    viewpoint.layerChart = quantChartNames[chart_->currentIndex()];
}

void QuantCharts::restore(const Viewpoint& viewpoint) {
    chosenInput_ = viewpoint.layerInput;
    const auto* name = std::ranges::find(quantChartNames, viewpoint.layerChart);
    chart_->setCurrentIndex(name == quantChartNames.end() ? ValuesChart
                                                          : static_cast<int>(name - quantChartNames.begin()));
}

}  // namespace etscope
