#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "widgets/figure.h"

namespace etscope {

/// A generation: figures for each step, and each layer's error in it. NaN stands for what is not known.
struct TokenChart {
    struct Step {
        int run = 0;
        QString fed;
        QString tip;
        double kl = NAN;
        double snr = NAN;
        bool broken = false;  ///< its logits are not finite
        bool flips = false;
        bool fails = false;
        bool parted = false;  ///< the sides were fed differently
    };
    struct Cell {
        double snr = NAN;
        int op = -1;  ///< the row of its worst op
        bool simulated = false;
        bool suspect = false;
    };
    struct Layer {
        QString name;
        QString block;  ///< stands for its layers where there is no room for them all
        std::vector<Cell> cells;
    };

    std::vector<Step> steps;
    std::vector<Layer> layers;
    std::optional<double> maxKl;
    QString message;  ///< in place of the steps or the layers, if there are none
};

/// The KL and the SNR of the logits by step, over a map of layer against step.
class TokenView : public Figure {
    Q_OBJECT

public:
    explicit TokenView(QWidget* parent = nullptr);

    void setChart(TokenChart chart);
    const TokenChart& chart() const { return chart_; }
    /// Selects a step and a layer by their places in the chart; -1 for none.
    void setSelection(int step, int layer);
    /// Zooms with W and S, pans with A and D, and fits with F.
    void navigate(int key);
    /// The cell that holds that layer in that step.
    QRectF rectOf(int step, int layer) const;
    /// The height at which every layer has a line of its own.
    int fullHeight() const;

Q_SIGNALS:
    /// The layer is -1 outside the map.
    void picked(int step, int layer);

protected:
    void draw(QPainter& painter) override;
    bool event(QEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    /// Layers or steps from `first` up to `end`, which are drawn as one.
    struct Span {
        int first = 0;
        int end = 0;
    };
    struct Layout {
        QRectF fed, kl, snr, map, axis, legend;
        std::vector<Span> columns, bands;

        QRectF column(const QRectF& lane, std::size_t index) const;
        QRectF cell(std::size_t columnIndex, std::size_t band) const;
    };

    Layout layOut() const;
    /// The step and the layer of the worst cell in those spans.
    std::pair<int, int> worstIn(Span steps, Span layers) const;
    std::pair<int, int> placeAt(QPointF point) const;
    void drawLanes(QPainter& painter, const Layout& at) const;
    void drawMap(QPainter& painter, const Layout& at) const;
    void drawLabels(QPainter& painter, const Layout& at) const;
    void drawLegend(QPainter& painter, const Layout& at) const;

    TokenChart chart_;
    Span shown_;
    int step_ = -1;
    int layer_ = -1;
};

}  // namespace etscope
