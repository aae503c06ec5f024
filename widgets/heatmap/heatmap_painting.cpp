#include <QPaintEngine>
#include <QPainter>
#include <cmath>
#include <cstring>

#include "core/base/text.h"
#include "widgets/heatmap/heatmap_view.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

/// Draws an outline in two strokes, so that it shows on any colour.
void outline(QPainter& painter, const QRectF& box, const QColor& colour, double width, bool round = false) {
    painter.setBrush(Qt::NoBrush);
    for (const QPen& pen : {QPen(QColor(0, 0, 0, 190), width + 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin),
                            QPen(colour, width, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin)}) {
        painter.setPen(pen);
        if (round) {
            painter.drawEllipse(box);
        } else {
            painter.drawRect(box);
        }
    }
}

QRectF atLeast(const QRectF& box, double size) {
    const double x = std::max(0.0, size - box.width()) / 2;
    const double y = std::max(0.0, size - box.height()) / 2;
    return box.adjusted(-x, -y, x, y);
}

/// SVG has no clipping in Qt 6.4, so shapes are cut to the pane by hand.
QRectF within(const QRectF& box, const QRectF& area) {
    return box.intersected(area.adjusted(-1, -1, 1, 1));
}

QFont smaller(QFont font) {
    font.setPointSizeF(font.pointSizeF() * 0.88);
    return font;
}

}  // namespace

void HeatmapView::draw(QPainter& painter) {
    if (!content_.slice) return drawMessage(painter, content_.message);
    const double line = fontMetrics().height();
    const std::vector<Pane> shown = panes();
    painter.setFont(smaller(font()));
    for (const Pane pane : shown) {
        const Frame seen = seenFrameOf(pane);
        if (seen.area.isEmpty()) continue;
        drawCells(painter, pane, seen);
        drawNumbers(painter, pane, seen);
        drawMarks(painter, pane, seen);
        if (!content_.simulated[pane]) continue;
        painter.setBrush(Qt::NoBrush);
        painter.setPen(QPen(content_.inkOf(pane == ReferencePane ? Reference : Target), 1, Qt::DashLine));
        painter.drawRect(seen.area.adjusted(-2, -2, 1, 1));
    }
    bool tilesAreNumbered = false;
    for (const Pane pane : shown) {
        if (isMixed() && pane == TargetPane) continue;
        const Frame frame = frameOf(pane);
        drawTicks(painter, frame, Qt::Horizontal);
        if (pane == shown.front()) drawTicks(painter, frame, Qt::Vertical);
        // Over the error, or over a tensor by itself, a number could hide the worst element.
        tilesAreNumbered = drawTileLabels(painter, frame, pane == ReferencePane) || tilesAreNumbered;

        // The two sides share one scale, so they share one bar.
        QRectF bar(frame.area.left(), frame.area.bottom() + line + 3, frame.area.width(), line);
        if (pane == ReferencePane) bar.setRight(frameOf(TargetPane).area.right());
        constexpr double leastBar = 220;
        const double lacking = shown.size() == 1 ? std::max(0.0, leastBar - bar.width()) : 0;
        if (pane != TargetPane || shown.size() == 1)
            drawLegend(painter, pane, bar.adjusted(-lacking / 2, 0, lacking / 2, 0));
    }
    if (isMixed() && mix_.mode == SideMix::Mode::Wipe) drawDivider(painter);
    const QString place = placeText(tilesAreNumbered);
    for (const Pane pane : shown) drawTitle(painter, pane, pane == shown.back() ? place : QString());
}

QString HeatmapView::titleOf(Pane pane) const {
    if (!isMixed() || pane == ErrorPane) return content_.titles[pane];
    if (mix_.mode == SideMix::Mode::Wipe)
        return (pane == ReferencePane ? tr("Left: %1") : tr("Right: %1")).arg(content_.titles[pane]);
    return mix_.showsReference == (pane == ReferencePane) ? tr("Showing %1").arg(content_.titles[pane]) : QString();
}

void HeatmapView::drawTitle(QPainter& painter, Pane pane, const QString& place) const {
    QString title = titleOf(pane);
    QString word = content_.simulated[pane] ? tr(" (simulated)") : QString();
    if (title.isEmpty() && place.isEmpty()) return;
    QRectF room = titleRect(pane);
    Qt::Alignment alignment = Qt::AlignLeft;
    if (isMixed() && mix_.mode == SideMix::Mode::Wipe && pane != ErrorPane) {
        room.setWidth(std::max(frameOf(pane).area.width(), room.width() - 12) / 2);
        // In half a pane, the name matters most. Its place says which side it is, and the sign that it is simulated.
        if (fontMetrics().horizontalAdvance(title + word + "  ") > room.width()) {
            title = content_.titles[pane];
            if (!word.isEmpty()) word = " ≈";
        }
        if (pane == TargetPane) {
            room.translate(room.width(), 0);
            alignment = Qt::AlignRight;
        }
    }
    // The place and the word must never be what is cut off.
    const QFontMetricsF plain(font());
    const QString where = plain.elidedText(place, Qt::ElideRight, room.width() * 2 / 3);
    const double kept = plain.horizontalAdvance(word) + (where.isEmpty() ? 0 : plain.horizontalAdvance(where) + 8);
    QFont bold = font();
    bold.setWeight(QFont::DemiBold);
    const QFontMetricsF metrics(bold);
    const QString name = metrics.elidedText(title, Qt::ElideMiddle, room.width() - kept - 1);
    if (alignment == Qt::AlignRight) room.setLeft(room.right() - metrics.horizontalAdvance(name) - kept);
    const auto write = [&](const QString& text, const QFont& face) {
        painter.setFont(face);
        painter.drawText(room, Qt::AlignLeft | Qt::AlignVCenter | Qt::TextDontClip, text);
        room.setLeft(room.left() + QFontMetricsF(face).horizontalAdvance(text));
    };
    painter.setPen(pane == ErrorPane ? theme().text : content_.inkOf(pane == ReferencePane ? Reference : Target));
    write(name, bold);
    write(word, font());
    painter.setPen(theme().text);
    room.setLeft(room.left() + 8);
    write(where, font());
}

void HeatmapView::drawDivider(QPainter& painter) const {
    const QLineF line = dividerLine();
    painter.setRenderHint(QPainter::Antialiasing);
    outline(painter, QRectF(line.p1(), line.p2()), Qt::white, 1.5);
    const QRectF grip = atLeast(QRectF(line.center(), QSizeF(0, 0)), 16);
    painter.setPen(QPen(Qt::white, 1.5));
    for (const Side side : bothSides) {
        constexpr int halfTurn = 180 * 16;
        painter.setBrush(content_.inkOf(side));
        painter.drawPie(grip, halfTurn / 2 + (side == Reference ? 0 : halfTurn), halfTurn);
    }
    painter.setRenderHint(QPainter::Antialiasing, false);
}

void HeatmapView::drawCells(QPainter& painter, Pane pane, const Frame& frame) const {
    // A vector picture has no pixels of its own, so it gets enough to be enlarged.
    const double ratio = painter.paintEngine()->type() == QPaintEngine::SVG ? 3 : painter.deviceTransform().m11();
    const int level = levelFor(frame, ratio);
    const Pyramid::Level& cells = planeOf(pane).level(level);
    const ColourScale& scale = scaleOf(pane);
    QImage image((frame.area.size() * ratio).toSize().expandedTo({1, 1}), QImage::Format_RGB32);
    // The first and last pixels take the first and last cells, which may be narrower than the rest.
    const auto cellsAlong = [&](int pixels, double offset, double size, std::int64_t count) {
        std::vector<std::int64_t> result(pixels);
        for (int i = 0; i < pixels; ++i) {
            const double within = i == 0 ? 1e-6 : i == pixels - 1 ? 1 - 1e-6 : 0.5;
            result[i] = std::clamp<std::int64_t>(
                static_cast<std::int64_t>((offset + (i + within) / ratio) / size) >> level, 0, count - 1);
        }
        return result;
    };
    const auto columns =
        cellsAlong(image.width(), frame.area.left() - frame.origin.x(), frame.cell.width(), cells.width);
    const auto rows =
        cellsAlong(image.height(), frame.area.top() - frame.origin.y(), frame.cell.height(), cells.height);
    const QRgb blank = theme().surface.rgb();
    // A pixel takes the worst of its own cell and any that lie between it and the pixel before.
    const auto worstOf = [](const Pyramid::Level& plane, std::int64_t x0, std::int64_t x1, std::int64_t y0,
                            std::int64_t y1) {
        float worst = plane.at(x1, y1);
        for (std::int64_t y = y0; y <= y1 && (x0 < x1 || y0 < y1); ++y) {
            for (std::int64_t x = x0; x <= x1; ++x) {
                if (Pyramid::replaces(plane.at(x, y), worst)) worst = plane.at(x, y);
            }
        }
        return worst;
    };
    const Pyramid::Level* marks =
        pane == TargetPane && content_.slice->source().clipping ? &content_.slice->clipped.level(level) : nullptr;
    for (int y = 0; y < image.height(); ++y) {
        auto* pixels = reinterpret_cast<QRgb*>(image.scanLine(y));
        if (y > 0 && rows[y] == rows[y - 1]) {
            std::memcpy(pixels, image.constScanLine(y - 1), image.bytesPerLine());
            continue;
        }
        for (int x = 0; x < image.width(); ++x) {
            if (x > 0 && columns[x] == columns[x - 1]) {
                pixels[x] = pixels[x - 1];
                continue;
            }
            const std::int64_t left = x > 0 ? columns[x - 1] + 1 : columns[x];
            const std::int64_t top = y > 0 ? rows[y - 1] + 1 : rows[y];
            const float value = worstOf(cells, left, columns[x], top, rows[y]);
            pixels[x] = marks && worstOf(*marks, left, columns[x], top, rows[y]) == 1 ? ColourScale::clippedColour
                        : Pyramid::isBlank(value)                                     ? blank
                                                                                      : scale(value);
        }
    }
    painter.drawImage(frame.area, image);
}

void HeatmapView::drawNumbers(QPainter& painter, Pane pane, const Frame& frame) const {
    const QFontMetricsF metrics(painter.font());
    const double letters = (frame.cell.width() - 4) / metrics.horizontalAdvance('0');
    constexpr double fewestLetters = 4.6;
    if (letters < fewestLetters || frame.cell.height() < metrics.height() + 2) return;
    const Slice& slice = *content_.slice;
    const auto [first, end] = frame.visible(slice);
    for (std::int64_t y = first.y; y < end.y; ++y) {
        for (std::int64_t x = first.x; x < end.x; ++x) {
            const float value = planeOf(pane).level(0).at(x, y);
            const QRectF box = frame.rectOf({x, y}).intersected(frame.area);
            if (Pyramid::isBlank(value) || box.height() < metrics.height()) continue;
            // Cells hold floats, so only as many digits as fit, and as a float has right.
            constexpr int mostCellDigits = 5;
            for (int digits = std::min(mostCellDigits, static_cast<int>(letters) - 1); digits >= 0; --digits) {
                const QString text = (digits > 0 ? toQt(formatNumber(value, digits)) : QString::number(value, 'e', 0))
                                         .replace("e-0", "e-")
                                         .replace("e+0", "e");
                if (metrics.horizontalAdvance(text) > box.width() - 3) continue;
                painter.setPen(inkOn(scaleOf(pane)(value)));
                painter.drawText(box, Qt::AlignCenter, text);
                break;
            }
        }
    }
}

void HeatmapView::drawMarks(QPainter& painter, Pane pane, const Frame& frame) const {
    const Slice& slice = *content_.slice;
    const SliceSpec& spec = slice.spec();
    painter.setRenderHint(QPainter::Antialiasing);
    const auto mark = [&](const Shape& from, const Shape& to) {
        const Cell first = *slice.cellOf(from);
        const Cell last = *slice.cellOf(to);
        QRectF box = frame.rectOf(first).united(frame.rectOf(last));
        if (slice.wraps() && last.y > first.y) {
            box.setLeft(frame.rectOf({first.x - from[spec.columns] % slice.tileWidth(), 0}).left());
            box.setWidth(frame.cell.width() * static_cast<double>(slice.tileWidth()));
        }
        if (box.intersects(frame.area)) outline(painter, within(atLeast(box, 7), frame.area), QColor(0x3dff9e), 1.5);
    };
    constexpr int mostMarkedTiles = 512;
    int budget = mostMarkedTiles;
    const bool isGoodSide = pane == (content_.atFault == Target ? ReferencePane : TargetPane);
    for (const Box& box : isGoodSide ? std::vector<Box>() : content_.region) {
        Shape from = box.begin;
        Shape to = box.end;
        bool inSlice = from.size() == spec.index.size();
        for (int axis = 0; inSlice && axis < std::ssize(from); ++axis) {
            --to[axis];
            if (spec.isShown(axis) || spec.index[axis] < 0) continue;
            inSlice = spec.index[axis] >= from[axis] && spec.index[axis] <= to[axis];
            from[axis] = spec.index[axis];
            to[axis] = spec.index[axis];
        }
        if (inSlice && spec.sheet < 0) mark(from, to);
        for (; inSlice && spec.sheet >= 0 && from[spec.sheet] < box.end[spec.sheet] && budget-- > 0;
             ++from[spec.sheet]) {
            to[spec.sheet] = from[spec.sheet];
            mark(from, to);
        }
    }
    // When cells are too small to see, a ring shows where the worst one is.
    if (pane == panes().back() && std::min(frame.cell.width(), frame.cell.height()) < 2) {
        const Pyramid& plane = planeOf(pane);
        const auto [x, y] = plane.descend(plane.depth() - 1, 0, 0);
        const QRectF box = frame.rectOf({x, y});
        const float worst = plane.level(0).at(x, y);
        if ((pane == ErrorPane ? worst != 0 : !std::isfinite(worst)) && frame.area.contains(box.center()))
            outline(painter, atLeast(box, 14), Qt::white, 1.5, /*round=*/true);
    }
    for (const auto& [index, width] : {std::pair(&hovered_, 1.0), std::pair(&picked_, 2.0)}) {
        const auto cell = *index && (index == &picked_ || !exporting()) ? slice.cellOf(**index) : std::nullopt;
        if (cell && frame.area.intersects(frame.rectOf(*cell)))
            outline(painter, within(atLeast(frame.rectOf(*cell), 6), frame.area), Qt::white, width);
    }
    painter.setRenderHint(QPainter::Antialiasing, false);
}

void HeatmapView::drawLegend(QPainter& painter, Pane pane, const QRectF& bar) const {
    const ColourScale& scale = scaleOf(pane);
    const QFontMetricsF metrics(painter.font());
    constexpr double thickness = 8;
    constexpr double space = 4;
    constexpr double leastRamp = 24;
    const bool isMask = pane == ErrorPane && content_.slice->source().metric == ErrorMetric::Mask;
    const bool mirrored = scale.isSigned() && scale.isLogarithmic();
    const double lowest = mirrored ? -scale.high() : scale.low();
    // Values may lie beyond the ends of a locked scale.
    const bool openBelow = locked_ && (pane != ErrorPane || lowest != 0);
    const QString low = isMask ? tr("within") : (openBelow ? "≤" : "") + toQt(formatNumber(lowest));
    QString high = isMask ? tr("outside") : (locked_ ? "≥" : "") + toQt(formatNumber(scale.high()));
    if (scale.isLogarithmic() && !isMask) high += tr(" log");

    QRectF rest = bar;
    painter.setPen(theme().faint);
    const auto writeAtRight = [&](const QString& text) {
        painter.drawText(rest, Qt::AlignRight | Qt::AlignVCenter | Qt::TextDontClip, text);
        rest.setRight(rest.right() - metrics.horizontalAdvance(text) - space);
    };
    const auto hasRoomFor = [&](const QString& text) {
        return rest.width() > metrics.horizontalAdvance(low + high + text) + leastRamp + thickness + 5 * space;
    };
    for (const auto& [present, colour, name] :
         {std::tuple(content_.hasNan, ColourScale::nanColour, "NaN"),
          std::tuple(content_.hasInf, ColourScale::infColour, "Inf"),
          std::tuple(pane != ErrorPane && content_.slice->source().clipping, ColourScale::clippedColour, "clipped")}) {
        if (!present || !hasRoomFor(name)) continue;
        writeAtRight(name);
        painter.fillRect(QRectF(rest.right() - thickness, rest.center().y() - thickness / 2, thickness, thickness),
                         QColor(colour));
        rest.setRight(rest.right() - thickness - 2 * space);
    }
    if (locked_ && hasRoomFor(tr("locked"))) writeAtRight(tr("locked"));
    writeAtRight(high);
    if (rest.width() < metrics.horizontalAdvance(low) + space) return;
    painter.drawText(rest, Qt::AlignLeft | Qt::AlignVCenter, low);
    rest.setLeft(rest.left() + metrics.horizontalAdvance(low) + space);
    QImage colours(256, 1, QImage::Format_RGB32);
    const auto shareAt = [&](int i) -> double {
        if (scale.low() == scale.high()) return scale.isSigned() ? 0.5 : 0;
        if (isMask) return i < 128 ? 0 : 1;
        return i / 255.0;
    };
    for (int i = 0; i < 256; ++i) colours.setPixel(i, 0, scale.at(shareAt(i)));
    painter.drawImage(QRectF(rest.left(), std::round(rest.center().y() - thickness / 2), rest.width(), thickness),
                      colours);
}

}  // namespace etscope
