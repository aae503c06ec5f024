#include <QPainter>
#include <set>

#include "widgets/heatmap/heatmap_view.h"

// The numbers that say where in its tensor each cell of a heatmap lies.
namespace etscope {
namespace {

/// The least height of a tile's number that can be read, in pixels.
constexpr int leastLabel = 8;

QString spanText(std::int64_t count) {
    return count == 1 ? QString("0") : QString("0–%1").arg(count - 1);
}

}  // namespace

double HeatmapView::rowIndexWidth() const {
    const Slice& slice = *content_.slice;
    const std::int64_t count = slice.tileHeight() * (slice.wraps() ? slice.tileWidth() : 1);
    return fontMetrics().horizontalAdvance(slice.spec().sheet < 0 ? QString::number(count) : spanText(count));
}

std::vector<std::size_t> HeatmapView::tilesIn(const Frame& frame) const {
    const Slice& slice = *content_.slice;
    std::vector<std::size_t> tiles;
    for (std::size_t tile = 0; tile < slice.tiles().size(); ++tile) {
        const QRectF box = frame.rectOf(slice.tileOrigin(tile), static_cast<double>(slice.tileWidth()),
                                        static_cast<double>(slice.tileHeight()));
        if (box.intersects(frame.area)) tiles.push_back(tile);
    }
    return tiles;
}

void HeatmapView::drawTicks(QPainter& painter, const Frame& frame, Qt::Orientation along) const {
    const Slice& slice = *content_.slice;
    const bool across = along == Qt::Horizontal;
    const std::int64_t count = across ? slice.tileWidth() : slice.tileHeight();
    if (slice.spec().columns < 0 || (!across && count == 1)) return;
    const QFontMetricsF metrics(painter.font());
    const double cell = across ? frame.cell.width() : frame.cell.height();
    const double origin = across ? frame.origin.x() : frame.origin.y();
    const double start = across ? frame.area.left() : frame.area.top();
    const double end = across ? frame.area.right() : frame.area.bottom();
    const std::int64_t unit = !across && slice.wraps() ? slice.tileWidth() : 1;
    const double room = across ? metrics.horizontalAdvance(QString::number(count)) + 12 : metrics.height() + 4;
    const auto write = [&](double at, const QString& text) {
        const QRectF below(at - 50, frame.area.bottom() + 2, 100, metrics.height());
        const QRectF beside(0, at - 10, frame.area.left() - 5, 20);
        painter.drawText(across ? below : beside, across ? Qt::AlignCenter : Qt::AlignRight | Qt::AlignVCenter,
                         (across && slice.wraps() ? "+" : "") + text);
    };
    std::set<std::int64_t> corners;
    for (const std::size_t tile : tilesIn(frame))
        corners.insert(across ? slice.tileOrigin(tile).x : slice.tileOrigin(tile).y);
    painter.setPen(theme().faint);
    const auto step = static_cast<std::int64_t>(std::max(1.0, roundStep(room / cell)));
    double lastWritten = -INFINITY;
    for (const std::int64_t corner : corners) {
        const double edge = origin + static_cast<double>(corner) * cell;
        const auto indexAt = [&](double pixel) {
            return std::clamp<std::int64_t>(static_cast<std::int64_t>((pixel - edge) / cell), 0, count - 1);
        };
        // Where a tile has no room for two indices well apart from the next tile's, the first says what they all span.
        if (count > 1 && 3 * step > 2 * count && slice.spec().sheet >= 0) {
            const double middle = edge + static_cast<double>(count) * cell / 2;
            write(std::clamp(middle, start, end), spanText(count * unit));
            return;
        }
        for (std::int64_t index = (indexAt(start) + step - 1) / step * step; index <= indexAt(end - 1); index += step) {
            // A cell that is larger than its pane, or cut by its edge, has its index in the middle of what is seen.
            const double near = edge + static_cast<double>(index) * cell;
            const double at = (std::max(near, start) + std::min(near + cell, end)) / 2;
            if (at - lastWritten < room - 4) continue;
            write(at, QString::number(index * unit));
            lastWritten = at;
        }
    }
}

bool HeatmapView::drawTileLabels(QPainter& painter, const Frame& frame, bool mayCover) const {
    const Slice& slice = *content_.slice;
    if (slice.spec().sheet < 0) return false;
    const double header = static_cast<double>(slice.headerHeight()) * frame.cell.height();
    const bool covers = header < leastLabel - 1.5;
    if (covers && !mayCover) return false;
    const QFont usual = painter.font();
    QFont face = usual;
    face.setPixelSize(
        std::clamp(static_cast<int>(header + 1), leastLabel, std::max(leastLabel, QFontInfo(usual).pixelSize())));
    const QFontMetricsF metrics(face);
    const double width = static_cast<double>(slice.tileWidth()) * frame.cell.width();
    const double height = static_cast<double>(slice.tileHeight()) * frame.cell.height();
    const double widest = metrics.horizontalAdvance(QString::number(slice.tiles().size() - 1));
    if (widest + 2 > width || (covers && height < 2 * leastLabel)) return false;
    painter.setFont(face);
    for (const std::size_t tile : tilesIn(frame)) {
        const QRectF box = frame
                               .rectOf(slice.tileOrigin(tile), static_cast<double>(slice.tileWidth()),
                                       static_cast<double>(slice.tileHeight()))
                               .intersected(frame.area);
        const QString text = QString::number(slice.tiles()[tile]);
        const double advance = metrics.horizontalAdvance(text);
        // Only a sliver of it is in sight.
        if (advance > box.width() || (covers && box.height() < leastLabel)) continue;
        // The number of a tile whose top is out of sight stands over the pane.
        const double baseline = covers ? box.top() + leastLabel - 1 : box.top() - (header > 12 ? 3 : 1.5);
        if (covers)
            painter.fillRect(QRectF(box.topLeft(), QSizeF(advance + 2, leastLabel)), withAlpha(theme().surface, 210));
        painter.setPen(covers ? theme().text : theme().faint);
        painter.drawText(QPointF(box.left() + 1, baseline), text);
    }
    painter.setFont(usual);
    return true;
}

QString HeatmapView::placeText(bool tilesAreNumbered) const {
    const Slice& slice = *content_.slice;
    const SliceSpec& spec = slice.spec();
    const Shape& shape = slice.source().target.shape();
    const std::vector<std::size_t> tiles = tilesIn(frameOf(TargetPane));
    const bool isOneTile = spec.sheet >= 0 && tiles.size() == 1;
    QStringList parts;
    bool isPart = isOneTile;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        isPart = isPart || (!spec.isShown(axis) && shape[axis] > 1);
        if (axis == spec.sheet && isOneTile) {
            parts << QString::number(slice.tiles()[tiles[0]]);
        } else if (spec.isShown(axis)) {
            parts << ":";
        } else {
            parts << (spec.index[axis] == SliceSpec::worstOf ? tr("worst") : QString::number(spec.index[axis]));
        }
    }
    QString text = isPart ? "[" + parts.join(", ") + "]" : QString();
    if (spec.sheet < 0 || tilesAreNumbered || isOneTile) return text;
    constexpr std::size_t mostListed = 12;
    QStringList numbers;
    for (const std::size_t tile : std::span(tiles).first(std::min(tiles.size(), mostListed)))
        numbers << QString::number(slice.tiles()[tile]);
    if (tiles.size() > mostListed) numbers << "…";
    return (text + tr(" tiles %1").arg(numbers.join(", "))).trimmed();
}

}  // namespace etscope
