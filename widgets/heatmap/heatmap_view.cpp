#include "widgets/heatmap/heatmap_view.h"

#include <QMouseEvent>
#include <cmath>

namespace etscope {
namespace {

constexpr double largestCell = 160;
constexpr int flickerMilliseconds = 500;
constexpr double dividerReach = 6;
constexpr double titleWidth = 170;

}  // namespace

QRectF HeatmapView::Frame::rectOf(Cell first, double columns, double rows) const {
    return {origin.x() + static_cast<double>(first.x) * cell.width(),
            origin.y() + static_cast<double>(first.y) * cell.height(), columns * cell.width(), rows * cell.height()};
}

std::pair<Cell, Cell> HeatmapView::Frame::visible(const Slice& slice) const {
    const auto cellAt = [&](QPointF point, std::int64_t more) {
        const auto along = [&](double pixels, double size, std::int64_t most) {
            return std::clamp<std::int64_t>(static_cast<std::int64_t>(std::floor(pixels / size)) + more, 0, most);
        };
        return Cell{along(point.x() - origin.x(), cell.width(), slice.width()),
                    along(point.y() - origin.y(), cell.height(), slice.height())};
    };
    return {cellAt(area.topLeft(), 0), cellAt(area.bottomRight(), 1)};
}

HeatmapView::HeatmapView(QWidget* parent) : Figure(parent) {
    setMinimumSize(260, 110);
    setAccessibleName(tr("Heatmap"));
    flicker_.setInterval(flickerMilliseconds);
    connect(&flicker_, &QTimer::timeout, this, [this] {
        mix_.showsReference = !mix_.showsReference;
        update();
    });
}

void HeatmapView::setContent(HeatmapContent content) {
    content_ = std::move(content);
    hovered_.reset();
    if (!content_.slice || (picked_ && !SliceSpec{.index = *picked_}.fits(content_.slice->source().target.shape())))
        picked_.reset();
    update();
}

void HeatmapView::setScales(const ColourScale& values, const ColourScale& errors, bool locked) {
    values_ = values;
    errors_ = errors;
    locked_ = locked;
    update();
}

void HeatmapView::setMix(SideMix mix) {
    flicker_.stop();
    mix_ = mix;
    update();
}

void HeatmapView::chooseMode(SideMix::Mode mode) {
    setMix({mode, false, mix_.divider});
    if (mode == SideMix::Mode::Flicker) flicker_.start();
    Q_EMIT modeChosen();
}

void HeatmapView::showOtherSide() {
    setMix({SideMix::Mode::Flicker, !mix_.showsReference, mix_.divider});
    Q_EMIT modeChosen();
}

void HeatmapView::moveDivider(double share) {
    setMix({mix_.mode, mix_.showsReference, std::clamp(share, 0.0, 1.0)});
}

QLineF HeatmapView::dividerLine() const {
    const QRectF area = frameOf(TargetPane).area;
    const double x = std::round(area.left() + mix_.divider * area.width());
    return {x, area.top(), x, area.bottom()};
}

bool HeatmapView::grabsDivider(QPointF point) const {
    if (!content_.slice || !isMixed() || mix_.mode != SideMix::Mode::Wipe) return false;
    const QLineF line = dividerLine();
    return std::abs(point.x() - line.x1()) <= dividerReach && point.y() >= line.y1() && point.y() <= line.y2();
}

HeatmapView::Frame HeatmapView::seenFrameOf(Pane pane) const {
    Frame frame = frameOf(pane);
    if (!isMixed() || pane == ErrorPane) return frame;
    const double flickerEdge = mix_.showsReference ? frame.area.right() : frame.area.left();
    const double edge = mix_.mode == SideMix::Mode::Wipe ? dividerLine().x1() : flickerEdge;
    if (pane == ReferencePane) {
        frame.area.setRight(edge);
    } else {
        frame.area.setLeft(edge);
    }
    return frame;
}

double HeatmapView::stripHeight() const {
    constexpr double strip = 11;
    return content_.slice->spec().sheet >= 0 && zoom_ > 1 ? strip : 0;
}

QRectF HeatmapView::titleRect(Pane pane) const {
    const QRectF area = frameOf(pane).area;
    const double line = fontMetrics().height();
    // The last pane's title may run on to the edge.
    const Pane next = pane == ReferencePane && !isMixed() ? TargetPane : ErrorPane;
    const double width = (pane == panes().back() ? canvas().width() : frameOf(next).area.left()) - area.left() - 6;
    return {area.left(), area.top() - line - 4 - stripHeight(), width, line};
}

std::vector<HeatmapView::Pane> HeatmapView::panes() const {
    return content_.slice->source().reference ? std::vector{ReferencePane, TargetPane, ErrorPane}
                                              : std::vector{TargetPane};
}

const Pyramid& HeatmapView::planeOf(Pane pane) const {
    return pane == ReferencePane ? content_.slice->reference
           : pane == TargetPane  ? content_.slice->target
                                 : content_.slice->error;
}

HeatmapView::Frame HeatmapView::frameOf(Pane pane) const {
    const Slice& slice = *content_.slice;
    const auto count = static_cast<double>(panes().size() - (isMixed() ? 1 : 0));
    const int place = count == 1 ? 0 : std::max(0, static_cast<int>(pane) - (isMixed() ? 1 : 0));
    const double line = fontMetrics().height();
    const double left = 10 + rowIndexWidth();
    const double gap = slice.spec().sheet < 0 ? 12 : 18;  // wider than that between tiles
    const double above = line + 8 + stripHeight();
    const double below = 2 * line + 6;  // for the indices of the columns, and the scales
    const QSizeF room(std::max(8.0, std::floor((canvas().width() - left - 12 - (count - 1) * gap) / count)),
                      std::max(8.0, canvas().height() - above - below));
    const QSizeF cells(static_cast<double>(slice.width()), static_cast<double>(slice.height()));

    // Cells are square, unless that would make a long thin slice a hairline.
    const double fit = std::min({room.width() / cells.width(), room.height() / cells.height(), largestCell / 2});
    constexpr double thinnestSlice = 40.0;
    const auto along = [&](double number, double space) {
        return std::max(fit * zoom_, std::min(thinnestSlice, space) / number);
    };
    Frame frame{{}, {}, {along(cells.width(), room.width()), along(cells.height(), room.height())}};
    // A plane that is no picture, such as tokens by features, is stretched to fill its room.
    const bool isPlane =
        slice.spec().rows >= 0 && (slice.tileWidth() > 2 * slice.source().target.shape()[slice.spec().rows] ||
                                   2 * slice.tileWidth() < slice.source().target.shape()[slice.spec().rows]);
    constexpr double mostStretched = 24.0;
    if (isPlane)
        frame.cell = frame.cell.expandedTo({std::min(mostStretched, room.width() / cells.width()),
                                            std::min(mostStretched, room.height() / cells.height())});
    // A short vector reads best as a table of numbers.
    constexpr int longestTable = 5;
    if (slice.spec().rows < 0 && slice.width() <= longestTable)
        frame.cell.setWidth(std::max(frame.cell.width(), std::min(largestCell / 2, room.width() / cells.width())));
    const QSizeF whole(cells.width() * frame.cell.width(), cells.height() * frame.cell.height());
    const QSizeF shown(std::ceil(std::min(whole.width(), room.width()) - 1e-6),
                       std::ceil(std::min(whole.height(), room.height()) - 1e-6));
    // Panes that a low view has made narrow stand far enough apart for their titles.
    const double pitch = std::max(shown.width(), std::min(room.width(), titleWidth)) + gap;
    const double used = (count - 1) * pitch + shown.width();
    const double start = left + std::floor((canvas().width() - left - 12 - used) / 2);
    frame.area = {QPointF(start + place * pitch, above + std::floor((room.height() - shown.height()) / 2)), shown};
    const auto scroll = [](double centre, double all, double seen) {
        return std::clamp(centre * all - seen / 2, 0.0, std::max(0.0, all - seen));
    };
    frame.origin = frame.area.topLeft() - QPointF(scroll(centre_.x(), whole.width(), shown.width()),
                                                  scroll(centre_.y(), whole.height(), shown.height()));
    return frame;
}

int HeatmapView::levelFor(const Frame& frame, double pixelRatio) const {
    const Pyramid& plane = content_.slice->target;
    const auto levelOf = [&](double size) {
        return std::clamp(static_cast<int>(std::ceil(-std::log2(size * pixelRatio))), 0, plane.depth() - 1);
    };
    // A level merges rows and columns alike. Where only one of them is crowded, a finer level keeps the other apart,
    // as long as a frame can afford to read it.
    constexpr std::int64_t affordable = 1 << 20;
    int level = levelOf(std::max(frame.cell.width(), frame.cell.height()));
    while (level < levelOf(std::min(frame.cell.width(), frame.cell.height())) &&
           plane.level(level).width * plane.level(level).height > affordable)
        ++level;
    return level;
}

QRectF HeatmapView::cellRect(Pane pane, Cell cell) const {
    return frameOf(pane).rectOf(cell);
}

void HeatmapView::setViewport(double zoom, QPointF centre) {
    zoom_ = std::clamp(zoom, 1.0, 1e9);
    centre_ = {std::clamp(centre.x(), 0.0, 1.0), std::clamp(centre.y(), 0.0, 1.0)};
    update();
}

void HeatmapView::pan(QPointF pixels) {
    const Frame frame = frameOf(TargetPane);
    const QRectF whole =
        frame.rectOf({}, static_cast<double>(content_.slice->width()), static_cast<double>(content_.slice->height()));
    const QPointF middle = frame.area.center() + pixels - whole.topLeft();
    setViewport(zoom_, {middle.x() / whole.width(), middle.y() / whole.height()});
}

void HeatmapView::zoomAround(double factor, QPointF point) {
    const Pane pane = paneAt(point).value_or(TargetPane);
    const Frame before = frameOf(pane);
    if (!before.area.contains(point)) point = before.area.center();
    const QPointF cell((point.x() - before.origin.x()) / before.cell.width(),
                       (point.y() - before.origin.y()) / before.cell.height());
    setViewport(zoom_ * std::min(factor, largestCell / std::min(before.cell.width(), before.cell.height())), centre_);
    const Frame after = frameOf(pane);
    pan(after.origin + QPointF(cell.x() * after.cell.width(), cell.y() * after.cell.height()) - point);
}

bool HeatmapView::navigate(int key) {
    if (!content_.slice) return false;
    const Frame frame = frameOf(TargetPane);
    const auto cell = picked_ ? content_.slice->cellOf(*picked_) : std::nullopt;
    const QPointF anchor = cell ? frame.rectOf(*cell).center() : frame.area.center();
    constexpr double zoomPerKey = 1.4;
    constexpr int pansPerView = 6;
    switch (key) {
    case Qt::Key_W: zoomAround(zoomPerKey, anchor); break;
    case Qt::Key_S: zoomAround(1 / zoomPerKey, anchor); break;
    case Qt::Key_A: pan({-frame.area.width() / pansPerView, 0}); break;
    case Qt::Key_D: pan({frame.area.width() / pansPerView, 0}); break;
    case Qt::Key_F: setViewport(1, {0.5, 0.5}); break;
    default: return false;
    }
    return true;
}

void HeatmapView::pick(const std::optional<Shape>& index, bool closeUp) {
    picked_ = index;
    hovered_.reset();
    if (const auto cell = index && content_.slice ? content_.slice->cellOf(*index) : std::nullopt) {
        const QSizeF size = frameOf(TargetPane).cell;
        const double smallest = std::min(size.width(), size.height());
        constexpr int closeUpCell = 12;
        if (closeUp && smallest < closeUpCell) setViewport(zoom_ * closeUpCell / smallest, centre_);
        const Frame frame = frameOf(TargetPane);
        if (closeUp || !frame.area.adjusted(-1, -1, 1, 1).contains(frame.rectOf(*cell)))
            pan(frame.rectOf(*cell).center() - frame.area.center());
    }
    update();
    Q_EMIT pointed(picked_);
}

std::optional<HeatmapView::Pane> HeatmapView::paneAt(QPointF point) const {
    for (const Pane pane : content_.slice ? panes() : std::vector<Pane>()) {
        if (const QRectF area = seenFrameOf(pane).area; !area.isEmpty() && area.contains(point)) return pane;
    }
    return std::nullopt;
}

std::optional<Shape> HeatmapView::indexAt(QPointF point) const {
    const auto pane = paneAt(point);
    if (!pane) return std::nullopt;
    // Where cells are too small to aim at, the worst one near the pointer is picked.
    const Frame frame = frameOf(*pane);
    const int level = levelFor(frame, devicePixelRatioF());
    const Pyramid::Level& cells = planeOf(*pane).level(level);
    const auto cellAt = [&](double reach) {
        const auto along = [&](double pixels, double size, std::int64_t count) {
            return std::clamp<std::int64_t>(
                static_cast<std::int64_t>((pixels + 0.5 + (size < 2 ? reach : 0)) / size) >> level, 0, count - 1);
        };
        return Cell{along(point.x() - frame.origin.x(), frame.cell.width(), cells.width),
                    along(point.y() - frame.origin.y(), frame.cell.height(), cells.height)};
    };
    Cell worst = cellAt(0);
    for (std::int64_t row = cellAt(-2).y; row <= cellAt(2).y; ++row) {
        for (std::int64_t column = cellAt(-2).x; column <= cellAt(2).x; ++column) {
            if (Pyramid::replaces(cells.at(column, row), cells.at(worst.x, worst.y))) worst = {column, row};
        }
    }
    const auto [x, y] = planeOf(*pane).descend(level, worst.x, worst.y);
    return content_.slice->indexAt({x, y});
}

void HeatmapView::step(int columns, int rows) {
    const Slice& slice = *content_.slice;
    const auto from = picked_ ? slice.cellOf(*picked_) : std::nullopt;
    if (!from) return pick(slice.indexAt(frameOf(TargetPane).visible(slice).first));
    for (Cell cell{from->x + columns, from->y + rows};
         cell.x >= 0 && cell.y >= 0 && cell.x < slice.width() && cell.y < slice.height();
         cell = {cell.x + columns, cell.y + rows}) {
        if (const auto index = slice.indexAt(cell)) return pick(index);
    }
}

void HeatmapView::mousePressEvent(QMouseEvent* event) {
    if (!content_.slice) return;
    dragged_ = false;
    if (event->button() == Qt::RightButton) {
        if (const std::optional<Shape> index = indexAt(event->position())) pick(index);
    } else if (grabsDivider(event->position())) {
        wiping_ = true;
    } else if (isMixed() && mix_.mode == SideMix::Mode::Flicker && titleRect(TargetPane).contains(event->position())) {
        showOtherSide();
    } else {
        pressedAt_ = event->position();
    }
}

void HeatmapView::mouseMoveEvent(QMouseEvent* event) {
    if (!content_.slice) return;
    if (wiping_) {
        const QRectF area = frameOf(TargetPane).area;
        return moveDivider((event->position().x() - area.left()) / area.width());
    }
    setCursor(grabsDivider(event->position()) ? Qt::SplitHCursor : Qt::ArrowCursor);
    if (pressedAt_ && (dragged_ || (event->position() - *pressedAt_).manhattanLength() > dragThreshold)) {
        dragged_ = true;
        pan(*std::exchange(pressedAt_, event->position()) - event->position());
        return;
    }
    if (auto index = indexAt(event->position()); index != hovered_) {
        hovered_ = std::move(index);
        update();
        Q_EMIT pointed(hovered_ ? hovered_ : picked_);
    }
}

void HeatmapView::mouseReleaseEvent(QMouseEvent* event) {
    wiping_ = false;
    if (std::exchange(pressedAt_, std::nullopt) && !dragged_ && content_.slice) pick(indexAt(event->position()));
}

void HeatmapView::mouseDoubleClickEvent(QMouseEvent* event) {
    constexpr int zoomPerDoubleClick = 3;
    if (paneAt(event->position())) zoomAround(zoomPerDoubleClick, event->position());
}

void HeatmapView::wheelEvent(QWheelEvent* event) {
    constexpr double zoomPerNotch = 1.3;
    if (content_.slice) zoomAround(std::pow(zoomPerNotch, event->angleDelta().y() / wheelNotch), event->position());
}

void HeatmapView::leaveEvent(QEvent* /*event*/) {
    hovered_.reset();
    update();
    Q_EMIT pointed(picked_);
}

void HeatmapView::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    const int columns = (key == Qt::Key_Right) - (key == Qt::Key_Left);
    const int rows = (key == Qt::Key_Down) - (key == Qt::Key_Up);
    if (content_.slice && (columns != 0 || rows != 0)) return step(columns, rows);
    using Mode = SideMix::Mode;
    constexpr double dividerStep = 0.05;
    const bool paired = content_.slice && content_.slice->source().reference;
    if (paired && key == Qt::Key_V) {
        chooseMode(mix_.mode == Mode::Beside ? Mode::Flicker : mix_.mode == Mode::Flicker ? Mode::Wipe : Mode::Beside);
    } else if (paired && key == Qt::Key_Space) {
        showOtherSide();
    } else if (paired && (key == Qt::Key_BracketLeft || key == Qt::Key_BracketRight)) {
        chooseMode(Mode::Wipe);
        moveDivider(mix_.divider + (key == Qt::Key_BracketLeft ? -dividerStep : dividerStep));
    } else if (!navigate(key)) {
        Figure::keyPressEvent(event);
    }
}

}  // namespace etscope
