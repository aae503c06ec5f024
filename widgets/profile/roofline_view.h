#pragma once

#include "core/profile/time_profile.h"
#include "widgets/figure.h"

class QMenu;

namespace etscope {

/// Each layer's multiply-adds in a second against those for each byte, under the roof of the peak rates.
class RooflineView : public Figure {
    Q_OBJECT

public:
    explicit RooflineView(QWidget* parent = nullptr);

    /// The profile may be null, and must outlive the view or the next call. `given` says which peaks are the user's.
    void setProfile(const TimeProfile* profile, std::array<bool, 2> given = {});
    void setSelection(int layer);
    bool isEmpty() const { return dots_.empty(); }
    /// Where a layer's dot is drawn, if it has one.
    std::optional<QPointF> placeOf(int layer) const;
    /// Adds the commands for that point of the widget.
    void fillMenu(QMenu& menu, QPointF point);

Q_SIGNALS:
    void picked(int layer);

protected:
    void draw(QPainter& painter) override;
    bool event(QEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;

private:
    struct Dot {
        int layer = 0;
        QPointF at;  ///< as logarithms
        double radius = 0;
    };

    QRectF frame() const;
    QPointF pixelOf(QPointF at) const;
    int layerAt(QPointF point) const;
    void drawAxes(QPainter& painter) const;
    void drawRoof(QPainter& painter, QList<QRectF>& taken) const;

    const TimeProfile* profile_ = nullptr;
    std::array<bool, 2> given_{};
    std::vector<Dot> dots_;  ///< the costliest first
    int tooShort_ = 0;       ///< layers that have no dot, since their clock is too coarse for a rate
    QRectF range_;
    int selection_ = -1;
};

}  // namespace etscope
