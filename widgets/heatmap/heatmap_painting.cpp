#include <QPaintEngine>
#include <QPainter>
#include <cmath>
#include <cstring>

#include "core/base/text.h"
#include "widgets/heatmap/heatmap_view.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

/// Two strokes, so that it shows on any colour.
void outline(QPainter& painter, const QRectF& box, const QColor& colour, double width, bool round = false) {
    painter.setBrush(Qt::NoBrush);
    for (const QPen& pen : {QPen(QColor(0, 0, 0, 190), width + 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin),
                            QPen(colour, width, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin)}) {
        painter.setPen(pen);
        round ? painter.drawEllipse(box) : painter.drawRect(box);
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
    const bool ticks = content_.slice->spec().sheet < 0;
    const std::vector<Pane> shown = panes();
    for (const Pane pane : shown) {
        const Frame frame = frameOf(pane);
        drawCells(painter, pane, frame);
        painter.setFont(smaller(font()));
        drawNumbers(painter, pane, frame);
        drawMarks(painter, pane, frame);
        ticks ? drawTicks(painter, frame, pane == shown.front()) : drawTileLabels(painter, frame);

        // The two sides share one scale, so they share one bar.
        QRectF bar(frame.area.left(), frame.area.bottom() + 9 + (ticks ? line : 0), frame.area.width(), 8);
        if (pane == ReferencePane) bar.setRight(frameOf(TargetPane).area.right());
        if (shown.size() == 1) bar = atLeast(bar, 180).adjusted(0, 86, 0, -86);
        if (pane != TargetPane || shown.size() == 1) drawLegend(painter, pane, bar);

        QFont bold = font();
        bold.setWeight(QFont::DemiBold);
        painter.setFont(bold);
        painter.setPen(pane == ErrorPane ? theme().text : theme().ofSide(pane));
        const QRectF title(frame.area.left(), frame.area.top() - line - 5,
                           shown.size() == 1 ? canvas().width() - frame.area.left() : frame.area.width() + 8, line);
        if (content_.simulated[pane]) {
            painter.setBrush(Qt::NoBrush);
            const QPen ink = painter.pen();
            painter.setPen(QPen(ink.color(), 1, Qt::DashLine));
            painter.drawRect(frame.area.adjusted(-3, -3, 2, 2));
            painter.setPen(ink);
        }
        // The word must never be what is cut off.
        const QString word = content_.simulated[pane] ? tr(" (simulated)") : QString();
        painter.drawText(title, Qt::AlignLeft | Qt::AlignVCenter,
                         painter.fontMetrics().elidedText(
                             content_.titles[pane], Qt::ElideRight,
                             static_cast<int>(title.width()) - painter.fontMetrics().horizontalAdvance(word)) +
                             word);
    }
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
    if (letters < 4.6 || frame.cell.height() < metrics.height() + 2) return;
    const Slice& slice = *content_.slice;
    const auto [first, end] = frame.visible(slice);
    for (std::int64_t y = first.y; y < end.y; ++y) {
        for (std::int64_t x = first.x; x < end.x; ++x) {
            const float value = planeOf(pane).level(0).at(x, y);
            const QRectF box = frame.rectOf({x, y}).intersected(frame.area);
            if (Pyramid::isBlank(value) || box.height() < metrics.height()) continue;
            // Cells hold floats, so only as many digits as fit, and as a float has right.
            for (int digits = std::min(5, static_cast<int>(letters) - 1); digits >= 0; --digits) {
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

void HeatmapView::drawTileLabels(QPainter& painter, const Frame& frame) const {
    // Labels stay in the gaps, because over a tile they could hide its worst element.
    const Slice& slice = *content_.slice;
    const double room = static_cast<double>(slice.headerHeight()) * frame.cell.height();
    if (room < 6.5) return;
    QFont face = painter.font();
    face.setPixelSize(std::min(QFontInfo(face).pixelSize(), static_cast<int>(room + 1)));
    painter.setFont(face);
    painter.setPen(theme().faint);
    for (std::size_t tile = 0; tile < slice.tiles().size(); ++tile) {
        const QRectF box = frame.rectOf(slice.tileOrigin(tile), static_cast<double>(slice.tileWidth()));
        const QPointF baseline(std::max(box.left(), frame.area.left()) + 1, box.top() - (room > 12 ? 3 : 1.5));
        const QString text = QString::number(slice.tiles()[tile]);
        if (frame.area.contains(baseline - QPointF(0, 5)) &&
            baseline.x() + painter.fontMetrics().horizontalAdvance(text) <= std::min(box.right(), frame.area.right()))
            painter.drawText(baseline, text);
    }
    painter.setFont(smaller(font()));
}

void HeatmapView::drawTicks(QPainter& painter, const Frame& frame, bool withRows) const {
    const Slice& slice = *content_.slice;
    if (slice.spec().columns < 0) return;
    const QFontMetricsF metrics(painter.font());
    const auto [first, end] = frame.visible(slice);
    painter.setPen(theme().faint);
    const auto stepFor = [](double room, double cell) {
        return static_cast<std::int64_t>(std::max(1.0, roundStep(room / cell)));
    };
    const std::int64_t across =
        stepFor(metrics.horizontalAdvance(QString::number(slice.width())) + 14, frame.cell.width());
    for (std::int64_t x = (first.x + across - 1) / across * across; x < end.x; x += across) {
        const double at = frame.rectOf({x, 0}).center().x();
        if (at >= frame.area.left() && at <= frame.area.right() - 4)
            painter.drawText(QRectF(at - 50, frame.area.bottom() + 2, 100, metrics.height()), Qt::AlignCenter,
                             (slice.wraps() ? "+" : "") + QString::number(x));
    }
    const std::int64_t down = stepFor(metrics.height() + 8, frame.cell.height());
    for (std::int64_t y = (first.y + down - 1) / down * down; withRows && slice.height() > 1 && y < end.y; y += down) {
        const double at = frame.rectOf({0, y}).center().y();
        if (at >= frame.area.top() && at <= frame.area.bottom())
            painter.drawText(QRectF(0, at - 10, frame.area.left() - 5, 20), Qt::AlignRight | Qt::AlignVCenter,
                             QString::number(slice.wraps() ? y * slice.width() : y));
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
        if (slice.wraps() && last.y > first.y)
            box.setLeft(frame.rectOf({first.x - from[spec.columns] % slice.tileWidth(), 0}).left()),
                box.setWidth(frame.cell.width() * static_cast<double>(slice.tileWidth()));
        if (box.intersects(frame.area)) outline(painter, within(atLeast(box, 7), frame.area), QColor(0x3dff9e), 1.5);
    };
    int budget = 512;
    for (const Box& box : pane == ReferencePane ? std::vector<Box>() : content_.region) {
        Shape from = box.begin;
        Shape to = box.end;
        bool inSlice = from.size() == spec.index.size();
        for (int axis = 0; inSlice && axis < std::ssize(from); ++axis) {
            --to[axis];
            if (spec.isShown(axis) || spec.index[axis] < 0) continue;
            inSlice = spec.index[axis] >= from[axis] && spec.index[axis] <= to[axis];
            from[axis] = to[axis] = spec.index[axis];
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
            outline(painter, atLeast(box, 14), Qt::white, 1.5, true);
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
    QRectF ramp = bar;
    painter.setPen(theme().faint);
    const auto label = [&](const QRectF& above, int alignment, const QString& text) {
        painter.drawText(QRectF(above.left(), above.bottom() + 2, above.width(), metrics.height()), alignment, text);
    };
    for (const auto& [present, colour, name] :
         {std::tuple(content_.hasInf, ColourScale::infColour, "Inf"),
          std::tuple(content_.hasNan, ColourScale::nanColour, "NaN"),
          std::tuple(pane != ErrorPane && content_.slice->source().clipping, ColourScale::clippedColour, "clipped")}) {
        if (!present) continue;
        const double width = std::max(26.0, metrics.horizontalAdvance(name) + 2);
        const QRectF swatch(ramp.right() - width, ramp.top(), width, ramp.height());
        painter.fillRect(swatch, QColor(colour));
        label(swatch, Qt::AlignCenter, name);
        ramp.setRight(swatch.left() - 6);
    }
    const bool isMask = pane == ErrorPane && content_.slice->source().metric == ErrorMetric::Mask;
    QImage colours(256, 1, QImage::Format_RGB32);
    for (int i = 0; i < 256; ++i)
        colours.setPixel(i, 0,
                         scale.at(scale.low() == scale.high() ? (scale.isSigned() ? 0.5 : 0)
                                  : isMask                    ? (i < 128 ? 0 : 1)
                                                              : i / 255.0));
    painter.drawImage(ramp, colours);
    const bool mirrored = scale.isSigned() && scale.isLogarithmic();
    const QString low = isMask ? tr("within") : toQt(formatNumber(mirrored ? -scale.high() : scale.low()));
    const QString high = isMask ? tr("outside") : toQt(formatNumber(scale.high()));
    label(ramp, Qt::AlignLeft, low);
    if (low != high || scale.low() != scale.high()) label(ramp, Qt::AlignRight, high);
    const QString middle = isMask ? QString() : scale.isLogarithmic() ? tr("log") : scale.isSigned() ? "0" : QString();
    if (2 * std::max(metrics.horizontalAdvance(low), metrics.horizontalAdvance(high)) + 30 < ramp.width())
        label(ramp, Qt::AlignCenter, middle);
}

}  // namespace etscope
