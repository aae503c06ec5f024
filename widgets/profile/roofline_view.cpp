#include "widgets/profile/roofline_view.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QMenu>
#include <QMouseEvent>
#include <QPainter>
#include <QToolTip>

#include "core/base/text.h"
#include "widgets/profile/flame_view.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

/// The powers of ten within a range of logarithms, with 2 and 5 times each where it is short.
std::vector<double> logTicks(double low, double high, double pixels) {
    constexpr int roomyDecade = 110;  // in pixels
    std::vector<double> ticks;
    for (int power = static_cast<int>(std::floor(low)); power <= high; ++power) {
        for (const double factor : {1, 2, 5}) {
            const double at = power + std::log10(factor);
            if (at >= low && at <= high && (factor == 1 || pixels / (high - low) > roomyDecade)) ticks.push_back(at);
        }
    }
    return ticks;
}

}  // namespace

RooflineView::RooflineView(QWidget* parent) : Figure(parent) {
    setMinimumSize(140, 90);
    setAccessibleName(tr("Roofline"));
}

void RooflineView::setProfile(const TimeProfile* profile, std::array<bool, 2> given) {
    profile_ = profile;
    given_ = given;
    tooShort_ = 0;
    dots_.clear();
    QPolygonF points;
    for (const TimedLayer& layer : profile ? profile->counted() : std::span<const TimedLayer>()) {
        if (!(layer.rate(layer.macs) > 0 && layer.bytes > 0)) continue;
        if (!layer.hasSoundRate()) {
            ++tooShort_;
            continue;
        }
        points << QPointF(std::log10(*layer.macs / *layer.bytes), std::log10(*layer.rate(layer.macs) / 1e9));
        dots_.push_back({static_cast<int>(&layer - profile->layers.data()), points.back(),
                         3 + 13 * std::sqrt(profile->shareOf(layer).value_or(0))});
    }
    if (!dots_.empty() && profile->peakMacs && profile->peakBytes)
        points << QPointF(std::log10(*profile->peakMacs / *profile->peakBytes), std::log10(*profile->peakMacs / 1e9));
    range_ = points.boundingRect().adjusted(-0.4, -0.3, 0.4, 0.3);
    update();
}

void RooflineView::setSelection(int layer) {
    selection_ = layer;
    update();
}

QRectF RooflineView::frame() const {
    return QRectF(QPointF(), QSizeF(canvas())).adjusted(60, 10, -12, -2 * fontMetrics().height() - 8);
}

QPointF RooflineView::pixelOf(QPointF at) const {
    const QRectF box = frame();
    return {box.left() + box.width() * (at.x() - range_.left()) / range_.width(),
            box.bottom() - box.height() * (at.y() - range_.top()) / range_.height()};
}

void RooflineView::drawAxes(QPainter& painter) const {
    const QRectF box = frame();
    const double line = painter.fontMetrics().height();
    const auto rule = [&](QLineF along, QRectF place, int alignment, double at) {
        painter.setPen(blend(theme().surface, theme().border, 0.5));
        painter.drawLine(along);
        painter.setPen(theme().faint);
        painter.drawText(place, alignment, toQt(formatNumber(std::pow(10, at), 4)));
    };
    for (const double at : logTicks(range_.left(), range_.right(), box.width())) {
        const double x = std::round(pixelOf({at, 0}).x());
        rule({x, box.top(), x, box.bottom()}, {x - 30, box.bottom() + 2, 60, line}, Qt::AlignCenter, at);
    }
    for (const double at : logTicks(range_.top(), range_.bottom(), 1.6 * box.height())) {
        const double y = std::round(pixelOf({0, at}).y());
        rule({box.left(), y, box.right(), y}, {0, y - line / 2, box.left() - 5, line},
             Qt::AlignRight | Qt::AlignVCenter, at);
    }
    painter.drawText(QRectF(box.left(), box.bottom() + line + 3, box.width(), line), Qt::AlignCenter,
                     tr("Multiply-adds per byte"));
    painter.save();
    painter.rotate(-90);
    painter.drawText(QRectF(-box.bottom(), 6, box.height(), line), Qt::AlignCenter, tr("GMAC/s"));
    painter.restore();
    painter.setPen(theme().border);
    painter.drawRect(box);
}

void RooflineView::drawRoof(QPainter& painter, QList<QRectF>& taken) const {
    if (!profile_->peakMacs || !profile_->peakBytes) return;
    const double top = std::log10(*profile_->peakMacs / 1e9);
    const double slope = std::log10(*profile_->peakBytes / 1e9);
    const QPointF ridge = pixelOf({top - slope, top});
    painter.setPen(QPen(theme().faint, 1.5));
    painter.drawPolyline(
        QPolygonF{pixelOf({range_.left(), range_.left() + slope}), ridge, QPointF(frame().right(), ridge.y())});
    const auto basis = [](bool given) { return given ? tr("given") : tr("best seen"); };
    const QString macs = toQt(formatNumber(*profile_->peakMacs / 1e9));
    const QString bytes = toQt(formatNumber(*profile_->peakBytes / 1e9));
    const QString text =
        given_[0] == given_[1]
            ? tr("Roof, %1: %2 GMAC/s, %3 GB/s").arg(basis(given_[0]), macs, bytes)
            : tr("Roof: %1 GMAC/s %2, %3 GB/s %4").arg(macs, basis(given_[0]), bytes, basis(given_[1]));
    QStringList notes = {text};
    const auto isAbove = [&](const Dot& dot) {
        constexpr double rounding = 1e-9;
        return dot.at.y() > std::min(top, dot.at.x() + slope) + rounding;
    };
    if (std::ranges::any_of(dots_, isAbove)) notes << tr("Layers ran faster than the given roof");
    if (tooShort_ > 0) notes << tr("Left out, too short to time: %1").arg(toQt(counted(tooShort_, "layer")));
    QRectF place = frame().adjusted(6, 2, -6, -4);
    for (const QString& note : notes) {
        const QRectF box = painter.boundingRect(place, Qt::AlignRight | Qt::AlignBottom, note);
        if (box.width() > place.width()) continue;
        painter.drawText(box, Qt::AlignRight | Qt::AlignBottom, note);
        taken << box;
        place.setBottom(box.top());
    }
}

void RooflineView::draw(QPainter& painter) {
    if (dots_.empty())
        return drawMessage(painter, profile_
                                        ? tr("A roofline needs products with known sizes, and their times in seconds.")
                                        : QString());
    drawAxes(painter);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setClipRect(frame());
    QList<QRectF> taken;
    drawRoof(painter, taken);
    for (const Dot& dot : dots_) {
        const QColor colour = colourOf(tintOf(profile_->layers[dot.layer], *profile_));
        painter.setPen(dot.layer == selection_ ? QPen(theme().text, 2) : QPen(colour.darker(140), 1));
        painter.setBrush(withAlpha(colour, 190));
        painter.drawEllipse(pixelOf(dot.at), dot.radius, dot.radius);
        taken << QRectF(pixelOf(dot.at) - QPointF(dot.radius, dot.radius), QSizeF(2 * dot.radius, 2 * dot.radius));
    }
    painter.setPen(theme().text);
    for (const Dot& dot : dots_) {
        const TimedLayer& layer = profile_->layers[dot.layer];
        const bool isCostliest = &dot - dots_.data() < 2;
        const bool isSlowForItsKind = layer.like && layer.p50 > 2 * *layer.like;
        if (!isCostliest && dot.layer != selection_ && !isSlowForItsKind) continue;
        const QString name = toQt(layer.title());
        const QSizeF size(painter.fontMetrics().horizontalAdvance(name) + 2, painter.fontMetrics().height());
        const double gap = dot.radius + 3;
        for (const QPointF corner :
             {QPointF(-size.width() / 2, gap), QPointF(gap, -size.height() / 2),
              QPointF(-gap - size.width(), -size.height() / 2), QPointF(gap - size.width(), gap),
              QPointF(-size.width() / 2, -gap - size.height()), QPointF(gap - size.width(), -gap - size.height())}) {
            const QRectF place(pixelOf(dot.at) + corner, size);
            if (!frame().contains(place) ||
                std::ranges::any_of(taken, [&](const QRectF& other) { return other.intersects(place); }))
                continue;
            painter.drawText(place, Qt::AlignCenter, name);
            taken << place;
            break;
        }
    }
}

std::optional<QPointF> RooflineView::placeOf(int layer) const {
    const auto found = std::ranges::find(dots_, layer, &Dot::layer);
    return found == dots_.end() ? std::nullopt : std::optional(pixelOf(found->at));
}

void RooflineView::fillMenu(QMenu& menu, QPointF point) {
    if (const int layer = layerAt(point); layer >= 0)
        menu.addAction(tr("Copy its name and rates"), this, [text = layerTip(profile_->layers[layer], *profile_)] {
            QGuiApplication::clipboard()->setText(text);
        });
}

int RooflineView::layerAt(QPointF point) const {
    // The smallest are drawn last, and lie on top.
    const auto found = std::find_if(dots_.rbegin(), dots_.rend(), [&](const Dot& dot) {
        return QLineF(pixelOf(dot.at), point).length() <= dot.radius + 2;
    });
    return found == dots_.rend() ? -1 : found->layer;
}

bool RooflineView::event(QEvent* event) {
    if (event->type() != QEvent::ToolTip) return Figure::event(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    const int layer = layerAt(help->pos());
    QToolTip::showText(help->globalPos(),
                       layer < 0 ? QString() : plainTip(layerTip(profile_->layers[layer], *profile_)), this);
    return true;
}

void RooflineView::mousePressEvent(QMouseEvent* event) {
    if (const int layer = layerAt(event->position()); layer >= 0) Q_EMIT picked(layer);
}

}  // namespace etscope
