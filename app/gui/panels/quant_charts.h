#pragma once

#include <QWidget>

#include "app/gui/shell/job.h"
#include "app/gui/shell/view.h"
#include "core/quant/inspection.h"

class QComboBox;
class QStackedWidget;
class QToolButton;

namespace etscope {

class HeatmapView;
class Plot;

/// The chosen quantiser's histogram, and for one input the error from layer to layer and the layer's heatmap. All
/// three follow the changes that are being tried.
class QuantCharts : public QWidget {
    Q_OBJECT

public:
    QuantCharts();

    /// Lists the report's inputs, the worst first. The report may be null.
    void setReport(std::shared_ptr<const QuantReport> report);
    /// Chooses that input, if the inputs are those of the capture's runs.
    void showRun(RunId run);
    /// `allowed` is the layer's range with the changes. A layer of -1 shows nothing.
    void showLayer(int layer, const Range& allowed, std::vector<QuantChange> changes);
    void paintAt(QPainter& painter, QSize size);
    /// For a caption: the input that the chart is of, if it is of one.
    QString inputText() const;

    void save(Viewpoint& viewpoint) const;
    void restore(const Viewpoint& viewpoint);

Q_SIGNALS:
    void rangeDragged(double low, double high);
    void rangeReset();
    void runPicked(etscope::RunId run);
    void layerPicked(int layer);

private:
    struct Drawn;

    void followChoice();
    void showDrawn(const Drawn& drawn);
    void showMessage(const QString& message);

    QComboBox* chart_;
    QComboBox* input_;
    QToolButton* worse_;
    QToolButton* better_;
    QStackedWidget* pages_;
    Plot* histogram_;
    Plot* curve_;
    HeatmapView* heatmap_;
    std::shared_ptr<const QuantReport> report_;
    std::optional<int> chosenInput_;  ///< the number of the input that the user chose
    int layer_ = -1;
    std::vector<QuantChange> changes_;
    std::vector<int> curveLayers_;
    Job inspecting_;
};

}  // namespace etscope
