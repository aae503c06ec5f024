#include "app/gui/panels/tensor_plots.h"

#include <QHBoxLayout>
#include <QPainter>

#include "widgets/plots/charts.h"

namespace etscope {

TensorPlots::TensorPlots(QWidget* parent)
    : QStackedWidget(parent),
      histograms_{new Plot, new Plot},
      profiles_{new Plot, new Plot, new Plot, new Plot},
      scatter_(new Plot) {
    const auto addPage = [this](std::span<Plot* const> plots) {
        auto* page = new QWidget;
        auto* row = new QHBoxLayout(page);
        row->setContentsMargins({});
        row->setSpacing(0);
        for (Plot* plot : plots) row->addWidget(plot);
        addWidget(page);
    };
    addPage(histograms_);
    addPage(profiles_);
    addPage({&scatter_, 1});
    scatter_->setAccessibleName(tr("Target against reference"));
    for (const int which : {0, 1}) {
        histograms_[which]->setAccessibleName(which == 0 ? tr("Histogram of values") : tr("Histogram of errors"));
        histograms_[which]->setToolTip(tr("Drag the handles to set the range of the colours; double-click to reset"));
        connect(histograms_[which], &Plot::handlesMoved, this, [this, which](double low, double high) {
            Q_EMIT rangeChosen(which == 1, Range{low, high});
        });
        connect(histograms_[which], &Plot::handlesReset, this,
                [this, which] { Q_EMIT rangeChosen(which == 1, std::nullopt); });
    }
    for (std::size_t i = 0; i < profiles_.size(); ++i) {
        profiles_[i]->setAccessibleName(tr("Profile along an axis"));
        profiles_[i]->setMinimumWidth(60);
        connect(profiles_[i], &Plot::picked, this, [this, i](double x) { Q_EMIT indexPicked(axes_[i], qRound64(x)); });
    }
}

void TensorPlots::showProfile(const Profile& profile, const HeatmapContent& content, bool logarithmic, Range values,
                              Range errors) {
    const ImageSource& source = content.slice->source();
    const bool paired = source.reference.has_value();
    std::array plots = {valueHistogram(profile, paired, logarithmic && !paired),
                        errorHistogram(profile, source.metric, logarithmic)};
    // The tensor that is drawn as the target may be the reference's own.
    const auto inkSides = [&](PlotData plot) {
        for (PlotSeries& series : plot.series) {
            if (series.colour == theme().reference || series.colour == theme().target)
                series.colour = content.inkOf(series.colour == theme().target ? Target : Reference);
        }
        return plot;
    };
    plots[0].handles = values;
    if (source.metric != ErrorMetric::Mask) plots[1].handles = errors;
    for (const int which : {0, 1}) histograms_[which]->setData(inkSides(std::move(plots[which])));
    histograms_[1]->setVisible(paired);
    scatter_->setData(inkSides(scatterPlot(profile)));
    int axis = source.target.rank();
    for (std::size_t i = profiles_.size(); i-- > 0;) {
        do --axis;
        while (axis >= 0 && source.target.shape()[axis] < 2);
        axes_[i] = axis;
        profiles_[i]->setData(axis < 0 ? PlotData{.message = tr("A single element has no axes.")}
                                       : axisProfile(profile, axis, paired));
        profiles_[i]->setVisible(axis >= 0 || i + 1 == profiles_.size());
    }
}

void TensorPlots::markIndex(const std::optional<etscope::Shape>& index) {
    for (std::size_t i = 0; i < profiles_.size(); ++i) {
        profiles_[i]->setMarker(index && axes_[i] >= 0 && axes_[i] < std::ssize(*index)
                                    ? std::optional(static_cast<double>((*index)[axes_[i]]))
                                    : std::nullopt);
    }
}

void TensorPlots::paintAt(QPainter& painter, QSize size) {
    QList<Plot*> plots = currentWidget()->findChildren<Plot*>();
    plots.removeIf([](const Plot* plot) { return plot->isHidden(); });
    const int each = size.width() / static_cast<int>(plots.size());
    for (Plot* plot : plots) {
        plot->paintAt(painter, {each, size.height()});
        painter.translate(each, 0);
    }
}

}  // namespace etscope
