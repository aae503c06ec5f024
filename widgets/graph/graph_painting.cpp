#include <QPaintEngine>
#include <QPainter>

#include "widgets/graph/graph_view.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

/// Below this zoom, boxes have no words and links no curves.
constexpr double wordyZoom = 0.42;

/// SVG has no clipping in Qt 6.4, so there, what crosses the edge of a pane is cut by hand or left out.
bool cannotClip(const QPainter& painter) {
    return painter.paintEngine()->type() == QPaintEngine::SVG;
}

QFont graphFont(QFont font, int smaller, bool bold = false) {
    font.setPixelSize(GraphLayout::fontPixels - smaller);
    font.setWeight(bold ? QFont::DemiBold : QFont::Normal);
    return font;
}

/// "fused" for an op, and "4 added" for a group.
QString fateText(const OpGraph::Item& item) {
    const std::array words = {QString(), QObject::tr("fused"), QObject::tr("added"), QObject::tr("removed")};
    if (item.children.empty()) return words[static_cast<std::size_t>(item.fate)];
    QStringList parts;
    for (std::size_t fate = 1; fate < words.size(); ++fate) {
        if (item.fates[fate] > 0) parts << QString("%1 %2").arg(item.fates[fate]).arg(words[fate]);
    }
    return parts.join(", ");
}

}  // namespace

void GraphView::draw(QPainter& painter) {
    if (!layoutOf(Target)) return drawMessage(painter, message_);
    for (const Side side : bothSides) {
        if (layoutOf(side)) drawPane(painter, side);
    }
    drawMinimap(painter);
    drawLegend(painter);
}

void GraphView::drawPane(QPainter& painter, Side side) {
    const GraphLayout& layout = *layoutOf(side);
    const QRectF area = areaOf(side);
    const QRectF seen = transformOf(side).inverted().mapRect(area);
    painter.save();
    painter.setClipRect(area);
    painter.setTransform(transformOf(side), true);
    painter.setRenderHint(QPainter::Antialiasing, zoom() >= wordyZoom);
    const auto drawBoxes = [&](bool open) {
        for (int box = 0; box < std::ssize(layout.boxes); ++box) {
            if (layout.boxes[box].open == open && layout.boxes[box].rect.intersects(seen))
                drawBox(painter, side, box, seen);
        }
    };
    drawBoxes(/*open=*/true);
    const int chosen = side == cursorSide_ && cursor_ >= 0 && !exporting() ? cursor_ : layout.boxOfRow(selection_);
    std::vector<std::pair<QRectF, const QString*>> labels;
    std::set<std::pair<int, QString>> named;
    std::vector<QLineF> sketch;
    painter.setFont(graphFont(font(), 2));
    for (const GraphLayout::Link& link : layout.links) {
        if (!link.bounds.intersects(seen)) continue;
        if (zoom() < wordyZoom) {
            for (qsizetype i = 1; !link.far && link.bounds.height() * zoom() > 3 && i < link.points.size(); ++i)
                sketch.emplace_back(link.points[i - 1], link.points[i]);
            continue;
        }
        drawLink(painter, link, link.from == chosen || link.to == chosen, seen);
        // Each tensor is named once, beside a straight stretch of its link if it has one, where there is room.
        const double turn = link.named.dx();
        const QSizeF size(4.5 * static_cast<double>(link.label.size()) + 16, 12);
        const QPointF offset = std::abs(turn) < 1 ? QPointF(6, 5) : QPointF(turn > 0 ? -6 - size.width() : 6, 1);
        const QRectF label(link.named.p1() + offset, size);
        constexpr double leastZoomForLabels = 0.6;
        if (zoom() >= leastZoomForLabels && !link.label.isEmpty() && !link.far &&
            (cannotClip(painter) ? seen.contains(label) : seen.intersects(label)) &&
            std::ranges::none_of(labels, [&](const auto& other) { return other.first.intersects(label); }) &&
            named.emplace(link.from, link.label).second)
            labels.emplace_back(label, &link.label);
    }
    painter.setPen(theme().faint);
    for (const auto& [place, text] : labels) {
        painter.fillRect(place, withAlpha(theme().surface, 190));
        drawWords(painter, *text, place, Qt::AlignHCenter);
    }
    painter.setPen(QPen(theme().faint, 0));
    painter.drawLines(sketch.data(), static_cast<int>(sketch.size()));
    drawBoxes(/*open=*/false);
    if (zoom() >= wordyZoom) drawGroupNames(painter, layout, seen);
    painter.restore();
    drawHeading(painter, side, seen);
}

void GraphView::drawGroupNames(QPainter& painter, const GraphLayout& layout, const QRectF& seen) const {
    painter.setFont(graphFont(font(), 0, /*bold=*/true));
    const QFontMetricsF metrics(painter.font());
    painter.setPen(theme().text);
    for (const GraphLayout::Box& box : layout.boxes) {
        QRectF line(box.rect.left() + 8, box.rect.top() + 3, box.rect.width() - 16, 17);
        if (!box.open || !line.intersects(seen) || (cannotClip(painter) && line.top() < seen.top())) continue;
        constexpr double signWidth = 13;
        const QString name = toQt(layout.graph->items[box.item].name);
        const double right = line.right();
        line.setWidth(std::min(line.width(), signWidth + metrics.horizontalAdvance(name) + 3));
        // The name of a wide group stays in sight, and links pass under it.
        line.moveLeft(std::max(line.left(), std::min(seen.left() + 8, right - line.width())));
        painter.fillRect(line, withAlpha(blend(theme().surface, theme().window, 0.6), 215));
        drawWords(painter, "−", line, Qt::AlignLeft);
        drawWords(painter, name, line.adjusted(signWidth, 0, 0, 0), Qt::AlignLeft);
    }
}

void GraphView::drawHeading(QPainter& painter, Side side, const QRectF& seen) const {
    const QRectF area = areaOf(side);
    QRectF line(area.left() + 8, 3, area.width() - 16, fontMetrics().height() + 2);
    QFont bold = font();
    bold.setWeight(QFont::DemiBold);
    painter.setFont(bold);
    const QString title =
        shortened(painter.fontMetrics(), panes_[side].title, qRound(line.width()), panes_[otherThan(side)].title);
    painter.setPen(theme().ofSide(side));
    painter.drawText(line, Qt::AlignVCenter, title);
    line.setLeft(line.left() + painter.fontMetrics().horizontalAdvance(title));
    // The groups whose own names have gone out of sight at the top.
    QString path;
    for (const GraphLayout::Box& box : layoutOf(side)->boxes) {
        if (box.open && box.rect.contains(seen.center().x(), seen.top()))
            path += "  ›  " + toQt(layoutOf(side)->graph->items[box.item].name);
    }
    painter.setFont(font());
    painter.setPen(theme().faint);
    painter.drawText(line, Qt::AlignVCenter, fontMetrics().elidedText(path, Qt::ElideMiddle, qRound(line.width())));
    if (side == Target && layoutOf(Reference))
        painter.fillRect(QRectF(area.left(), 0, 1, area.bottom()), theme().border);
}

void GraphView::drawLink(QPainter& painter, const GraphLayout::Link& link, bool chosen, const QRectF& seen) const {
    const QColor ink = chosen ? theme().accent : blend(theme().faint, theme().surface, 0.25);
    const bool dashed = link.far || layoutOf(Target)->graph->byOrder;
    painter.setPen(QPen(ink, chosen ? 1.6 : 1, dashed ? Qt::DashLine : Qt::SolidLine));
    painter.setBrush(Qt::NoBrush);
    const QPointF tip = link.points.last();
    const auto stroke = [&](QPointF from, QPointF to) {
        if (!cannotClip(painter) || (seen.contains(from) && seen.contains(to))) painter.drawLine(from, to);
    };
    constexpr int mostPanesSpanned = 20;
    if (link.far && (!chosen || link.bounds.height() > mostPanesSpanned * seen.height())) {
        stroke(link.points.first(), link.points.first() + QPointF(-18, 14));
        stroke(tip - QPointF(18, 14), tip);
    } else if (cannotClip(painter) && !seen.contains(link.bounds)) {
        const QPolygonF line = link.path().toSubpathPolygons().value(0);
        for (qsizetype i = 1; i < line.size(); ++i) stroke(line[i - 1], line[i]);
    } else {
        painter.drawPath(link.path());
    }
    if (!seen.contains(tip)) return;
    painter.setPen(Qt::NoPen);
    painter.setBrush(ink);
    painter.drawConvexPolygon(QPolygonF({tip, tip + QPointF(-3.5, -6), tip + QPointF(3.5, -6)}));
}

void GraphView::drawWords(QPainter& painter, const QString& text, const QRectF& area, Qt::Alignment alignment) const {
    if (text.isEmpty()) return;
    constexpr std::size_t mostKeptTexts = 20000;
    if (texts_.size() > mostKeptTexts) texts_.clear();
    const auto [entry, isNew] =
        texts_.try_emplace({text, qRound(area.width()), painter.font().pixelSize() + painter.font().weight()});
    QStaticText& words = entry->second;
    if (isNew) {
        words.setTextFormat(Qt::PlainText);
        const QFontMetrics metrics(painter.font());
        words.setText(text.contains(' ') && !text.endsWith(']')
                          ? metrics.elidedText(text, Qt::ElideRight, qRound(area.width()))
                          : shortened(metrics, text, qRound(area.width())));
        words.prepare(painter.transform(), painter.font());
    }
    if (exporting())
        return painter.drawText(area, static_cast<int>(alignment | Qt::AlignVCenter | Qt::TextDontClip), words.text());
    const double slack = area.width() - words.size().width();
    double indent = slack / 2;
    if (alignment == Qt::AlignLeft) indent = 0;
    if (alignment == Qt::AlignRight) indent = slack;
    painter.drawStaticText(QPointF(area.left() + indent, area.center().y() - words.size().height() / 2), words);
}

void GraphView::drawBox(QPainter& painter, Side side, int index, const QRectF& seen) const {
    const GraphLayout& layout = *layoutOf(side);
    const GraphLayout::Box& box = layout.boxes[index];
    const OpGraph::Item& item = layout.itemOf(index);
    const GraphLook& look = panes_[side].looks[box.item];
    const bool isPort = item.kind == OpGraph::Kind::Input || item.kind == OpGraph::Kind::Output;
    const bool isPartition = item.kind == OpGraph::Kind::Partition;
    const bool selected = index == layout.boxOfRow(selection_);
    const QRectF rect = cannotClip(painter) ? box.rect.intersected(seen) : box.rect;
    const QColor fill =
        !box.open ? look.fill : withAlpha(isPartition ? theme().accent : theme().faint, isPartition ? 10 : 9);
    if (zoom() < wordyZoom) {
        const double least = 1.5 / zoom();
        if (box.open && rect.height() < 8 * least) return;
        painter.fillRect(QRectF(rect.topLeft(), rect.size().expandedTo({least, least})),
                         look.found && !box.open ? theme().accent : fill);
        painter.setPen(QPen(theme().text, 0));
        painter.setBrush(Qt::NoBrush);
        if (selected) painter.drawRect(rect.adjusted(-2 * least, -2 * least, 2 * least, 2 * least));
        return;
    }
    const double radius = isPort ? 11 : 5;
    const bool gone = item.fate == OpGraph::Fate::Fused || item.fate == OpGraph::Fate::Removed;
    const QColor border = isPartition ? blend(theme().accent, theme().surface, 0.4)
                          : box.open  ? theme().border
                                      : blend(fill, theme().text, 0.3);
    painter.setPen(selected     ? QPen(theme().text, 2.2)
                   : look.found ? QPen(theme().accent, 2.2)
                                : QPen(border, 1, gone ? Qt::DashLine : Qt::SolidLine));
    if (box.open) {
        // Large, so plain fills are far quicker than a path.
        painter.setRenderHint(QPainter::Antialiasing, false);
        const QRectF part = rect.intersected(seen.adjusted(-8, -8, 8, 8));
        painter.fillRect(part, fill);
        painter.setBrush(Qt::NoBrush);
        painter.drawRect(part);
        painter.setRenderHint(QPainter::Antialiasing);
    } else {
        painter.setBrush(gone ? blend(fill, theme().surface, 0.6) : fill);
        painter.drawRoundedRect(rect, radius, radius);
    }
    if (side == cursorSide_ && index == cursor_ && !selected && !exporting()) {
        painter.setPen(QPen(theme().accent, 1.5));
        painter.setBrush(Qt::NoBrush);
        painter.drawRect(rect.adjusted(-2, -2, 2, 2).intersected(seen.adjusted(-8, -8, 8, 8)));
    }
    if (box.open || rect != box.rect) return;
    const QColor ink = gone ? theme().text : inkOn(fill);
    const QColor quiet = gone ? theme().faint : blend(ink, fill, 0.25);
    QRectF line(box.rect.left() + 8, box.rect.top() + (isPort ? 3 : 2), box.rect.width() - 16, 17);
    painter.setPen(ink);
    painter.setFont(graphFont(font(), 0, !item.children.empty()));
    if (isPort) return drawWords(painter, toQt(item.name), line, Qt::AlignHCenter);
    if (!item.children.empty()) {
        drawWords(painter, "+", line, Qt::AlignLeft);
        line.setLeft(line.left() + 13);
    }
    const double figureWidth = std::min(line.width() / 2, 6.0 * static_cast<double>(look.figure.size()) + 4);
    drawWords(painter, toQt(item.name), line.adjusted(0, 0, -figureWidth, 0), Qt::AlignLeft);
    painter.setFont(graphFont(font(), 2));
    drawWords(painter, look.figure, line.adjusted(line.width() - figureWidth - 8, 1, 0, 0), Qt::AlignRight);
    if (!item.window.empty()) {
        drawWords(painter, toQt(item.window), line.translated(0, 15), Qt::AlignLeft);
        line.translate(0, 13);
    }
    painter.setPen(quiet);
    QStringList facts = {toQt(item.detail), look.time, fateText(item)};
    facts.removeAll(QString());
    drawWords(painter, facts.join(" · "), line.translated(0, 16), Qt::AlignLeft);
}

void GraphView::drawMinimap(QPainter& painter) {
    const GraphLayout& layout = *layoutOf(Target);
    const QRectF area = minimapRect();
    const QRectF seen = transformOf(Target).inverted().mapRect(areaOf(Target));
    if (seen.contains(QRectF({}, layout.size)) || area.isEmpty() || layout.size.isEmpty()) return;
    const QTransform shrink =
        QTransform::fromScale(area.width() / layout.size.width(), area.height() / layout.size.height());
    if (minimap_.size() != area.size().toSize()) {
        minimap_ = QImage(area.size().toSize(), QImage::Format_RGB32);
        minimap_.fill(theme().window);
        // Where boxes share a pixel, the one that most needs to be seen is drawn last.
        std::vector<const GraphLayout::Box*> boxes;
        for (const GraphLayout::Box& box : layout.boxes) {
            if (!box.open) boxes.push_back(&box);
        }
        const std::vector<GraphLook>& looks = panes_[Target].looks;
        std::ranges::stable_sort(
            boxes, {}, [&](const auto* box) { return std::pair(looks[box->item].found, looks[box->item].urgency); });
        QPainter small(&minimap_);
        for (const GraphLayout::Box* box : boxes) {
            const QRectF place = shrink.mapRect(box->rect);
            small.fillRect(QRectF(place.topLeft(), place.size().expandedTo({2, 1})),
                           looks[box->item].found ? theme().accent : looks[box->item].fill);
        }
    }
    painter.drawImage(area, minimap_);
    QRectF frame = shrink.mapRect(seen).translated(area.topLeft()).intersected(area);
    frame.setHeight(std::max(frame.height(), 3.0));
    painter.setPen(theme().accent);
    painter.setBrush(withAlpha(theme().accent, 30));
    painter.drawRect(frame);
}

void GraphView::drawLegend(QPainter& painter) const {
    const double y = areaOf(Target).bottom() + 3;
    painter.fillRect(QRectF(0, y - 3, canvas().width(), 1), theme().border);
    painter.setPen(theme().faint);
    painter.setFont(font());
    double x = 8;
    for (const auto& [text, colour] : legend_) {
        const double width = fontMetrics().horizontalAdvance(text);
        if (x + 14 + width > canvas().width()) break;
        if (colour.isValid()) {
            painter.fillRect(QRectF(x, y + fontMetrics().height() / 2.0 - 4, 9, 9), colour);
            x += 13;
        }
        painter.drawText(QPointF(x, y + fontMetrics().ascent()), text);
        x += width + 13;
    }
}

}  // namespace etscope
