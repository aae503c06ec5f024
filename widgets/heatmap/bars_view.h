#pragma once

#include "widgets/heatmap/heatmap_view.h"

namespace etscope {

/// A short vector as bars: the two sides next to each other, and their error below. It draws the content of a heatmap,
/// on that one's scales, and picks its elements.
class BarsView : public Figure {
    Q_OBJECT

public:
    using Pane = HeatmapView::Pane;

    explicit BarsView(HeatmapView& heatmap);

    /// Whether a tensor of that shape is a vector with room for a bar for each element.
    static bool suits(const Shape& shape);
    /// Where the bar of the element at a position is drawn.
    QRectF barRect(Pane pane, std::int64_t position) const;
    std::optional<Shape> indexAt(QPointF point) const;

protected:
    void draw(QPainter& painter) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void leaveEvent(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    /// Whether the heatmap has a tensor that suits.
    bool hasVector() const;
    const ImageSource& source() const { return heatmap_.content().slice->source(); }
    /// The area of a pane's chart. The two sides share one chart.
    QRectF chartOf(Pane pane) const;
    /// The width that one element has in a chart.
    QRectF slotOf(Pane pane, std::int64_t position) const;
    /// The ends of a chart's axis, which always has 0.
    std::array<double, 2> rangeOf(Pane pane) const;
    double yOf(Pane pane, double value) const;
    float valueOf(const Pyramid& plane, std::int64_t position) const;

    void drawAxis(QPainter& painter, Pane pane) const;
    void drawBars(QPainter& painter, Pane pane) const;
    void drawTitles(QPainter& painter) const;
    void drawIndices(QPainter& painter) const;

    HeatmapView& heatmap_;
};

}  // namespace etscope
