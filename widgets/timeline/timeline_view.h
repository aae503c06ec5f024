#pragma once

#include <QStaticText>
#include <memory>
#include <optional>
#include <unordered_map>

#include "widgets/figure.h"
#include "widgets/timeline/timeline_data.h"

class QMenu;

namespace etscope {

/// As much of a slice's label as fits in `width`.
QString sliceLabel(const QFontMetrics& metrics, const QString& label, int width);

/// Nested events of one or two sides on one time axis. Slices too narrow to see are folded into the worst of them,
/// so its cost follows the pixels, whatever the number of events.
class TimelineView : public Figure {
    Q_OBJECT

public:
    using Range = std::array<double, 2>;

    explicit TimelineView(QWidget* parent = nullptr);

    void setData(std::shared_ptr<const TimelineData> data);
    const TimelineData* data() const { return data_.get(); }
    void setColours(TimelineColours colours);
    /// With `reveal`, scrolls to the row's slice if none is in view.
    void setSelection(int row, bool reveal = false);
    int selection() const { return selection_; }

    /// Shows a stretch of time, or with none, everything.
    void setRange(std::optional<Range> range);
    std::optional<Range> chosenRange() const { return range_; }
    Range range() const;
    /// Zooms with W and S, pans with A and D, and fits with F. Returns whether the key is one of them.
    bool navigate(int key);
    /// What the measured stretch holds; empty if there is none.
    QString measurement() const;

    /// Adds the commands for that point of the widget.
    void fillMenu(QMenu& menu, QPointF point);

    double xOf(double time) const;
    QRectF laneRect(std::size_t lane) const;

Q_SIGNALS:
    /// `run` is that of the slice that was clicked, on `side`.
    void picked(int row, Side side, int run);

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
    struct Layout {
        QRectF overview;
        QRectF ruler;
        QRectF links;
        QRectF legend;
        std::vector<QRectF> lanes;
        std::vector<QRectF> memory;
    };
    struct Hit {
        const TimelineLane* lane = nullptr;
        const TimelineSlice* slice = nullptr;
    };
    enum class Drag { None, Pending, Measure, Pan, Overview };

    Layout layout() const;
    double left() const;
    double trackWidth() const;
    double timeAt(double x) const;
    Hit hitAt(QPointF point) const;
    /// The selected op's call that is nearest to the view, or null.
    const TimelineSlice* selectedSlice() const;
    void zoomAround(double factor, double time);
    void pan(double ticks);
    /// Shows a stretch with a margin on each side.
    void zoomTo(Range stretch);
    void pickAt(QPointF point);
    QString describe(const Hit& hit) const;

    // In timeline_painting.cpp.
    QColor colourOf(const TimelineSlice& slice, std::optional<Side> side = {}) const;
    void drawOverview(QPainter& painter, const QRectF& area) const;
    void drawRuler(QPainter& painter, const Layout& places) const;
    void drawLane(QPainter& painter, const TimelineLane& lane, const QRectF& area) const;
    void drawLabel(QPainter& painter, const TimelineSlice& slice, const QRectF& box, const QColor& fill) const;
    void drawLinks(QPainter& painter, const QRectF& area) const;
    void drawMemory(QPainter& painter, const MemoryLane& lane, const QRectF& area) const;
    void drawNames(QPainter& painter, const Layout& places) const;
    void drawLegend(QPainter& painter, const QRectF& area) const;
    void drawMeasurement(QPainter& painter, const Layout& places) const;

    std::shared_ptr<const TimelineData> data_;
    TimelineColours colours_;
    int selection_ = -1;
    std::optional<Range> range_;
    std::optional<Range> measured_;
    Drag drag_ = Drag::None;
    QPointF pressedAt_;
    /// Laying text out is the dearest part of a frame. By label and the room for it.
    mutable std::unordered_map<std::uint64_t, QStaticText> texts_;
};

}  // namespace etscope
