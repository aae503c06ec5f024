#include <QPainter>

#include "core/base/text.h"
#include "widgets/theme.h"
#include "widgets/timeline/timeline_view.h"

namespace etscope {
namespace {

/// Narrower slices are folded together.
constexpr double narrowest = 2;
constexpr std::size_t mostLinks = 300;

/// Calls `visit(slice, left, right)` for each slice of `shown` that is wide enough, and for the worst of each run of
/// narrower ones.
template <typename Visit>
void forEachVisible(const TimelineLane& lane, const TimelineView::Range& shown, const QRectF& area, Visit visit) {
    const double perTick = area.width() / (shown[1] - shown[0]);
    const auto xOf = [&](double time) {
        return std::clamp(area.left() + (time - shown[0]) * perTick, area.left(), area.right());
    };
    const auto isWide = [&](std::size_t i) {
        return (lane.slices[i].end - lane.slices[i].start) * perTick >= narrowest;
    };
    for (std::size_t i = lane.firstAfter(shown[0]); i < lane.slices.size() && lane.slices[i].start <= shown[1];) {
        std::size_t end =
            isWide(i) ? i + 1 : std::max(i + 1, lane.firstFrom(lane.slices[i].start + narrowest / perTick, i));
        if (end > i + 1 && isWide(end - 1)) --end;
        double last = lane.slices[end - 1].end;
        // Rounding could widen a tiny gap after a run to a whole pixel, which would look like idle time.
        if (end > i + 1 && end < lane.slices.size() && (lane.slices[end].start - last) * perTick < 0.5)
            last = std::max(last, lane.slices[end].start);
        visit(lane.slices[lane.worstIn(i, end)], std::round(xOf(lane.slices[i].start)), std::round(xOf(last)));
        i = end;
    }
}

}  // namespace

QString sliceLabel(const QFontMetrics& metrics, const QString& label, int width) {
    if (!label.contains('.') || label.contains("::") || metrics.horizontalAdvance(label) <= width)
        return metrics.elidedText(label, Qt::ElideRight, width);
    // Neighbours are mostly of one kind, so an op's name and a partition's brackets go first. The path keeps its
    // number.
    const QString path = label.section(' ', 0, 0).remove('[').remove(']');
    return metrics.horizontalAdvance(path.section('.', -1)) <= width ? shortened(metrics, path, width) : QString();
}

QColor TimelineView::colourOf(const TimelineSlice& slice, std::optional<Side> side) const {
    if (slice.row < 0 || slice.row >= std::ssize(colours_.rows)) return blend(theme().raised, theme().neutral, 0.3);
    const bool isGoodSide = side && !colours_.sides.empty() && colours_.sides[slice.row] != *side;
    const QColor& colour = isGoodSide ? theme().neutral : colours_.rows[slice.row];
    return slice.isOp ? colour : blend(colour, theme().surface, 0.55);
}

void TimelineView::draw(QPainter& painter) {
    if (!data_) return;
    if (data_->lanes.empty() || data_->length <= 0)
        return drawMessage(painter,
                           data_->fromDump
                               ? tr("This run has no timed events. Build the runtime with the event tracer on, and "
                                    "give the platform a clock.")
                               : tr("Only a dump has times."));
    const Layout places = layout();
    drawOverview(painter, places.overview);
    drawRuler(painter, places);
    if (!places.links.isEmpty()) drawLinks(painter, places.links);
    for (std::size_t i = 0; i < data_->lanes.size(); ++i) drawLane(painter, data_->lanes[i], places.lanes[i]);
    for (std::size_t i = 0; i < data_->memory.size(); ++i) drawMemory(painter, data_->memory[i], places.memory[i]);
    drawNames(painter, places);
    if (measured_) {
        drawMeasurement(painter, places);
    } else {
        drawLegend(painter, places.legend);
    }
}

void TimelineView::drawOverview(QPainter& painter, const QRectF& area) const {
    painter.fillRect(area, theme().window);
    const double height = area.height() / (data_->titles[0].isEmpty() ? 1 : 2);
    for (const TimelineLane& lane : data_->lanes) {
        if (lane.track != Track::Host || !lane.slices.back().isOp) continue;
        const double top = lane.side == Reference ? area.top() : area.bottom() - height;
        forEachVisible(lane, {0, data_->length}, area, [&](const TimelineSlice& slice, double from, double to) {
            painter.fillRect(QRectF(from, top, std::max(1.0, to - from), height), colourOf(slice, lane.side));
        });
    }
    const auto xAt = [&](double time) { return area.left() + time / data_->length * area.width(); };
    const QRectF seen(QPointF(xAt(range()[0]), area.top()),
                      QPointF(std::max(xAt(range()[1]), xAt(range()[0]) + 2), area.bottom()));
    painter.fillRect(QRectF(area.topLeft(), seen.bottomLeft()), withAlpha(theme().surface, 150));
    painter.fillRect(QRectF(seen.topRight(), area.bottomRight()), withAlpha(theme().surface, 150));
    painter.setPen(range_ ? theme().accent : theme().border);
    painter.setBrush(Qt::NoBrush);
    painter.drawRect(seen);
}

void TimelineView::drawRuler(QPainter& painter, const Layout& places) const {
    const Range shown = range();
    constexpr int leastTickPixels = 100;
    const double step = std::max(1.0, roundStep((shown[1] - shown[0]) * leastTickPixels / trackWidth()));
    // Far from 0, labels would need many digits, so they count from the first one.
    const double first = std::ceil(shown[0] / step) * step;
    constexpr int mostStepsFromZero = 100;
    const bool relative = first > mostStepsFromZero * step;
    for (int i = 0; first + i * step <= shown[1]; ++i) {
        const double x = std::round(xOf(first + i * step));
        painter.fillRect(QRectF(x, places.ruler.top() + 3, 1, places.lanes.back().bottom() - places.ruler.top() - 3),
                         blend(theme().surface, theme().border, 0.6));
        const int digits = relative ? 1 + static_cast<int>(std::log10(first / step)) : 4;
        const QString text = toQt(relative && i > 0 ? "+" + formatTicks(i * step, data_->unit)
                                                    : formatTicks(first + i * step, data_->unit, std::max(digits, 4)));
        painter.setPen(theme().faint);
        if (x + 4 + fontMetrics().horizontalAdvance(text) < canvas().width())
            painter.drawText(QPointF(x + 4, places.ruler.top() + fontMetrics().ascent()),
                             first + i * step == 0 ? "0" : text);
    }
}

void TimelineView::drawLabel(QPainter& painter, const TimelineSlice& slice, const QRectF& box,
                             const QColor& fill) const {
    const QFontMetrics metrics = painter.fontMetrics();
    constexpr int narrowestLabelled = 26;
    if (box.width() < narrowestLabelled || box.height() < metrics.height() - 4) return;
    const QString& label = data_->labels[slice.label];
    // The room counts in steps of pixels, and must fit the lowest byte of a text's key.
    constexpr double widestLabel = 1200.0;
    constexpr int roomStep = 8;
    const auto room = static_cast<std::uint64_t>(std::min(box.width() - 6, widestLabel) / roomStep);
    constexpr std::size_t mostKeptTexts = 20000;
    if (texts_.size() > mostKeptTexts) texts_.clear();
    const auto [entry, isNew] = texts_.try_emplace(std::uint64_t{slice.label} << 8U | room);
    if (isNew) {
        entry->second.setTextFormat(Qt::PlainText);
        entry->second.setText(sliceLabel(metrics, label, static_cast<int>(room * roomStep)));
    }
    if (entry->second.text().size() < std::min<qsizetype>(entry->second.text().startsWith(u'…') ? 2 : 3, label.size()))
        return;
    painter.setPen(slice.isOp ? inkOn(fill) : blend(inkOn(fill), fill, 0.3));
    const QPointF corner(box.left() + 4, std::round(box.center().y() - metrics.height() / 2.0));
    if (exporting()) {
        painter.drawText(corner + QPointF(0, metrics.ascent()), entry->second.text());
    } else {
        painter.drawStaticText(corner, entry->second);
    }
}

void TimelineView::drawLane(QPainter& painter, const TimelineLane& lane, const QRectF& area) const {
    constexpr std::size_t tooManyToOutline = 64;
    std::vector<QRectF> selected;
    std::vector<std::pair<QRectF, QColor>> slivers;
    forEachVisible(lane, range(), area, [&](const TimelineSlice& slice, double from, double to) {
        const QRectF box(from, area.top(), std::max(1.0, to - from - (to - from > 3 ? 1 : 0)), area.height());
        const QColor fill = colourOf(slice, lane.side);
        // A sliver is drawn last, or its wide neighbour would cover it.
        if (to - from < 1) {
            slivers.emplace_back(box, fill);
        } else {
            painter.fillRect(box, fill);
        }
        drawLabel(painter, slice, box, fill);
        if (slice.isOp && slice.row == selection_ && selection_ >= 0 && selected.size() < tooManyToOutline)
            selected.push_back(box);
    });
    for (const auto& [box, fill] : slivers) painter.fillRect(box, fill);
    // A selected op stays marked even while it is folded into another.
    if (const TimelineSlice* slice =
            selected.empty() && lane.side == Target && lane.slices.back().isOp ? selectedSlice() : nullptr) {
        if (const double x = xOf(slice->start);
            x >= area.left() && x <= area.right() && slice >= lane.slices.data() && slice <= &lane.slices.back())
            selected.emplace_back(x, area.top(), 1, area.height());
    }
    painter.setPen(QPen(theme().text, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
    painter.setBrush(Qt::NoBrush);
    for (const QRectF& box : std::span(selected).first(selected.size() < tooManyToOutline ? selected.size() : 0))
        painter.drawRect(box);
}

void TimelineView::drawLinks(QPainter& painter, const QRectF& area) const {
    const Range shown = range();
    std::vector<const TimelineLink*> visible;
    for (const TimelineLink& link : data_->links) {
        const bool inView =
            std::max(link.end[0], link.end[1]) >= shown[0] && std::min(link.start[0], link.start[1]) <= shown[1];
        const double widest =
            std::max(link.end[0] - link.start[0], link.end[1] - link.start[1]) / (shown[1] - shown[0]) * area.width();
        if (inView && (link.row == selection_ || (widest >= narrowest && visible.size() < mostLinks)))
            visible.push_back(&link);
    }
    std::stable_partition(visible.begin(), visible.end(),
                          [&](const TimelineLink* link) { return link->row != selection_; });
    constexpr std::size_t tooManyToSmooth = 60;
    painter.setRenderHint(QPainter::Antialiasing, visible.size() < tooManyToSmooth || exporting());
    for (const TimelineLink* link : visible) {
        const auto corner = [&](double time, double y) { return QPointF(std::clamp(xOf(time), -1e6, 1e6), y); };
        const QPolygonF ribbon({corner(link->start[0], area.top()), corner(link->end[0], area.top()),
                                corner(link->end[1], area.bottom()), corner(link->start[1], area.bottom())});
        const bool isSelected = link->row == selection_;
        painter.setPen(isSelected ? QPen(theme().text, 0.8) : QPen(theme().surface, 0));
        painter.setBrush(withAlpha(colourOf({.row = link->row, .isOp = true}), isSelected ? 200 : 120));
        painter.drawPolygon(area.contains(ribbon.boundingRect()) ? ribbon : ribbon.intersected(area));
    }
    painter.setRenderHint(QPainter::Antialiasing, false);
}

void TimelineView::drawMemory(QPainter& painter, const MemoryLane& lane, const QRectF& area) const {
    const double most = std::max(1.0, lane.steps.back().second);
    const auto after = [&](double time) {
        return std::upper_bound(lane.steps.begin(), lane.steps.end(), std::pair<double, double>(time, INFINITY));
    };
    for (double x = area.left(); x < area.right();) {
        const auto next = after(timeAt(x + 1));
        const double end =
            next == lane.steps.end() ? area.right() : std::clamp(std::floor(xOf(next->first)), x + 1, area.right());
        const double height = next == lane.steps.begin() ? 0 : std::prev(next)->second / most * area.height();
        painter.fillRect(QRectF(x, area.bottom() - height, end - x, height), withAlpha(theme().ofSide(lane.side), 90));
        x = end;
    }
    painter.setPen(theme().text);
    painter.drawText(
        area.adjusted(0, 0, -4, 0), Qt::AlignRight | Qt::AlignVCenter,
        tr("%1 allocated in all").arg(toQt(formatBytes(static_cast<std::uint64_t>(std::min(most, 1e19))))));
}

void TimelineView::drawNames(QPainter& painter, const Layout& places) const {
    const auto name = [&](const QRectF& area, const QString& text, const QColor& colour, QFont::Weight weight) {
        QFont face = font();
        face.setWeight(weight);
        painter.setFont(face);
        painter.setPen(colour);
        painter.drawText(QRectF(8, area.top(), left() - 12, area.height()), Qt::AlignVCenter | Qt::TextDontClip,
                         shortened(painter.fontMetrics(), text, static_cast<int>(left()) - 12,
                                   data_->titles[text == data_->titles[Target] ? Reference : Target]));
    };
    QRectF title;
    for (std::size_t i = 0; i < data_->lanes.size(); ++i) {
        const TimelineLane& lane = data_->lanes[i];
        const bool starts = i == 0 || data_->lanes[i - 1].side != lane.side;
        const int run = data_->runs[lane.side];
        if (starts) {
            // The side's title takes a whole line, even where its first lane is thin.
            title = places.lanes[i];
            title.setHeight(std::max(title.height(), fontMetrics().height() - 4.0));
            name(title, data_->titles[lane.side], theme().ofSide(lane.side), QFont::DemiBold);
        } else if (places.lanes[i].height() < fontMetrics().height() - 5 || places.lanes[i].top() < title.bottom()) {
            continue;
        } else if (lane.depth == 0 && lane.track != Track::Host) {
            name(places.lanes[i], lane.caption, theme().faint, QFont::Normal);
        } else if (lane.depth == 1 && lane.track == Track::Host) {
            name(places.lanes[i], run < 0 ? tr("all runs") : tr("run %1").arg(run), theme().faint, QFont::Normal);
        }
    }
    for (const QRectF& area : places.memory) {
        if (area.height() >= fontMetrics().height() - 5) name(area, tr("memory"), theme().faint, QFont::Normal);
    }
    painter.setFont(font());
}

void TimelineView::drawLegend(QPainter& painter, const QRectF& area) const {
    constexpr double margin = 8;
    constexpr double swatch = 13;
    constexpr double gap = 13;
    constexpr std::ptrdiff_t fewest = 5;
    auto entries = colours_.legend;
    const auto widthOf = [&](const auto& entry) {
        return fontMetrics().horizontalAdvance(entry.first) + (entry.second.isValid() ? swatch : 0);
    };
    const auto wholeWidth = [&] {
        double width = -gap;
        for (const auto& entry : entries) width += widthOf(entry) + gap;
        return width;
    };
    // A legend that is too long takes the names' margin, and then loses the middle steps of its scale.
    while (std::ssize(entries) > fewest && margin + wholeWidth() > area.right())
        entries.erase(entries.begin() + std::ssize(entries) / 2);
    double x = std::max(margin, std::min(area.left(), area.right() - wholeWidth()));
    painter.setPen(theme().faint);
    for (const auto& entry : entries) {
        if (x + widthOf(entry) > area.right()) break;
        const auto& [text, colour] = entry;
        if (colour.isValid()) painter.fillRect(QRectF(x, area.center().y() - 4, 9, 9), colour);
        painter.drawText(QPointF(x + (colour.isValid() ? swatch : 0), area.top() + fontMetrics().ascent()), text);
        x += widthOf(entry) + gap;
    }
}

void TimelineView::drawMeasurement(QPainter& painter, const Layout& places) const {
    const auto inside = [&](double time) { return std::clamp(xOf(time), places.ruler.left(), places.ruler.right()); };
    const QRectF stretch(QPointF(inside((*measured_)[0]), places.ruler.bottom()),
                         QPointF(inside((*measured_)[1]), places.legend.top()));
    painter.fillRect(stretch, withAlpha(theme().accent, 45));
    for (const double x : {stretch.left(), stretch.right()})
        painter.fillRect(QRectF(x, stretch.top(), 1, stretch.height()), theme().accent);
    const QString text = measurement();
    const double width = fontMetrics().horizontalAdvance(text) + 14;
    const QRectF chip(std::max(2.0, std::min(stretch.center().x() - width / 2, places.legend.right() - width)),
                      places.legend.top(), width, places.legend.height() + 1);
    painter.fillRect(chip, theme().accent);
    painter.setPen(inkOn(theme().accent));
    painter.drawText(chip, Qt::AlignCenter, text);
}

}  // namespace etscope
