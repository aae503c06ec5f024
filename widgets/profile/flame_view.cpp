#include "widgets/profile/flame_view.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QMenu>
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
    change_ = change;
    frames_ = profile && profile->total() > 0 ? flameOf(*profile, change) : std::vector<FlameFrame>();
    rows_ = 1;
    zoomed_ = 0;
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
    if (layer < 0) return {};
    // Against a reference, the costliest of the layers that count together stands for them.
    for (const LayerChange& each : change_ ? std::span(change_->layers) : std::span<const LayerChange>()) {
        if (std::ranges::count(each.members[Target], layer) > 0) layer = each.layers[Target];
    }
    const auto found = std::ranges::find(frames_, layer, &FlameFrame::layer);
    return found == frames_.end() ? QRectF() : rectOf(*found);
}

int FlameView::frameAt(QPointF point) const {
    const auto found =
        std::ranges::find_if(frames_, [&](const FlameFrame& frame) { return rectOf(frame).contains(point); });
    return found == frames_.end() ? -1 : static_cast<int>(found - frames_.begin());
}

QColor FlameView::colourOf(const FlameFrame& frame) const {
    if (!frame.before)
        return frame.layer < 0 ? theme().raised : etscope::colourOf(tintOf(profile_->layers[frame.layer], *profile_));
    const double ratio = frame.named[Reference] > 0 ? frame.named[Target] / frame.named[Reference] : INFINITY;
    return frame.changed && ratio != 1 ? ratioColour(ratio) : theme().raised;
}

QString FlameView::figureOf(const FlameFrame& frame) const {
    const auto [before, after] = frame.named;
    if (!frame.before)
        return toQt(frame.parent < 0 ? formatTicks(after, profile_->unit) : formatPercent(after / frames_[0].time));
    if (!frame.changed) return {};
    return before > 0 ? toQt(formatChange(after / before - 1)) : tr("new");
}

QStringList FlameView::captions() const {
    QStringList texts;
    for (const FlameFrame& frame : frames_) texts << (toQt(frame.name) + " " + figureOf(frame)).trimmed();
    return texts;
}

QString FlameView::describe(const FlameFrame& frame) const {
    if (!frame.before && frame.layer >= 0) return layerTip(profile_->layers[frame.layer], *profile_);
    const auto ticks = [&](Side side) { return toQt(formatTicks(frame.named[side], profile_->unit)); };
    const QString name = toQt(frame.module.empty() ? frame.name
                              : frame.layer < 0    ? frame.module
                                                   : layerLabel(frame.module, profile_->layers[frame.layer].name));
    if (!frame.before) return name + "\n" + ticks(Target);
    return tr("%1\n%2 to %3: %4")
        .arg(name, ticks(Reference), ticks(Target), frame.changed ? figureOf(frame) : tr("no measurable change"));
}

void FlameView::zoomTo(int frame) {
    zoomed_ = frame < std::ssize(frames_) && frames_[frame].time > 0 ? frame : 0;
    update();
}

void FlameView::fillMenu(QMenu& menu, QPointF point) {
    if (const int index = frameAt(point); index >= 0) {
        menu.addAction(tr("Zoom to this frame"), this, [this, index] { zoomTo(index); })->setEnabled(index != zoomed_);
        menu.addAction(tr("Copy its name and time"), this,
                       [text = describe(frames_[index])] { QGuiApplication::clipboard()->setText(text); });
    }
    menu.addAction(tr("Show everything"), this, [this] { zoomTo(0); })->setEnabled(zoomed_ != 0);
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
        keys = {{ratioColour(2), tr("slower or new")}, {ratioColour(0.5), tr("faster")}};
        if (change_->isEstimate()) {
            keys.emplace_back(theme().raised, tr("the same"));
        } else if (change_->whole.verdict == TimeChange::Verdict::TooFewRuns) {
            keys.emplace_back(Qt::transparent, tr("too few runs to rule out noise"));
        } else {
            keys.emplace_back(theme().raised, tr("no measurable change"));
        }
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
    double top = rectOf({.depth = rows_}).top();
    for (const auto& [colour, name] : keys) {
        const int width = painter.fontMetrics().horizontalAdvance(name);
        if (x + 14 + width > canvas().width()) {
            x = flameMargin;
            top += painter.fontMetrics().height();
        }
        if (top + flameLegend > canvas().height() + 1) break;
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
    QToolTip::showText(help->globalPos(), index < 0 ? QString() : plainTip(describe(frames_[index])), this);
    return true;
}

void FlameView::mousePressEvent(QMouseEvent* event) {
    if (const int index = frameAt(event->position()); index >= 0 && frames_[index].layer >= 0)
        Q_EMIT picked(frames_[index].layer);
}

void FlameView::mouseDoubleClickEvent(QMouseEvent* event) {
    const int index = frameAt(event->position());
    zoomTo(index < 0 || index == zoomed_ ? 0 : index);
}

void FlameView::keyPressEvent(QKeyEvent* event) {
    if (event->key() == Qt::Key_Escape && zoomed_ != 0) return zoomTo(0);
    const int step = (event->key() == Qt::Key_Right) - (event->key() == Qt::Key_Left);
    if (step == 0) return Figure::keyPressEvent(event);
    const auto current = selection_ < 0 ? frames_.end() : std::ranges::find(frames_, selection_, &FlameFrame::layer);
    for (auto at = current == frames_.end() ? 0 : current - frames_.begin() + step; at >= 0 && at < std::ssize(frames_);
         at += step) {
        if (frames_[at].layer >= 0) return Q_EMIT picked(frames_[at].layer);
    }
}

}  // namespace etscope
