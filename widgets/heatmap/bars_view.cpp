#include "widgets/heatmap/bars_view.h"

#include <QMouseEvent>
#include <QPainter>
#include <set>

#include "core/base/text.h"

namespace etscope {
namespace {

constexpr std::int64_t mostBars = 64;
constexpr double widestSlot = 90;
/// The share of the height that the values get, where there is an error to draw below them.
constexpr double valuesShare = 0.64;

bool liesIn(const std::vector<Box>& region, const Shape& index) {
    return std::ranges::any_of(region, [&](const Box& box) {
        return std::ranges::equal(box.begin, index, std::less_equal()) &&
               std::ranges::equal(index, box.end, std::less());
    });
}

}  // namespace

BarsView::BarsView(HeatmapView& heatmap) : heatmap_(heatmap) {
    setAccessibleName(tr("Bars"));
    connect(&heatmap, &HeatmapView::pointed, this, qOverload<>(&QWidget::update));
}

bool BarsView::suits(const Shape& shape) {
    const std::int64_t count = elementCount(shape);
    return count > 1 && count <= mostBars && std::ranges::max(shape) == count;
}

bool BarsView::hasVector() const {
    return heatmap_.content().slice && suits(source().target.shape());
}

QRectF BarsView::chartOf(Pane pane) const {
    const double line = fontMetrics().height();
    const double left = fontMetrics().horizontalAdvance("-0.00000") + 10;
    const double room = canvas().width() - left - 12;
    const double width = std::min(room, widestSlot * static_cast<double>(source().target.count()));
    const double title = line + 10;
    const double height = canvas().height() - line - 6;
    const double split = source().reference ? std::round(valuesShare * height) : height;
    const double top = pane == HeatmapView::ErrorPane ? split : 0;
    const double bottom = pane == HeatmapView::ErrorPane ? height : split;
    return {left + (room - width) / 2, top + title, width, std::max(4.0, bottom - top - title)};
}

QRectF BarsView::slotOf(Pane pane, std::int64_t position) const {
    const QRectF chart = chartOf(pane);
    const double width = chart.width() / static_cast<double>(source().target.count());
    return {chart.left() + width * static_cast<double>(position), chart.top(), width, chart.height()};
}

std::array<double, 2> BarsView::rangeOf(Pane pane) const {
    const ColourScale& scale = heatmap_.scaleOf(pane);
    // A logarithmic scale of colours is one of magnitudes.
    const bool mirrored = scale.isLogarithmic() && (scale.isSigned() || pane != HeatmapView::ErrorPane);
    const double low = std::min(0.0, mirrored ? -scale.high() : scale.low());
    const double high = std::max(0.0, scale.high());
    return {low, low == high ? 1 : high};
}

double BarsView::yOf(Pane pane, double value) const {
    const auto [low, high] = rangeOf(pane);
    const QRectF chart = chartOf(pane);
    return chart.bottom() - chart.height() * (std::clamp(value, low, high) - low) / (high - low);
}

float BarsView::valueOf(const Pyramid& plane, std::int64_t position) const {
    const auto cell = heatmap_.content().slice->cellOf(unravel(position, source().target.shape()));
    return cell ? plane.level(0).at(cell->x, cell->y) : NAN;
}

QRectF BarsView::barRect(Pane pane, std::int64_t position) const {
    constexpr double margin = 0.14;
    QRectF bar = slotOf(pane, position);
    bar.adjust(margin * bar.width(), 0, -margin * bar.width(), 0);
    if (source().reference && pane == HeatmapView::ReferencePane) bar.setRight(bar.center().x());
    if (source().reference && pane == HeatmapView::TargetPane) bar.setLeft(bar.center().x());
    const float value = valueOf(heatmap_.planeOf(pane), position);
    // What is no number has the whole height, in a colour of its own.
    if (!std::isfinite(value)) return bar;
    bar.setTop(yOf(pane, std::max(0.0F, value)));
    bar.setBottom(std::max(bar.top() + (value == 0 ? 0 : 1), yOf(pane, std::min(0.0F, value))));
    return bar;
}

std::optional<Shape> BarsView::indexAt(QPointF point) const {
    if (!hasVector()) return std::nullopt;
    const QRectF first = slotOf(HeatmapView::TargetPane, 0);
    const auto position = static_cast<std::int64_t>(std::floor((point.x() - first.left()) / first.width()));
    if (position < 0 || position >= source().target.count() || !rect().contains(point.toPoint())) return std::nullopt;
    return unravel(position, source().target.shape());
}

void BarsView::draw(QPainter& painter) {
    if (!hasVector()) return;
    const bool paired = source().reference.has_value();
    const Pane lowest = paired ? HeatmapView::ErrorPane : HeatmapView::TargetPane;
    if (heatmap_.picked()) {
        const std::int64_t position = positionOf(*heatmap_.picked(), source().target.shape());
        for (const Pane pane : std::set{HeatmapView::TargetPane, lowest})
            painter.fillRect(slotOf(pane, position), withAlpha(theme().accent, 36));
    }
    drawAxis(painter, HeatmapView::TargetPane);
    drawBars(painter, HeatmapView::TargetPane);
    if (paired) {
        drawBars(painter, HeatmapView::ReferencePane);
        drawAxis(painter, HeatmapView::ErrorPane);
        drawBars(painter, HeatmapView::ErrorPane);
    }
    drawIndices(painter);
    drawTitles(painter);
}

void BarsView::drawAxis(QPainter& painter, Pane pane) const {
    const QRectF chart = chartOf(pane);
    const auto [low, high] = rangeOf(pane);
    std::vector<double> written;
    for (const double value : {0.0, high, low}) {
        const double y = yOf(pane, value);
        const auto isNear = [&](double other) { return std::abs(other - y) < fontMetrics().height() - 2; };
        if (std::ranges::any_of(written, isNear)) continue;
        written.push_back(y);
        painter.fillRect(QRectF(chart.left(), std::round(y), chart.width(), 1),
                         value == 0 ? theme().faint : theme().border);
        painter.setPen(theme().faint);
        painter.drawText(QRectF(0, y - 10, chart.left() - 6, 20), Qt::AlignRight | Qt::AlignVCenter,
                         toQt(formatNumber(value)));
    }
}

void BarsView::drawBars(QPainter& painter, Pane pane) const {
    const HeatmapContent& content = heatmap_.content();
    const Side side = pane == HeatmapView::ReferencePane ? Reference : Target;
    const auto [low, high] = rangeOf(pane);
    for (std::int64_t position = 0; position < source().target.count(); ++position) {
        const float value = valueOf(heatmap_.planeOf(pane), position);
        const QRectF bar = barRect(pane, position);
        QColor ink = pane == HeatmapView::ErrorPane ? theme().faint : content.inkOf(side);
        if (pane == HeatmapView::TargetPane && source().clipping && valueOf(content.slice->clipped, position) == 1)
            ink = ColourScale::clippedColour;
        if (!std::isfinite(value)) ink = std::isnan(value) ? ColourScale::nanColour : ColourScale::infColour;
        painter.fillRect(bar, content.simulated[pane] ? blend(ink, theme().surface, 0.55) : ink);
        painter.setBrush(Qt::NoBrush);
        painter.setPen(QPen(ink, 1, Qt::DashLine));
        if (content.simulated[pane]) painter.drawRect(bar.adjusted(0, 0, -1, 0));
        // A bar that a locked or narrowed scale cuts off is broken near its end.
        if (std::isfinite(value) && (value > static_cast<float>(high) || value < static_cast<float>(low)))
            painter.fillRect(QRectF(bar.left(), value > 0 ? bar.top() + 4 : bar.bottom() - 6, bar.width(), 2),
                             theme().surface);
        painter.setPen(QPen(theme().pass, 1.5));
        if ((pane == HeatmapView::ErrorPane || side == content.atFault) &&
            liesIn(content.region, unravel(position, source().target.shape())))
            painter.drawRect(bar.adjusted(-1, -2, 1, 2));
    }
}

void BarsView::drawIndices(QPainter& painter) const {
    const Pane lowest = source().reference ? HeatmapView::ErrorPane : HeatmapView::TargetPane;
    const double room = fontMetrics().horizontalAdvance(QString::number(source().target.count())) + 8;
    const auto step = static_cast<std::int64_t>(std::max(1.0, roundStep(room / slotOf(lowest, 0).width())));
    painter.setPen(theme().faint);
    for (std::int64_t position = 0; position < source().target.count(); position += step) {
        const QRectF slot = slotOf(lowest, position);
        painter.drawText(QRectF(slot.center().x() - room, slot.bottom() + 3, 2 * room, fontMetrics().height()),
                         Qt::AlignCenter, QString::number(position));
    }
}

void BarsView::drawTitles(QPainter& painter) const {
    const HeatmapContent& content = heatmap_.content();
    QFont bold = font();
    bold.setWeight(QFont::DemiBold);
    painter.setFont(bold);
    const QFontMetrics metrics(bold);
    QPointF pen = chartOf(HeatmapView::TargetPane).topLeft() - QPointF(0, 8);
    const int room = qRound(canvas().width() - pen.x()) / 3;
    const auto write = [&](const QString& text, const QColor& ink) {
        painter.setPen(ink);
        painter.drawText(pen, text);
        pen.rx() += metrics.horizontalAdvance(text) + 14;
    };
    for (const Side side : bothSides) {
        if (side == Reference && !source().reference) continue;
        write(metrics.elidedText(content.titles[side], Qt::ElideMiddle, room) +
                  (content.simulated[side] ? tr(" (simulated)") : QString()),
              content.inkOf(side));
    }
    if (content.hasNan) write("NaN", ColourScale::nanColour);
    if (content.hasInf) write("Inf", ColourScale::infColour);
    if (source().clipping) write(tr("clipped"), ColourScale::clippedColour);
    if (!source().reference) return;
    pen = chartOf(HeatmapView::ErrorPane).topLeft() - QPointF(0, 6);
    write(content.titles[HeatmapView::ErrorPane], theme().text);
}

void BarsView::mousePressEvent(QMouseEvent* event) {
    if (hasVector()) heatmap_.pick(indexAt(event->position()));
}

void BarsView::mouseMoveEvent(QMouseEvent* event) {
    const std::optional<Shape> index = indexAt(event->position());
    Q_EMIT heatmap_.pointed(index ? index : heatmap_.picked());
}

void BarsView::leaveEvent(QEvent* /*event*/) {
    Q_EMIT heatmap_.pointed(heatmap_.picked());
}

void BarsView::keyPressEvent(QKeyEvent* event) {
    const int step = (event->key() == Qt::Key_Right) - (event->key() == Qt::Key_Left);
    if (step == 0 || !hasVector()) return Figure::keyPressEvent(event);
    const Shape& shape = source().target.shape();
    const std::int64_t next = heatmap_.picked() ? positionOf(*heatmap_.picked(), shape) + step : 0;
    heatmap_.pick(unravel(std::clamp<std::int64_t>(next, 0, source().target.count() - 1), shape));
}

}  // namespace etscope
