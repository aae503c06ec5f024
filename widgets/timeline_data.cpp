#include "widgets/timeline_data.h"

#include <algorithm>
#include <unordered_map>

#include "core/capture/backend_events.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int deepest = 8;

/// After those of the dump come the kernels of separate traces.
constexpr int tracedLane = 3 * deepest;

class SideBuilder {
public:
    SideBuilder(TimelineData& data, const OpRows& rows, int side, std::span<const PlacedKernel> kernels)
        : data_(data),
          kernels_(kernels),
          rows_(rows),
          side_(side),
          capture_(*rows.capture(side)),
          labels_(2 * capture_.names.size(), -1) {
        scale_ = tickRatio(capture_.timeUnit, data.unit).value_or(1);
    }

    void addRun(const Run& run, int index, std::int64_t origin) {
        const auto timeOf = [&](std::int64_t ticks) { return scale_ * static_cast<double>(ticks - origin); };
        if (run.structure != structure_ || run.steps.size() != rowOfStep_.size()) {
            rowOfStep_.clear();
            for (const Step& step : run.steps)
                rowOfStep_.push_back(rows_.find(side_, run.method, step.instruction, step.occurrence));
            structure_ = run.structure;
        }
        for (int at = 0; at < std::ssize(run.events); ++at) {
            const Event& event = run.events[at];
            if (event.track == Track::Counter || event.depth >= deepest) continue;
            const bool isCall = event.step >= 0 && run.steps[event.step].event == at;
            const int lane = static_cast<int>(event.track) * deepest + event.depth;
            if (event.track != Track::Host && lanes_[lane].empty()) meanings_[lane] = meaningOf(capture_, run, at);
            lanes_[lane].push_back({timeOf(event.start), timeOf(event.end), scale_ * static_cast<double>(event.self),
                                    event.step >= 0 ? rowOfStep_[event.step] : -1,
                                    labelFor(isCall ? run.steps[event.step].name : event.name, isCall), index, isCall});
            data_.length = std::max(data_.length, timeOf(event.end));
        }
        for (const PlacedKernel& kernel : kernels_) {
            if (kernel.run != index) continue;
            const auto [label, isNew] = kernelLabels_.try_emplace(kernel.name, data_.labels.size());
            if (isNew) data_.labels.push_back(toQt(kernel.name));
            const double start = scale_ * (kernel.start - static_cast<double>(origin));
            const double length = scale_ * (kernel.end - kernel.start);
            lanes_[tracedLane].push_back(
                {start, start + length, length, rowOfStep_[kernel.step], label->second, index});
        }
        for (const Allocation& allocation : run.allocations)
            memory_.steps.emplace_back(timeOf(allocation.time), static_cast<double>(allocation.bytes));
    }

    void finish(const std::vector<float>& urgency) {
        for (int i = 0; i < std::ssize(lanes_); ++i) {
            if (lanes_[i].empty()) continue;
            TimelineLane& lane = data_.lanes.emplace_back();
            lane.side = side_;
            lane.track = i == tracedLane ? Track::Device : static_cast<Track>(i / deepest);
            if (i == tracedLane) {
                lane.caption = QObject::tr("GPU trace");
                lane.meaning = QObject::tr("From a separate trace. Its place on this clock is inferred.");
            } else if (capture_.kind == Capture::Kind::Trace) {
                lane.caption = "GPU";
            } else if (lane.track != Track::Host) {
                const bool moved = lane.track == Track::Device && meanings_[i] == EventMeaning::Measured;
                lane.caption = moved ? QObject::tr("own clock") : toQt(captionOf(meanings_[i]));
                lane.meaning = moved ? QObject::tr("On a clock of its own, and moved to start with its call.")
                                     : toQt(describe(meanings_[i]));
            }
            lane.depth = i % deepest;
            lane.slices = std::move(lanes_[i]);
            lane.index(urgency);
        }
        std::stable_sort(memory_.steps.begin(), memory_.steps.end(),
                         [](const auto& a, const auto& b) { return a.first < b.first; });
        for (std::size_t i = 1; i < memory_.steps.size(); ++i) memory_.steps[i].second += memory_.steps[i - 1].second;
        memory_.side = side_;
        if (!memory_.steps.empty()) data_.memory.push_back(std::move(memory_));
    }

private:
    std::uint32_t labelFor(std::uint32_t name, bool isCall) {
        int& label = labels_[2 * name + (isCall ? 1 : 0)];
        if (label < 0) {
            label = static_cast<int>(data_.labels.size());
            data_.labels.push_back(toQt(eventLabel(isCall ? shortName(capture_.names[name]) : capture_.names[name])));
        }
        return label;
    }

    TimelineData& data_;
    std::span<const PlacedKernel> kernels_;
    const OpRows& rows_;
    int side_;
    const Capture& capture_;
    double scale_ = 1;
    std::vector<int> labels_;
    std::array<std::vector<TimelineSlice>, tracedLane + 1> lanes_;
    std::array<EventMeaning, tracedLane> meanings_{};
    std::unordered_map<std::string, std::uint32_t> kernelLabels_;
    MemoryLane memory_;
    std::uint64_t structure_ = 0;
    std::vector<int> rowOfStep_;
};

/// A row's ribbon spans all of its calls on each side, such as the ops that one delegate call stands for.
void link(TimelineData& data, const OpRows& rows) {
    std::unordered_map<const void*, TimelineLink> links;
    for (const TimelineLane& lane : data.lanes) {
        for (const TimelineSlice& slice : lane.slices) {
            if (!slice.isOp || slice.row < 0) continue;
            const OpRow& row = rows[slice.row];
            const bool shared = row.timeGroup && row.timeGroup->target.size() == 1;
            TimelineLink& link = links
                                     .try_emplace(shared ? static_cast<const void*>(row.timeGroup) : &row,
                                                  TimelineLink{{INFINITY, INFINITY}, {-INFINITY, -INFINITY}})
                                     .first->second;
            link.start[lane.side] = std::min(link.start[lane.side], slice.start);
            link.end[lane.side] = std::max(link.end[lane.side], slice.end);
            if (lane.side == 1) link.row = slice.row;
        }
    }
    for (const auto& entry : links) {
        if (std::isfinite(entry.second.start[0] + entry.second.start[1])) data.links.push_back(entry.second);
    }
    std::sort(data.links.begin(), data.links.end(), [](const TimelineLink& a, const TimelineLink& b) {
        return std::pair(a.start[1], a.row) < std::pair(b.start[1], b.row);
    });
}

}  // namespace

void TimelineLane::index(const std::vector<float>& urgency) {
    const auto byStart = [](const TimelineSlice& a, const TimelineSlice& b) { return a.start < b.start; };
    if (!std::is_sorted(slices.begin(), slices.end(), byStart)) std::stable_sort(slices.begin(), slices.end(), byStart);
    const std::size_t count = slices.size();
    sums_ = {0};
    tree_.resize(2 * count);
    for (std::size_t i = 0; i < count; ++i) {
        reach_.push_back(std::max(slices[i].end, i > 0 ? reach_.back() : slices[i].end));
        sums_.push_back(sums_.back() + slices[i].end - slices[i].start);
        urgency_.push_back(slices[i].row < 0 ? 0 : urgency[slices[i].row]);
        tree_[count + i] = static_cast<std::uint32_t>(i);
    }
    for (std::size_t node = count; node-- > 1;) tree_[node] = worse(tree_[2 * node], tree_[2 * node + 1]);
}

std::uint32_t TimelineLane::worse(std::uint32_t a, std::uint32_t b) const {
    if (urgency_[a] != urgency_[b]) return urgency_[a] > urgency_[b] ? a : b;
    return totalIn(b, b + 1) > totalIn(a, a + 1) ? b : a;
}

std::size_t TimelineLane::firstAfter(double time) const {
    return std::lower_bound(reach_.begin(), reach_.end(), time) - reach_.begin();
}

std::size_t TimelineLane::firstFrom(double time, std::size_t from) const {
    // The answer is usually near, so the search gallops from there.
    std::size_t step = 1;
    for (; from + step < slices.size() && slices[from + step].start < time; step *= 2) from += step;
    const auto part = std::span(slices).subspan(from, std::min(step, slices.size() - from));
    return from + (std::partition_point(part.begin(), part.end(),
                                        [&](const TimelineSlice& slice) { return slice.start < time; }) -
                   part.begin());
}

std::size_t TimelineLane::worstIn(std::size_t first, std::size_t end) const {
    auto worst = static_cast<std::uint32_t>(first);
    for (first += slices.size(), end += slices.size(); first < end; first /= 2, end /= 2) {
        if (first % 2 == 1) worst = worse(worst, tree_[first++]);
        if (end % 2 == 1) worst = worse(worst, tree_[--end]);
    }
    return worst;
}

TimelineData buildTimeline(const OpRows& rows, std::array<int, 2> runs, bool allRuns,
                           const std::array<std::span<const PlacedKernel>, 2>& kernels, const Progress& progress) {
    TimelineData data;
    data.unit = rows.capture(1)->timeUnit;
    data.fromDump = rows.capture(1)->kind == Capture::Kind::Dump;
    std::vector<float> urgency(rows.size());
    for (int row = 0; row < rows.size(); ++row) {
        const double error = rows[row].relativeError();
        urgency[row] = rows[row].suspect ? INFINITY : std::isnan(error) ? 0 : static_cast<float>(std::min(error, 1e30));
    }
    for (const int side : {0, 1}) {
        const Capture* capture = rows.capture(side);
        if (!capture || (!allRuns && runs[side] < 0)) continue;
        SideBuilder builder(data, rows, side, kernels[side]);
        if (allRuns) {
            std::int64_t origin = capture->runs[0].start;
            for (const Run& load : capture->loads) origin = std::min(origin, load.start);
            for (const Run& load : capture->loads) builder.addRun(load, -1, origin);
            for (int run = 0; run < std::ssize(capture->runs); ++run)
                progress.check(), builder.addRun(capture->runs[run], run, origin);
        } else {
            builder.addRun(capture->runs[runs[side]], runs[side], capture->runs[runs[side]].start);
            data.runs[side] = runs[side];
        }
        builder.finish(urgency);
        data.titles[side] = toQt(capture->label);
    }
    if (!allRuns) link(data, rows);
    return data;
}

}  // namespace etscope
