#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "core/image/slice.h"
#include "core/replay/cause.h"
#include "widgets/figure.h"
#include "widgets/heatmap/colour_scale.h"

namespace etscope {

struct HeatmapContent {
    std::shared_ptr<const Slice> slice;  ///< null shows the message
    QString message;
    std::array<QString, 3> titles;  ///< reference, target, error
    std::vector<Box> region;        ///< where the fault lies
    bool hasNan = false;
    bool hasInf = false;
    std::array<bool, 3> simulated{};
};

/// Reference, target and error side by side, with one zoom and one picked element.
/// Its cost follows the pixels, whatever the size of the tensor.
class HeatmapView : public Figure {
    Q_OBJECT

public:
    enum Pane { ReferencePane, TargetPane, ErrorPane };

    explicit HeatmapView(QWidget* parent = nullptr);

    void setContent(HeatmapContent content);
    const HeatmapContent& content() const { return content_; }
    void setScales(const ColourScale& values, const ColourScale& errors);

    /// A zoom of 1 fits the slice. The centre is a share of its width and height.
    void setViewport(double zoom, QPointF centre);
    double zoom() const { return zoom_; }
    QPointF centre() const { return centre_; }
    /// Scrolls the element into view; with `closeUp`, also zooms until it can be told from its neighbours.
    void pick(const std::optional<Shape>& index, bool closeUp = false);
    const std::optional<Shape>& picked() const { return picked_; }
    /// W, A, S, D and F. Returns whether the key is one of them.
    bool navigate(int key);

    /// Where a cell is drawn.
    QRectF cellRect(Pane pane, Cell cell) const;

Q_SIGNALS:
    /// The element under the cursor, or else the picked one; none if there is neither.
    void pointed(const std::optional<etscope::Shape>& index);

protected:
    void draw(QPainter& painter) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void leaveEvent(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    /// Where one pane's cells lie on the canvas.
    struct Frame {
        QRectF area;     ///< the part of the canvas that shows cells
        QPointF origin;  ///< of cell (0, 0)
        QSizeF cell;

        QRectF rectOf(Cell first, double columns = 1, double rows = 1) const;
        /// The first visible cell and the one after the last.
        std::pair<Cell, Cell> visible(const Slice& slice) const;
    };

    std::vector<Pane> panes() const;
    Frame frameOf(Pane pane) const;
    const Pyramid& planeOf(Pane pane) const;
    const ColourScale& scaleOf(Pane pane) const { return pane == ErrorPane ? errors_ : values_; }
    std::optional<Pane> paneAt(QPointF point) const;
    std::optional<Shape> indexAt(QPointF point) const;
    void zoomAround(double factor, QPointF point);
    void pan(QPointF pixels);
    void step(int columns, int rows);
    /// The coarsest level whose cells cover a pixel each, so that every one is drawn.
    int levelFor(const Frame& frame, double pixelRatio) const;

    // In heatmap_painting.cpp.
    void drawCells(QPainter& painter, Pane pane, const Frame& frame) const;
    void drawNumbers(QPainter& painter, Pane pane, const Frame& frame) const;
    void drawTileLabels(QPainter& painter, const Frame& frame) const;
    void drawMarks(QPainter& painter, Pane pane, const Frame& frame) const;
    void drawTicks(QPainter& painter, const Frame& frame, bool withRows) const;
    void drawLegend(QPainter& painter, Pane pane, const QRectF& bar) const;

    HeatmapContent content_;
    ColourScale values_;
    ColourScale errors_;
    double zoom_ = 1;
    QPointF centre_ = {0.5, 0.5};
    std::optional<Shape> picked_;
    std::optional<Shape> hovered_;
    std::optional<QPointF> pressedAt_;
    bool dragged_ = false;
};

}  // namespace etscope
