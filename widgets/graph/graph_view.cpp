#include "widgets/graph/graph_view.h"

#include <QMouseEvent>
#include <QToolTip>

#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr double minimapWidth = 44;
constexpr double readableZoom = 0.7;
constexpr double largestZoom = 3;
/// The width at the left of a group's box in which a click folds or unfolds it.
constexpr int foldSignReach = 22;

}  // namespace

GraphView::GraphView(QWidget* parent) : Figure(parent) {
    setMinimumSize(300, 110);
    setAccessibleName(tr("Graph"));
}

void GraphView::setMessage(const QString& message) {
    panes_ = {};
    cursor_ = -1;
    message_ = message;
    update();
}

void GraphView::setPanes(std::array<GraphPane, 2> panes, Legend legend) {
    const std::string key = current() ? current()->key : "";
    const int item = current() ? layoutOf(cursorSide_)->boxes[cursor_].item : -1;
    const QRectF before = current() ? boxRect(cursorSide_, cursor_) : QRectF();
    const bool moved = panes[Target].layout != panes_[Target].layout;
    panes_ = std::move(panes);
    legend_ = std::move(legend);
    minimap_ = {};
    const GraphLayout* layout = layoutOf(cursorSide_);
    const bool stays = layout && item > 0 && item < std::ssize(layout->boxOf) && layout->graph->items[item].key == key;
    cursor_ = stays ? layout->boxOf[item] : -1;
    findAnchors();
    if (stays && moved && zoom_ > 0) {
        const QRectF after = boxRect(cursorSide_, cursor_);
        pan({after.center().x() - before.center().x(), after.top() - before.top()});
    }
    update();
}

void GraphView::setSelection(int row) {
    selection_ = row;
    findAnchors();
    update();
    for (const Side side : {Target, Reference}) {
        const int box = layoutOf(side) ? layoutOf(side)->boxOfRow(row) : -1;
        if (box < 0) continue;
        if (!current() || current()->row != row) {
            cursorSide_ = side;
            cursor_ = box;
        }
        if (zoom_ > 0) scrollTo(cursorSide_, cursor_);
        return;
    }
}

QRectF GraphView::areaOf(Side side) const {
    const double line = fontMetrics().height() + 6;
    const bool two = layoutOf(Reference) != nullptr;
    const double width = (canvas().width() - minimapWidth) / (two ? 2 : 1);
    return {two && side == Target ? width : 0, line, width, canvas().height() - 2 * line};
}

QRectF GraphView::minimapRect() const {
    return {canvas().width() - minimapWidth + 4, 4, minimapWidth - 8, areaOf(Target).bottom() - 8};
}

double GraphView::fittingZoom(Qt::Orientations directions) const {
    constexpr double largestFit = 1.1;
    double fit = largestFit;
    for (const Side side : bothSides) {
        if (!layoutOf(side)) continue;
        const QSizeF size = layoutOf(side)->size + QSizeF(40, 24);
        if (directions.testFlag(Qt::Horizontal)) fit = std::min(fit, areaOf(side).width() / size.width());
        if (directions.testFlag(Qt::Vertical)) fit = std::min(fit, areaOf(side).height() / size.height());
    }
    return fit;
}

double GraphView::zoom() const {
    if (zoom_ > 0) return zoom_;
    if (const double whole = fittingZoom(); whole >= readableZoom) return whole;
    // Some size of the text is given up to show the whole width, and in a low pane to show an op's neighbours.
    constexpr int lowPaneHeight = 240;
    constexpr double forLowPanes = 0.8;
    const double usual = areaOf(Target).height() < lowPaneHeight ? forLowPanes : 1;
    const double wholeWidth = fittingZoom(Qt::Horizontal);
    constexpr double mostOfIt = 0.8;
    constexpr double forWideGraphs = 0.9;
    if (wholeWidth < mostOfIt * readableZoom) return std::min(usual, forWideGraphs);
    return std::clamp(wholeWidth, readableZoom, usual);
}

QPointF GraphView::centre() const {
    const GraphLayout* layout = layoutOf(Target);
    if (zoom_ > 0 || !layout) return centre_;
    const QRectF whole({}, layout->size);
    const int box = layout->boxOfRow(selection_);
    const QRectF chosen = box < 0 ? QRectF(whole.center().x(), 0, 0, 0) : layout->boxes[box].rect;
    const QSizeF half = areaOf(Target).size() / zoom() / 2 - QSizeF(12, 12);
    const auto along = [](double wanted, double reach, double length) {
        return length <= 2 * reach ? length / 2 : std::clamp(wanted, reach, length - reach);
    };
    return {along(chosen.center().x(), half.width(), whole.width()),
            along(chosen.top() + std::min(chosen.height() / 2, 20.0), half.height(), whole.height())};
}

void GraphView::setViewport(double zoom, QPointF centre) {
    constexpr double smallestZoom = 1e-4;
    zoom_ = zoom > 0 ? std::clamp(zoom, smallestZoom, largestZoom) : 0;
    const QSizeF size = layoutOf(Target) ? layoutOf(Target)->size : QSizeF(1e9, 1e9);
    centre_ = {std::clamp(centre.x(), 0.0, size.width()), std::clamp(centre.y(), 0.0, size.height())};
    update();
}

void GraphView::findAnchors() {
    anchors_.clear();
    const GraphLayout* reference = layoutOf(Reference);
    const GraphLayout* target = layoutOf(Target);
    if (!reference || !target) return;
    std::map<std::string_view, int> byKey;
    for (int box = 0; box < std::ssize(reference->boxes); ++box) {
        if (reference->itemOf(box).kind != OpGraph::Kind::Op) byKey.try_emplace(reference->itemOf(box).key, box);
    }
    std::vector<std::array<QPointF, 2>> all;
    std::optional<std::array<QPointF, 2>> chosen;
    for (int box = 0; box < std::ssize(target->boxes); ++box) {
        const OpGraph::Item& item = target->itemOf(box);
        const int twin = item.kind != OpGraph::Kind::Op && byKey.contains(item.key) ? byKey[item.key]
                                                                                    : reference->boxOfRow(item.row);
        if (twin < 0 || target->boxes[box].open || reference->boxes[twin].open) continue;
        all.push_back({reference->boxes[twin].rect.center(), target->boxes[box].rect.center()});
        if (box == target->boxOfRow(selection_)) chosen = all.back();
    }
    std::ranges::stable_sort(all, {}, [](const auto& anchor) { return anchor[Target].y(); });
    const auto precedes = [](const std::array<QPointF, 2>& a, const std::array<QPointF, 2>& b) {
        return a[Reference].y() < b[Reference].y() && a[Target].y() < b[Target].y();
    };
    // The selected op is always one, so that it lies level on both sides.
    for (const auto& anchor : all) {
        if (chosen && anchor != *chosen && !precedes(anchor, *chosen) && !precedes(*chosen, anchor)) continue;
        if (anchors_.empty() || precedes(anchors_.back(), anchor)) anchors_.push_back(anchor);
    }
}

QPointF GraphView::counterpartOf(QPointF point) const {
    const QSizeF own = layoutOf(Reference)->size;
    const QSizeF other = layoutOf(Target)->size;
    const QSizeF room = areaOf(Reference).size() / zoom();
    QPointF place(point.x() + (own.width() - other.width()) / 2,
                  point.y() * own.height() / std::max(1.0, other.height()));
    const double centred = place.x();
    if (anchors_.empty() || (own.height() < room.height() && other.height() < room.height())) return place;
    // While the selected op is in sight, its two boxes lie level.
    const int box = layoutOf(Target)->boxOfRow(selection_);
    const double selected = box < 0 ? -1e9 : layoutOf(Target)->boxes[box].rect.center().y();
    const double y = point.y() + std::clamp(selected - point.y(), -room.height() / 2, room.height() / 2);
    const auto next =
        std::partition_point(anchors_.begin(), anchors_.end(), [&](const auto& each) { return each[Target].y() < y; });
    const auto& a = next == anchors_.begin() ? *next : *std::prev(next);
    const auto& b = next == anchors_.end() ? a : *next;
    const double share = &a == &b ? 0 : (y - a[Target].y()) / (b[Target].y() - a[Target].y());
    place = point + (a[Reference] - a[Target]) * (1 - share) + (b[Reference] - b[Target]) * share;
    return {own.width() < room.width() && other.width() < room.width() ? centred : place.x(), place.y()};
}

QTransform GraphView::transformOf(Side side) const {
    const QPointF middle = side == Target ? centre() : counterpartOf(centre());
    const QPointF corner = areaOf(side).center() - middle * zoom();
    return QTransform::fromTranslate(std::round(corner.x()), std::round(corner.y())).scale(zoom(), zoom());
}

std::pair<Side, int> GraphView::boxAt(QPointF point) const {
    const Side side = layoutOf(Reference) && areaOf(Reference).contains(point) ? Reference : Target;
    if (!layoutOf(side) || !areaOf(side).contains(point)) return {side, -1};
    const QPointF place = transformOf(side).inverted().map(point);
    int box = static_cast<int>(layoutOf(side)->boxes.size()) - 1;
    while (box >= 0 && !layoutOf(side)->boxes[box].rect.contains(place)) --box;
    return {side, box};
}

const OpGraph::Item* GraphView::itemAt(QPointF point) const {
    const auto [side, box] = boxAt(point);
    return box < 0 ? nullptr : &layoutOf(side)->itemOf(box);
}

void GraphView::pan(QPointF pixels) {
    setViewport(zoom(), centre() + pixels / zoom());
}

void GraphView::zoomAround(double factor, QPointF point) {
    const QPointF offset = point - areaOf(boxAt(point).first).center();
    const double next = std::clamp(zoom() * factor, std::min(fittingZoom(), 0.5), largestZoom);
    setViewport(next, centre() + offset / zoom() - offset / next);
}

void GraphView::scrollTo(Side side, int box) {
    // The reference moves by its anchors, so it may take a few steps to get there.
    constexpr int mostPans = 4;
    for (int turn = 0; turn < mostPans; ++turn) {
        QRectF head = boxRect(side, box);
        head.setHeight(std::min(head.height(), 40 * zoom()));
        if (turn == 0 && areaOf(side).contains(head.center()) && head.top() >= areaOf(side).top() &&
            head.bottom() <= areaOf(side).bottom())
            return;
        pan(head.center() - areaOf(side).center());
    }
}

void GraphView::moveCursor(Side side, int box) {
    if (box < 0) return;
    setViewport(zoom(), centre());  // or the view would move with the selection
    cursorSide_ = side;
    cursor_ = box;
    setAccessibleDescription(toQt(current()->name + ", " + current()->detail));
    if (current()->row >= 0 && current()->children.empty()) Q_EMIT picked(current()->row);
}

void GraphView::pickBox(Side side, int box) {
    moveCursor(side, box);
    if (box >= 0 && current() && !current()->children.empty() && current()->row >= 0) Q_EMIT picked(current()->row);
}

bool GraphView::navigate(int key) {
    if (!layoutOf(Target)) return false;
    const QRectF area = areaOf(Target);
    constexpr double zoomPerKey = 1.3;
    constexpr int pansPerView = 6;
    switch (key) {
    case Qt::Key_W: zoomAround(zoomPerKey, area.center()); break;
    case Qt::Key_S: zoomAround(1 / zoomPerKey, area.center()); break;
    case Qt::Key_A: pan({-area.width() / pansPerView, 0}); break;
    case Qt::Key_D: pan({area.width() / pansPerView, 0}); break;
    case Qt::Key_F: setViewport(zoom_ == 0 ? fittingZoom() : 0, QRectF({}, layoutOf(Target)->size).center()); break;
    default: return false;
    }
    return true;
}

int GraphView::neighbour(int key) const {
    const GraphLayout& layout = *layoutOf(cursorSide_);
    if (cursor_ < 0) return layout.boxes.empty() ? -1 : 0;
    const QRectF from = layout.boxes[cursor_].rect;
    const auto parentOfBox = [&](int box) { return layout.boxOf[layout.itemOf(box).parent]; };
    if (key == Qt::Key_Down && layout.boxes[cursor_].open) return cursor_ + 1;
    int best = -1;
    const auto consider = [&](int box) {
        const auto distance = [&](int other) {
            return (layout.boxes[other].rect.center() - from.center()).manhattanLength();
        };
        if (best < 0 || distance(box) < distance(best)) best = box;
    };
    if (key == Qt::Key_Left || key == Qt::Key_Right) {
        for (int box = 0; box < std::ssize(layout.boxes); ++box) {
            const QRectF& other = layout.boxes[box].rect;
            if (parentOfBox(box) == parentOfBox(cursor_) && other.top() == from.top() && box != cursor_ &&
                (other.left() < from.left()) == (key == Qt::Key_Left))
                consider(box);
        }
        return best;
    }
    for (const GraphLayout::Link& link : layout.links) {
        if ((key == Qt::Key_Down ? link.from : link.to) == cursor_) consider(key == Qt::Key_Down ? link.to : link.from);
        const bool entersCursor = layout.boxes[cursor_].open && from.contains(layout.boxes[link.to].rect) &&
                                  !from.contains(layout.boxes[link.from].rect);
        if (entersCursor) consider(link.from);
    }
    if (best >= 0) return best;
    // The ops of a partition that is not joined to the program have no edges but their partition's.
    if (key == Qt::Key_Up) return parentOfBox(cursor_);
    for (const GraphLayout::Link& link : layout.links) {
        if (layout.boxes[link.from].open && layout.boxes[link.from].rect.contains(from)) consider(link.to);
    }
    return best;
}

void GraphView::keyPressEvent(QKeyEvent* event) {
    if (!layoutOf(cursorSide_)) cursorSide_ = Target;
    const int key = event->key();
    if (layoutOf(Target) && key >= Qt::Key_Left && key <= Qt::Key_Down) {
        moveCursor(cursorSide_, neighbour(key));
        if (cursor_ >= 0) scrollTo(cursorSide_, cursor_);
    } else if (current() && (key == Qt::Key_Return || key == Qt::Key_Enter || key == Qt::Key_Space)) {
        if (!current()->children.empty()) Q_EMIT toggled(current()->key);
    } else if (current() && key == Qt::Key_Backspace && current()->parent > 0) {
        moveCursor(cursorSide_, layoutOf(cursorSide_)->boxOf[current()->parent]);
        scrollTo(cursorSide_, cursor_);
        Q_EMIT toggled(current()->key);
    } else if (!navigate(key)) {
        Figure::keyPressEvent(event);
    }
}

bool GraphView::event(QEvent* event) {
    if (event->type() != QEvent::ToolTip) return Figure::event(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    QStringList lines;
    if (const OpGraph::Item* item = itemAt(help->pos()))
        lines = {toQt(item->name), toQt(item->window), toQt(item->detail)};
    lines.removeAll(QString());
    QToolTip::showText(help->globalPos(), lines.isEmpty() ? QString() : plainTip(lines.join('\n')), this);
    return true;
}

void GraphView::mousePressEvent(QMouseEvent* event) {
    if (!layoutOf(Target)) return;
    if (event->button() == Qt::RightButton) {
        const auto [side, box] = boxAt(event->position());
        return pickBox(side, box);
    }
    pressedAt_ = event->position();
    drag_ = minimapRect().contains(pressedAt_) ? Drag::Minimap : Drag::Pending;
    mouseMoveEvent(event);
}

void GraphView::mouseMoveEvent(QMouseEvent* event) {
    if (!layoutOf(Target)) return;
    if (drag_ == Drag::Pending && (event->position() - pressedAt_).manhattanLength() > dragThreshold) drag_ = Drag::Pan;
    if (drag_ == Drag::Pan) pan(std::exchange(pressedAt_, event->position()) - event->position());
    if (drag_ != Drag::Minimap) return;
    const QPointF within = event->position() - minimapRect().topLeft();
    const QSizeF size = layoutOf(Target)->size;
    setViewport(zoom(), {within.x() / minimapRect().width() * size.width(),
                         within.y() / minimapRect().height() * size.height()});
}

void GraphView::mouseReleaseEvent(QMouseEvent* event) {
    if (std::exchange(drag_, Drag::None) != Drag::Pending) return;
    const auto [side, box] = boxAt(event->position());
    if (box < 0) return;
    moveCursor(side, box);
    if (!current() || current()->children.empty()) return;
    const QPointF within = (event->position() - boxRect(side, box).topLeft()) / zoom();
    if (within.y() > GraphLayout::headerHeight && layoutOf(side)->boxes[box].open) return;
    if (within.x() < foldSignReach) {
        Q_EMIT toggled(current()->key);
    } else if (current()->row >= 0) {
        Q_EMIT picked(current()->row);
    }
}

void GraphView::mouseDoubleClickEvent(QMouseEvent* event) {
    const auto [side, box] = boxAt(event->position());
    // A click on the sign has already done it.
    if (box >= 0 && !layoutOf(side)->itemOf(box).children.empty() &&
        event->position().x() - boxRect(side, box).left() >= foldSignReach * zoom()) {
        moveCursor(side, box);
        Q_EMIT toggled(current()->key);
    }
}

void GraphView::wheelEvent(QWheelEvent* event) {
    if (!layoutOf(Target)) return;
    constexpr double zoomPerNotch = 1.25;
    constexpr double pixelsPerWheelUnit = 0.6;
    const QPointF turn = event->angleDelta();
    if (event->modifiers().testFlag(Qt::ControlModifier))
        return zoomAround(std::pow(zoomPerNotch, turn.y() / wheelNotch), event->position());
    pan(-pixelsPerWheelUnit * (event->modifiers().testFlag(Qt::ShiftModifier) ? turn.transposed() : turn));
}

}  // namespace etscope
