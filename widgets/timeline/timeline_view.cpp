#include "widgets/timeline/timeline_view.h"

#include <QClipboard>
#include <QCursor>
#include <QGuiApplication>
#include <QMenu>
#include <QMouseEvent>
#include <QToolTip>

#include "core/base/text.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

bool isInnerLane(const TimelineLane& lane) {
    return lane.track == Track::Backend ? lane.depth > 0 : lane.track == Track::Host && lane.depth > 1;
}

/// The lane that says most of a side: that of its instructions, or its backend's if a few calls are all that it makes.
const TimelineLane* mainLaneOf(const TimelineData& data, Side side) {
    constexpr std::size_t few = 3;
    const TimelineLane* first = nullptr;
    for (const TimelineLane& lane : data.lanes) {
        if (lane.side != side || isInnerLane(lane)) continue;
        if (lane.slices.size() > few) return &lane;
        if (!first || lane.slices.size() > first->slices.size()) first = &lane;
    }
    return first;
}

}  // namespace

TimelineView::TimelineView(QWidget* parent) : Figure(parent) {
    setMinimumSize(300, 84);
    setAccessibleName(tr("Timeline"));
}

void TimelineView::setData(std::shared_ptr<const TimelineData> data) {
    data_ = std::move(data);
    measured_.reset();
    texts_.clear();
    setRange(range_);
}

void TimelineView::setColours(TimelineColours colours) {
    colours_ = std::move(colours);
    update();
}

TimelineView::Range TimelineView::range() const {
    return range_.value_or(Range{0, std::max(1.0, data_ ? data_->length : 1)});
}

void TimelineView::setRange(std::optional<Range> range) {
    if (range && data_) {
        constexpr double fewestTicksShown = 4.0;
        const double span = std::max((*range)[1] - (*range)[0], fewestTicksShown);
        const double start = std::max(0.0, std::min((*range)[0], data_->length - span));
        range = span < data_->length ? std::optional(Range{start, start + span}) : std::nullopt;
    }
    range_ = range;
    update();
}

double TimelineView::left() const {
    return std::min(canvas().width() / 5.0, fontMetrics().averageCharWidth() * (exporting() ? 18.0 : 14.0));
}

double TimelineView::trackWidth() const {
    return canvas().width() - left() - 8;
}

double TimelineView::xOf(double time) const {
    const Range shown = range();
    return left() + (time - shown[0]) / (shown[1] - shown[0]) * trackWidth();
}

double TimelineView::timeAt(double x) const {
    const Range shown = range();
    return shown[0] + (x - left()) / trackWidth() * (shown[1] - shown[0]);
}

TimelineView::Layout TimelineView::layout() const {
    const double line = fontMetrics().height();
    auto next = [&, y = 4.0](double height, double gap) mutable {
        y += height + gap;
        return QRectF(left(), y - height - gap, trackWidth(), height);
    };

    Layout places;
    const bool isLow = canvas().height() < 8 * line;
    places.overview = next(exporting() ? 14 : isLow ? 3 : 10, 1);
    places.ruler = next(line, 2);
    places.legend = {left(), canvas().height() - line - 3, trackWidth(), line};
    const bool twoSides = !data_->titles[0].isEmpty();
    const double room = places.legend.top() - places.ruler.bottom() - 5;
    const std::array mainLanes = {mainLaneOf(*data_, Reference), mainLaneOf(*data_, Target)};
    // Where there is no room to label every lane, those within an op or a backend's call shrink first, and then all
    // but each side's main one.
    enum class Squeeze { None, Inner, AllButMain };
    Squeeze squeeze = Squeeze::None;
    const auto isThin = [&](const TimelineLane& lane) {
        return squeeze == Squeeze::Inner ? isInnerLane(lane)
                                         : squeeze == Squeeze::AllButMain && &lane != mainLanes[lane.side];
    };
    const auto thinHeight = [&] { return squeeze == Squeeze::AllButMain ? (isLow ? 1.0 : 2.0) : 4.0; };
    // A lane of one pixel has no gap below it.
    const auto nextLane = [&](double whole) { return whole > 1 ? next(whole - 1, 1) : next(whole, 0); };
    const double strips = static_cast<double>(data_->memory.size()) + (twoSides ? 1 : 0);
    const auto fullHeight = [&] {
        const double thin = static_cast<double>(std::ranges::count_if(data_->lanes, isThin)) +
                            (squeeze == Squeeze::AllButMain ? strips : 0);
        const double full = std::max(1.0, static_cast<double>(data_->lanes.size()) + strips - thin);
        return std::floor(std::clamp((room - thinHeight() * thin) / full, 4.0, (exporting() ? 4 : 2) * line));
    };
    if (fullHeight() < line - 2) squeeze = Squeeze::Inner;
    if (fullHeight() < line - 3) squeeze = Squeeze::AllButMain;
    const double height = fullHeight();
    const double stripHeight = squeeze == Squeeze::AllButMain ? thinHeight() : height;
    places.memory.resize(data_->memory.size());
    for (const Side side : bothSides) {
        if (side == Target && twoSides) places.links = nextLane(stripHeight);
        for (const TimelineLane& lane : data_->lanes) {
            if (lane.side == side) places.lanes.push_back(nextLane(isThin(lane) ? thinHeight() : height));
        }
        for (std::size_t i = 0; i < data_->memory.size(); ++i) {
            if (data_->memory[i].side == side) places.memory[i] = nextLane(stripHeight);
        }
    }
    return places;
}

QRectF TimelineView::laneRect(std::size_t lane) const {
    return layout().lanes[lane];
}

TimelineView::Hit TimelineView::hitAt(QPointF point) const {
    const std::vector<QRectF> areas = data_ ? layout().lanes : std::vector<QRectF>();
    for (std::size_t i = 0; i < areas.size(); ++i) {
        if (!areas[i].adjusted(0, 0, 0, 1).contains(point)) continue;
        const TimelineLane& lane = data_->lanes[i];
        // The slice under the cursor if it is wide; else the one that the folded slices there show.
        const double time = timeAt(point.x());
        const std::size_t exact = lane.firstAfter(time);
        if (exact < lane.slices.size() && lane.slices[exact].start <= time &&
            xOf(lane.slices[exact].end) - xOf(lane.slices[exact].start) >= 2)
            return {&lane, &lane.slices[exact]};
        const std::size_t first =
            std::max(lane.firstFrom(timeAt(point.x() - 2), 0), lane.firstAfter(timeAt(point.x() - 2)));
        const std::size_t end = first < lane.slices.size() ? lane.firstFrom(timeAt(point.x() + 2), first) : first;
        std::size_t last = end;
        if (last > first + 1 && xOf(lane.slices[last - 1].end) - xOf(lane.slices[last - 1].start) >= 2) --last;
        if (first < last) return {&lane, &lane.slices[lane.worstIn(first, last)]};
    }
    return {};
}

const TimelineSlice* TimelineView::selectedSlice() const {
    const TimelineSlice* nearest = nullptr;
    const Range shown = range();
    const auto distance = [&](const TimelineSlice& slice) {
        return std::max({0.0, slice.start - shown[1], shown[0] - slice.end});
    };
    for (auto lane = data_->lanes.rbegin(); lane != data_->lanes.rend() && (!nearest || lane->side == Target); ++lane) {
        // Each op recurs in every run, so a few runs either way are enough to look through.
        const std::size_t middle = lane->firstAfter(shown[0]);
        const std::size_t reach = 2 * colours_.rows.size() + 64;
        for (std::size_t i = middle - std::min(middle, reach); i < std::min(lane->slices.size(), middle + reach); ++i) {
            const TimelineSlice& slice = lane->slices[i];
            if (slice.isOp && slice.row == selection_ && (!nearest || distance(slice) < distance(*nearest)))
                nearest = &slice;
        }
    }
    return selection_ < 0 ? nullptr : nearest;
}

void TimelineView::setSelection(int row, bool reveal) {
    selection_ = row;
    const TimelineSlice* slice = reveal && data_ ? selectedSlice() : nullptr;
    const Range shown = range();
    if (slice && (slice->end < shown[0] || slice->start > shown[1]))
        pan((slice->start + slice->end - shown[0] - shown[1]) / 2);
    update();
}

void TimelineView::zoomAround(double factor, double time) {
    const Range shown = range();
    setRange(Range{time - (time - shown[0]) / factor, time + (shown[1] - time) / factor});
}

void TimelineView::pan(double ticks) {
    setRange(Range{range()[0] + ticks, range()[1] + ticks});
}

bool TimelineView::navigate(int key) {
    if (!data_) return false;
    const Range shown = range();
    const double span = shown[1] - shown[0];
    const TimelineSlice* slice = selectedSlice();
    const double selected = slice ? (slice->start + slice->end) / 2 : -1;
    const double pointer = timeAt(mapFromGlobal(QCursor::pos()).x());
    const auto inView = [&](double time) { return time >= shown[0] && time <= shown[1]; };
    const double anchor = underMouse() && inView(pointer) ? pointer : inView(selected) ? selected : shown[0] + span / 2;
    constexpr double zoomPerKey = 1.4;
    constexpr int pansPerView = 8;
    switch (key) {
    case Qt::Key_W: zoomAround(zoomPerKey, anchor); break;
    case Qt::Key_S: zoomAround(1 / zoomPerKey, anchor); break;
    case Qt::Key_A: pan(-span / pansPerView); break;
    case Qt::Key_D: pan(span / pansPerView); break;
    case Qt::Key_F: {
        // The measured stretch, or else the selected op; and if that is what is shown already, everything.
        const std::optional<Range> wanted = measured_          ? measured_
                                            : slice && !range_ ? std::optional(Range{slice->start, slice->end})
                                                               : std::nullopt;
        const std::optional<Range> before = range_;
        if (wanted) zoomTo(*wanted);
        if (!wanted || range_ == before) setRange(std::nullopt);
        break;
    }
    default: return false;
    }
    return true;
}

QString TimelineView::measurement() const {
    if (!measured_) return {};
    const auto [from, to] = *measured_;
    QString text = toQt(formatTicks(to - from, data_->unit));
    for (const Side side : bothSides) {
        // Ops all lie at one depth, so the first of the host's lanes that ends with one has them all.
        const TimelineLane* ops = nullptr;
        for (const TimelineLane& lane : data_->lanes) {
            if (lane.side == side && lane.track == Track::Host && !ops && lane.slices.back().isOp) ops = &lane;
        }
        if (!ops) continue;
        const std::size_t first = ops->firstAfter(from);
        const std::size_t end = first < ops->slices.size() ? ops->firstFrom(to, first) : first;
        double total = ops->totalIn(first, end);
        if (first < end)
            total -= std::max(0.0, from - ops->slices[first].start) + std::max(0.0, ops->slices[end - 1].end - to);
        text += QString(" · %1%2 in %3")
                    .arg(data_->titles[0].isEmpty() ? ""
                         : side == Reference        ? tr("reference: ")
                                                    : tr("target: "),
                         toQt(formatTicks(total, data_->unit)),
                         toQt(counted(static_cast<std::int64_t>(end - first), "op")));
    }
    return text;
}

QString TimelineView::describe(const Hit& hit) const {
    const TimelineSlice& slice = *hit.slice;
    const auto ticks = [&](double time) { return toQt(formatTicks(time, data_->unit)); };
    // The table of ops has the median of all runs, so this says which run its figure is of.
    const QString run = slice.run >= 0 ? tr(" in run %1").arg(slice.run) : QString();
    QStringList lines = {data_->labels[slice.label], ticks(slice.end - slice.start) + run};
    if (slice.self < slice.end - slice.start) lines.back() += tr(", %1 of it its own").arg(ticks(slice.self));
    if (!hit.lane->meaning.isEmpty()) lines << hit.lane->meaning;
    return lines.join('\n');
}

bool TimelineView::event(QEvent* event) {
    if (event->type() != QEvent::ToolTip) return Figure::event(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    const Hit hit = hitAt(help->pos());
    QToolTip::showText(help->globalPos(), hit.slice ? plainTip(describe(hit)) : QString(), this);
    return true;
}

void TimelineView::fillMenu(QMenu& menu, QPointF point) {
    if (const Hit hit = hitAt(point); hit.slice) {
        const Range stretch = {hit.slice->start, hit.slice->end};
        menu.addAction(tr("Zoom to this slice"), this, [this, stretch] { zoomTo(stretch); });
        menu.addAction(tr("Measure this slice"), this, [this, stretch] {
            measured_ = stretch;
            setAccessibleDescription(measurement());
            update();
        });
        menu.addAction(tr("Copy its name and time"), this,
                       [text = describe(hit)] { QGuiApplication::clipboard()->setText(text); });
    }
    if (measured_)
        menu.addAction(tr("Zoom to the measured stretch"), this, [this, stretch = *measured_] { zoomTo(stretch); });
    menu.addAction(tr("Show everything"), this, [this] { setRange(std::nullopt); })->setEnabled(range_.has_value());
}

void TimelineView::zoomTo(Range stretch) {
    const double margin = (stretch[1] - stretch[0]) / 4;
    setRange(Range{stretch[0] - margin, stretch[1] + margin});
}

void TimelineView::pickAt(QPointF point) {
    if (const Hit hit = hitAt(point); hit.slice && hit.slice->row >= 0)
        Q_EMIT picked(hit.slice->row, hit.lane->side, hit.slice->run);
}

void TimelineView::mousePressEvent(QMouseEvent* event) {
    if (!data_) return;
    if (event->button() == Qt::RightButton) return pickAt(event->position());
    pressedAt_ = event->position();
    const bool pans = event->button() == Qt::MiddleButton || event->modifiers().testFlag(Qt::ShiftModifier);
    drag_ = pans ? Drag::Pan : pressedAt_.y() <= layout().overview.bottom() + 2 ? Drag::Overview : Drag::Pending;
    if (drag_ == Drag::Overview) mouseMoveEvent(event);
}

void TimelineView::mouseMoveEvent(QMouseEvent* event) {
    const double x = event->position().x();
    if (drag_ == Drag::Pending && std::abs(x - pressedAt_.x()) > dragThreshold) drag_ = Drag::Measure;
    if (drag_ == Drag::Pan) {
        pan(timeAt(pressedAt_.x()) - timeAt(x));
        pressedAt_ = event->position();
    } else if (drag_ == Drag::Overview) {
        pan((x - left()) / trackWidth() * data_->length - (range()[0] + range()[1]) / 2);
    } else if (drag_ == Drag::Measure) {
        const auto inside = [&](double pixel) { return std::clamp(timeAt(pixel), range()[0], range()[1]); };
        measured_ = Range{inside(std::min(x, pressedAt_.x())), inside(std::max(x, pressedAt_.x()))};
        setAccessibleDescription(measurement());
        update();
    }
}

void TimelineView::mouseReleaseEvent(QMouseEvent* event) {
    if (std::exchange(drag_, Drag::None) != Drag::Pending) return;
    measured_.reset();
    update();
    pickAt(event->position());
}

void TimelineView::mouseDoubleClickEvent(QMouseEvent* event) {
    const TimelineSlice* slice = hitAt(event->position()).slice;
    if (slice) return zoomTo({slice->start, slice->end});
    setRange(std::nullopt);
}

void TimelineView::wheelEvent(QWheelEvent* event) {
    constexpr double zoomPerNotch = 1.3;
    constexpr int notchesPerView = 10;
    const QPoint turn = event->angleDelta();
    if (event->modifiers().testFlag(Qt::ControlModifier))
        return zoomAround(std::pow(zoomPerNotch, turn.y() / wheelNotch), timeAt(event->position().x()));
    pan(-(turn.x() != 0 ? turn.x() : turn.y()) / (notchesPerView * wheelNotch) * (range()[1] - range()[0]));
}

void TimelineView::keyPressEvent(QKeyEvent* event) {
    const TimelineSlice* slice = data_ ? selectedSlice() : nullptr;
    if (event->key() == Qt::Key_M && slice) {  // measuring without a mouse: each press takes in the selected op
        measured_ = Range{std::min(slice->start, measured_ ? (*measured_)[0] : slice->start),
                          std::max(slice->end, measured_ ? (*measured_)[1] : slice->end)};
        setAccessibleDescription(measurement());
    } else if (event->key() == Qt::Key_Escape && measured_) {
        measured_.reset();
    } else if (!navigate(event->key())) {
        Figure::keyPressEvent(event);
    }
    update();
}

}  // namespace etscope
