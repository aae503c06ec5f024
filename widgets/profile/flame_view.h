#pragma once

#include "core/profile/flame.h"
#include "widgets/figure.h"

class QMenu;

namespace etscope {

/// Modules from the top down, each as wide as its time. Against a reference, colour shows what changed.
class FlameView : public Figure {
    Q_OBJECT

public:
    explicit FlameView(QWidget* parent = nullptr);

    /// The profile and the change must outlive the view, or the next call. Either may be null.
    void setProfile(const TimeProfile* profile, const ProfileChange* change);
    void setSelection(int layer);
    /// The height at which every row has room.
    int fullHeight() const;
    /// Where a layer is drawn; empty if it is not.
    QRectF rectOfLayer(int layer) const;
    /// Each frame's name and figure as they are written on it, the root first.
    QStringList captions() const;
    /// Adds the commands for that point of the widget.
    void fillMenu(QMenu& menu, QPointF point);

Q_SIGNALS:
    void picked(int layer);

protected:
    void draw(QPainter& painter) override;
    bool event(QEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    QRectF rectOf(const FlameFrame& frame) const;
    int frameAt(QPointF point) const;
    QColor colourOf(const FlameFrame& frame) const;
    QString figureOf(const FlameFrame& frame) const;
    QString describe(const FlameFrame& frame) const;
    void zoomTo(int frame);
    void drawLegend(QPainter& painter) const;

    const TimeProfile* profile_ = nullptr;
    const ProfileChange* change_ = nullptr;
    std::vector<FlameFrame> frames_;
    int rows_ = 1;
    int zoomed_ = 0;  ///< the frame that fills the width
    int selection_ = -1;
};

/// What a layer's colour says of it, in the flame graph and the roofline alike.
enum class LayerTint { Product, OtherOp, Movement, Fallback, Overhead };

LayerTint tintOf(const TimedLayer& layer, const TimeProfile& profile);
QColor colourOf(LayerTint tint);
/// A layer's name, time and rates, for a tool tip.
QString layerTip(const TimedLayer& layer, const TimeProfile& profile);

}  // namespace etscope
