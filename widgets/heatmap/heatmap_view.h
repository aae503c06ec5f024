#pragma once

#include <QTimer>
#include <optional>

#include "core/session/viewpoint.h"
#include "widgets/figure.h"
#include "widgets/heatmap/colour_scale.h"
#include "widgets/heatmap/heatmap_content.h"

namespace etscope {

/// Reference, target and error side by side, with one zoom and one picked element. The two sides can share a pane.
/// Its cost follows the pixels, whatever the size of the tensor.
class HeatmapView : public Figure {
    Q_OBJECT

public:
    enum Pane { ReferencePane, TargetPane, ErrorPane };

    explicit HeatmapView(QWidget* parent = nullptr);

    void setContent(HeatmapContent content);
    const HeatmapContent& content() const { return content_; }
    /// The values that a pane shows. The content must have a slice.
    const Pyramid& planeOf(Pane pane) const;
    /// The ends of `locked` scales need not be those of the tensor.
    void setScales(const ColourScale& values, const ColourScale& errors, bool locked = false);
    const ColourScale& scaleOf(Pane pane) const { return pane == ErrorPane ? errors_ : values_; }

    /// A flicker that is set stands still.
    void setMix(SideMix mix);
    const SideMix& mix() const { return mix_; }
    /// Chooses a mode as the user does: a flicker then alternates by itself, until a side is chosen by hand.
    void chooseMode(SideMix::Mode mode);
    /// What is written over a pane. For one that both sides share, it says which is showing.
    QString titleOf(Pane pane) const;

    /// A zoom of 1 fits the slice. The centre is a share of its width and height.
    void setViewport(double zoom, QPointF centre);
    double zoom() const { return zoom_; }
    QPointF centre() const { return centre_; }
    /// Scrolls the element into view; with `closeUp`, also zooms until it can be told from its neighbours.
    void pick(const std::optional<Shape>& index, bool closeUp = false);
    const std::optional<Shape>& picked() const { return picked_; }
    /// Zooms with W and S, pans with A and D, and fits with F. Returns whether the key is one of them.
    bool navigate(int key);

    /// Where a cell is drawn.
    QRectF cellRect(Pane pane, Cell cell) const;
    /// Where a wipe's divider is drawn.
    QLineF dividerLine() const;
    /// The element that is drawn at a point, or where cells are too small to aim at, the worst one near it.
    std::optional<Shape> indexAt(QPointF point) const;

Q_SIGNALS:
    /// The element under the cursor, or else the picked one; none if there is neither.
    void pointed(const std::optional<etscope::Shape>& index);
    /// The user has chosen another mode.
    void modeChosen();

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
    bool isMixed() const { return mix_.mode != SideMix::Mode::Beside && content_.slice->source().reference; }
    /// The part of a pane's frame in which it is seen, which in a mix may be none.
    Frame seenFrameOf(Pane pane) const;
    /// Where the titles of a pane go.
    QRectF titleRect(Pane pane) const;
    /// The room between the titles and the cells, for the numbers of tiles whose own are out of sight.
    double stripHeight() const;
    /// Whether a wipe's divider is within reach of a point.
    bool grabsDivider(QPointF point) const;
    void moveDivider(double share);
    void showOtherSide();
    std::optional<Pane> paneAt(QPointF point) const;
    void zoomAround(double factor, QPointF point);
    void pan(QPointF pixels);
    void step(int columns, int rows);
    /// The coarsest level whose cells cover a pixel each, so that every one is drawn.
    int levelFor(const Frame& frame, double pixelRatio) const;

    // In heatmap_painting.cpp.
    void drawCells(QPainter& painter, Pane pane, const Frame& frame) const;
    void drawNumbers(QPainter& painter, Pane pane, const Frame& frame) const;
    void drawTitle(QPainter& painter, Pane pane, const QString& place) const;
    void drawDivider(QPainter& painter) const;
    void drawMarks(QPainter& painter, Pane pane, const Frame& frame) const;
    void drawLegend(QPainter& painter, Pane pane, const QRectF& bar) const;

    // In heatmap_indices.cpp.
    /// The width that the indices of the rows need.
    double rowIndexWidth() const;
    void drawTicks(QPainter& painter, const Frame& frame, Qt::Orientation along) const;
    /// Returns whether each tile in sight has got its number. With `mayCover`, a number may lie over its tile.
    bool drawTileLabels(QPainter& painter, const Frame& frame, bool mayCover) const;
    /// Where the slice lies in the tensor, as "[0, 37, :, :]", or which tiles are in sight. Empty if that goes without
    /// saying.
    QString placeText(bool tilesAreNumbered) const;
    /// The tiles that are at least partly in sight.
    std::vector<std::size_t> tilesIn(const Frame& frame) const;

    HeatmapContent content_;
    ColourScale values_;
    ColourScale errors_;
    bool locked_ = false;
    SideMix mix_;
    QTimer flicker_;
    double zoom_ = 1;
    QPointF centre_ = {0.5, 0.5};
    std::optional<Shape> picked_;
    std::optional<Shape> hovered_;
    std::optional<QPointF> pressedAt_;
    bool dragged_ = false;
    bool wiping_ = false;  ///< the divider is being dragged
};

}  // namespace etscope
