#pragma once

#include <QImage>
#include <QStaticText>

#include "widgets/figure.h"
#include "widgets/graph/graph_layout.h"

namespace etscope {

/// How one item of a graph is drawn.
struct GraphLook {
    QColor fill;
    QString figure;  ///< its SNR, share or change
    QString time;
    double urgency = 0;
    bool found = false;
};

struct GraphPane {
    std::shared_ptr<const GraphLayout> layout;  ///< null for a side that is not there
    QString title;
    std::vector<GraphLook> looks;  ///< for each item
};

/// The graphs of one or two sides, which follow each other. Its cost follows what is in sight.
class GraphView : public Figure {
    Q_OBJECT

public:
    using Legend = std::vector<std::pair<QString, QColor>>;

    explicit GraphView(QWidget* parent = nullptr);

    /// The box with the cursor stays where it is on the screen.
    void setPanes(std::array<GraphPane, 2> panes, Legend legend);
    const GraphLayout* layoutOf(Side side) const { return panes_[side].layout.get(); }
    void setMessage(const QString& message);
    /// Scrolls to the row if it is out of sight.
    void setSelection(int row);

    /// A zoom of 0 leaves it to the view: all of the graph if that can be read, else what is around the selection.
    void setViewport(double zoom, QPointF centre);
    double chosenZoom() const { return zoom_; }
    double zoom() const;
    /// The point of the target's layout that lies in the middle of its pane.
    QPointF centre() const;
    /// Zooms with W and S, pans with A and D, and fits with F. Returns whether the key is one of them.
    bool navigate(int key);

    /// Where a box is drawn.
    QRectF boxRect(Side side, int box) const { return transformOf(side).mapRect(layoutOf(side)->boxes[box].rect); }
    QRectF minimapRect() const;
    Side sideAt(QPointF point) const { return boxAt(point).first; }
    /// The innermost item that is drawn at a point, or null.
    const OpGraph::Item* itemAt(QPointF point) const;
    /// The item that the arrow keys move from, or null.
    const OpGraph::Item* current() const { return cursor_ < 0 ? nullptr : &layoutOf(cursorSide_)->itemOf(cursor_); }

Q_SIGNALS:
    void picked(int row);
    /// The group with that key is to be folded or unfolded.
    void toggled(const std::string& key);

protected:
    void draw(QPainter& painter) override;
    bool event(QEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    enum class Drag { None, Pending, Pan, Minimap };

    QRectF areaOf(Side side) const;
    QTransform transformOf(Side side) const;
    /// The largest zoom that shows all of the graph in those directions.
    double fittingZoom(Qt::Orientations directions = Qt::Horizontal | Qt::Vertical) const;
    /// Ties places in the target to those in the reference that stand for the same.
    void findAnchors();
    QPointF counterpartOf(QPointF point) const;
    /// The side, and the innermost box or -1.
    std::pair<Side, int> boxAt(QPointF point) const;
    void moveCursor(Side side, int box);
    /// Moves the cursor to a box, and picks its row even if it is a partition.
    void pickBox(Side side, int box);
    void scrollTo(Side side, int box);
    int neighbour(int key) const;
    void pan(QPointF pixels);
    void zoomAround(double factor, QPointF point);

    // In graph_painting.cpp.
    void drawPane(QPainter& painter, Side side);
    void drawGroupNames(QPainter& painter, const GraphLayout& layout, const QRectF& seen) const;
    void drawHeading(QPainter& painter, Side side, const QRectF& seen) const;
    void drawLink(QPainter& painter, const GraphLayout::Link& link, bool chosen, const QRectF& seen) const;
    void drawBox(QPainter& painter, Side side, int index, const QRectF& seen) const;
    void drawWords(QPainter& painter, const QString& text, const QRectF& area, Qt::Alignment alignment) const;
    void drawMinimap(QPainter& painter);
    void drawLegend(QPainter& painter) const;

    std::array<GraphPane, 2> panes_;
    Legend legend_;
    QString message_;
    std::vector<std::array<QPointF, 2>> anchors_;  ///< going down on both sides
    int selection_ = -1;
    Side cursorSide_ = Target;
    int cursor_ = -1;
    double zoom_ = 0;
    QPointF centre_;
    Drag drag_ = Drag::None;
    QPointF pressedAt_;
    QImage minimap_;
    /// Laying text out is the dearest part of a frame. By text, width and size of the font.
    mutable std::map<std::tuple<QString, int, int>, QStaticText> texts_;
};

}  // namespace etscope
