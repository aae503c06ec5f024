#include "widgets/profile/flame_view.h"

#include <QMouseEvent>
#include <QPainter>
#include <QToolTip>

#include "core/base/text.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int flameMargin = 10;
constexpr int flameLegend = 26;
constexpr int flameRow = 34;

QColor ratioColour(double ratio) {
    const double strength = 0.3 + 0.6 * std::min(1.0, std::abs(std::log2(ratio)) / 2);
    return blend(theme().surface, ratio > 1 ? theme().fail : theme().reference, strength);
}

}  // namespace

LayerTint tintOf(const TimedLayer& layer, const TimeProfile& profile) {
    if (layer.role == TimedLayer::Role::Rest || layer.role == TimedLayer::Role::Call) return LayerTint::Overhead;
    if (layer.role == TimedLayer::Role::Kernel && profile.delegates) return LayerTint::Fallback;
    if (layer.is(Trait::Copies | Trait::Quantises | Trait::Dequantises | Trait::ChoosesScale))
        return LayerTint::Movement;
    return layer.is(Trait::Product) ? LayerTint::Product : LayerTint::OtherOp;
}

QColor colourOf(LayerTint tint) {
    // From Okabe and Ito's palette.
    const std::array<QColor, 5> colours = {0x56b4e9, 0x3fb894, 0xe6c84a, 0xe8834a, theme().neutral};
    return colours[static_cast<std::size_t>(tint)];
}

QString layerTip(const TimedLayer& layer, const TimeProfile& profile) {
    std::vector<std::string> lines = {
        layer.title(), formatTicks(layer.p50, layer.unit) +
                           (layer.basis == TimeBasis::Measured ? "" : " " + std::string(nameOf(layer.basis))) + ", " +
                           formatPercent(profile.shareOf(layer).value_or(0))};
    if (layer.rate(layer.macs) > 0) lines.back() += ", " + formatNumber(*layer.rate(layer.macs) / 1e9) + " GMAC/s";
    if (layer.rate(layer.bytes) > 0) lines.back() += ", " + formatNumber(*layer.rate(layer.bytes) / 1e9) + " GB/s";
    if (!layer.events.empty()) lines.push_back(joinSome(layer.events, 2) + (layer.exact ? "" : " (inferred)"));
    return toQt(join(lines, "\n"));
}

FlameView::FlameView(QWidget* parent) : Figure(parent) {
    setMinimumSize(160, 90);
    setAccessibleName(tr("Flame graph of modules"));
}

void FlameView::setProfile(const TimeProfile* profile, const ProfileChange* change) {
    profile_ = profile;
    frames_ = profile && profile->total() > 0 ? flameOf(*profile, change) : std::vector<FlameFrame>();
    rows_ = 1, zoomed_ = 0;
    for (const FlameFrame& frame : frames_) rows_ = std::max(rows_, frame.depth + 1);
    update();
}

void FlameView::setSelection(int layer) {
    selection_ = layer;
    update();
}

int FlameView::fullHeight() const {
    return flameMargin + flameRow * rows_ + flameLegend;
}

QRectF FlameView::rectOf(const FlameFrame& frame) const {
    const FlameFrame& whole = frames_[zoomed_];
    const double width = canvas().width() - 2 * flameMargin;
    const double row =
        std::min<double>(flameRow, (canvas().height() - flameMargin - flameLegend) / static_cast<double>(rows_));
    const auto pixel = [&](double time) {
        return std::round(flameMargin + width * std::clamp((time - whole.start) / whole.time, 0.0, 1.0));
    };
    return {QPointF(pixel(frame.start), std::round(flameMargin + row * frame.depth)),
            QPointF(pixel(frame.start + frame.time), std::round(flameMargin + row * (frame.depth + 1)))};
}

QRectF FlameView::rectOfLayer(int layer) const {
    for (const FlameFrame& frame : frames_) {
        // Against a reference, a frame is a whole group of layers.
        if (frame.layer >= 0 && layer >= 0 &&
            (frame.layer == layer ||
             (frame.before && profile_->layers[frame.layer].group == profile_->layers[layer].group)))
            return rectOf(frame);
    }
    return {};
}

int FlameView::frameAt(QPointF point) const {
    const auto found =
        std::ranges::find_if(frames_, [&](const FlameFrame& frame) { return rectOf(frame).contains(point); });
    return found == frames_.end() ? -1 : static_cast<int>(found - frames_.begin());
}

QColor FlameView::colourOf(const FlameFrame& frame) const {
    if (!frame.before)
        return frame.layer < 0 ? theme().raised : etscope::colourOf(tintOf(profile_->layers[frame.layer], *profile_));
    const double ratio = *frame.before > 0 ? frame.time / *frame.before : INFINITY;
    // What changed within a module may cancel out.
    const bool shows = frame.changed && std::abs(ratio - 1) > (frame.layer < 0 ? 0.05 : 0);
    return shows ? ratioColour(ratio) : theme().raised;
}

QString FlameView::figureOf(const FlameFrame& frame) const {
    if (frame.before) return *frame.before > 0 ? toQt(formatChange(frame.time / *frame.before - 1)) : tr("new");
    return toQt(frame.parent < 0 ? formatTicks(frame.time, profile_->unit)
                                 : formatPercent(frame.time / frames_[0].time));
}

void FlameView::draw(QPainter& painter) {
    if (frames_.empty() || !(frames_[0].time > 0))
        return drawMessage(painter,
                           profile_ ? tr("No op was timed. Record an ETDump with the event tracer on.") : QString());
    const QFontMetrics metrics = painter.fontMetrics();
    for (const FlameFrame& frame : frames_) {
        const QRectF whole = rectOf(frame);
        if (whole.width() < 1) continue;
        const QRectF box = whole.adjusted(0, 0, whole.width() > 2 ? -1 : 0, -1);
        const QColor colour = colourOf(frame);
        painter.fillRect(box, colour);
        const int room = static_cast<int>(box.width()) - 8;
        if (room < 2 * metrics.averageCharWidth() || box.height() < metrics.height() - 4) continue;
        QString name = toQt(frame.name);
        // Of "features.12", the number tells it from its neighbours.
        if (metrics.horizontalAdvance(name) > room) name = name.section('.', -1);
        const QString figure = figureOf(frame);
        if (metrics.horizontalAdvance(name) > room && room < 6 * metrics.averageCharWidth()) continue;
        const QRectF inner = box.adjusted(4, 0, -2, 0);
        painter.setPen(inkOn(colour));
        painter.drawText(inner, Qt::AlignVCenter, metrics.elidedText(name, Qt::ElideRight, room));
        if (metrics.horizontalAdvance(name + "  " + figure) > room) continue;
        painter.setPen(blend(inkOn(colour), colour, 0.15));
        painter.drawText(inner.adjusted(metrics.horizontalAdvance(name + "  "), 0, 0, 0), Qt::AlignVCenter, figure);
    }
    if (const QRectF chosen = rectOfLayer(selection_); chosen.width() > 0) {
        painter.setPen(QPen(theme().text, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
        painter.setBrush(Qt::NoBrush);
        painter.drawRect(chosen.adjusted(0, 0, -1, -1));
    }
    drawLegend(painter);
}

void FlameView::drawLegend(QPainter& painter) const {
    std::vector<std::pair<QColor, QString>> keys;
    if (frames_[0].before) {
        keys = {{ratioColour(2), tr("slower or new")},
                {ratioColour(0.5), tr("faster")},
                {theme().raised, tr("no measurable change")}};
    } else {
        const QStringList names = {tr("products"), tr("other ops"), tr("copies and conversions"), tr("not delegated"),
                                   tr("inside a call, not by op")};
        std::array<bool, 5> used{};
        for (const TimedLayer& layer : profile_->counted())
            used[static_cast<std::size_t>(tintOf(layer, *profile_))] = true;
        for (int tint = 0; tint < names.size(); ++tint) {
            if (used[tint]) keys.emplace_back(etscope::colourOf(static_cast<LayerTint>(tint)), names[tint]);
        }
    }
    double x = flameMargin;
    const double top = rectOf({.depth = rows_}).top();
    for (const auto& [colour, name] : keys) {
        const int width = painter.fontMetrics().horizontalAdvance(name);
        if (x + 14 + width > canvas().width()) break;
        painter.fillRect(QRectF(x, top + flameLegend / 2.0 - 5, 10, 10), colour);
        painter.setPen(theme().faint);
        painter.drawText(QRectF(x + 14, top, width + 2, flameLegend), Qt::AlignVCenter, name);
        x += width + 28;
    }
}

bool FlameView::event(QEvent* event) {
    if (event->type() != QEvent::ToolTip) return Figure::event(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    const int index = frameAt(help->pos());
    QString text;
    if (index >= 0) {
        const FlameFrame& frame = frames_[index];
        const auto ticks = [&](double time) { return toQt(formatTicks(time, profile_->unit)); };
        const QString name = toQt(frame.module.empty() ? frame.name : frame.module);
        text = frame.before ? tr("%1\n%2 to %3, %4").arg(name, ticks(*frame.before), ticks(frame.time), figureOf(frame))
               : frame.layer < 0 ? tr("%1\n%2. Double-click to zoom.").arg(name, ticks(frame.time))
                                 : layerTip(profile_->layers[frame.layer], *profile_);
    }
    QToolTip::showText(help->globalPos(), text.isEmpty() ? text : plainTip(text), this);
    return true;
}

void FlameView::mousePressEvent(QMouseEvent* event) {
    if (const int index = frameAt(event->position()); index >= 0 && frames_[index].layer >= 0)
        Q_EMIT picked(frames_[index].layer);
}

void FlameView::mouseDoubleClickEvent(QMouseEvent* event) {
    const int index = frameAt(event->position());
    zoomed_ = index < 0 || index == zoomed_ || !(frames_[index].time > 0) ? 0 : index;
    update();
}

void FlameView::keyPressEvent(QKeyEvent* event) {
    if (event->key() == Qt::Key_Escape && zoomed_ != 0) return zoomed_ = 0, update();
    const int step = (event->key() == Qt::Key_Right) - (event->key() == Qt::Key_Left);
    if (step == 0) return Figure::keyPressEvent(event);
    const auto current = selection_ < 0 ? frames_.end() : std::ranges::find(frames_, selection_, &FlameFrame::layer);
    for (auto at = current == frames_.end() ? 0 : current - frames_.begin() + step; at >= 0 && at < std::ssize(frames_);
         at += step) {
        if (frames_[at].layer >= 0) return Q_EMIT picked(frames_[at].layer);
    }
}

}  // namespace etscope
