#include "widgets/timeline/timeline_data.h"

#include <QObject>
#include <algorithm>
#include <unordered_map>

#include "core/capture/backend_events.h"
#include "core/formats/executorch/export_graph.h"
#include "core/report/wording.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr int deepest = 8;

/// The lane for the kernels of separate traces, which comes after the lanes of the dump's tracks.
constexpr int tracedLane = 3 * deepest;
constexpr int moduleLane = tracedLane + 1;

/// The outermost module, with its number if it is one of a list: "layers.3" for "layers.3.attention.wq".
std::string_view outerModule(std::string_view module) {
    const std::size_t number = module.find_first_of("0123456789");
    return module.substr(0, module.find('.', number == std::string_view::npos ? 0 : number));
}

std::vector<float> urgencyOf(const OpRows& rows) {
    std::vector<float> urgency(rows.size());
    for (int row = 0; row < rows.size(); ++row) {
        const double error = rows[row].relativeError();
        urgency[row] = rows[row].suspect ? INFINITY : std::isnan(error) ? 0 : static_cast<float>(std::min(error, 1e30));
    }
    return urgency;
}

class SideBuilder {
public:
    SideBuilder(TimelineData& data, const OpRows& rows, Side side, std::span<const PlacedKernel> kernels)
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
            labelOfStep_.clear();
            for (const Step& step : run.steps) {
                rowOfStep_.push_back(rows_.find(side_, run.method, step.instruction, step.occurrence));
                labelOfStep_.push_back(labelOfCall(run, step));
            }
            structure_ = run.structure;
        }
        kernelTimes_.assign(run.steps.size(), 0);
        for (const Event& event : run.events) {
            if (repeatsItsCall(run, event)) kernelTimes_[event.step] += event.self;
        }
        for (int at = 0; at < std::ssize(run.events); ++at) {
            const Event& event = run.events[at];
            if (event.track == Track::Counter || event.depth >= deepest || repeatsItsCall(run, event)) continue;
            const bool isCall = event.step >= 0 && run.steps[event.step].event == at;
            const std::int64_t own = event.self + (isCall ? kernelTimes_[event.step] : 0);
            const int lane = static_cast<int>(event.track) * deepest + event.depth;
            if (event.track != Track::Host && lanes_[lane].empty()) meanings_[lane] = meaningOf(capture_, run, at);
            lanes_[lane].push_back({timeOf(event.start), timeOf(event.end), scale_ * static_cast<double>(own),
                                    event.step >= 0 ? rowOfStep_[event.step] : -1,
                                    isCall ? labelOfStep_[event.step] : labelFor(event.name, /*isCall=*/false), index,
                                    isCall});
            data_.length = std::max(data_.length, timeOf(event.end));
            if (event.step >= 0 &&
                (event.track != Track::Host || (isCall && run.steps[event.step].kind == OpKind::Delegate)))
                nameByOp(lanes_[lane].back(), run, event);
            if (isCall && data_.runs[side_])
                noteModule(lanes_[lane].back(), {run.method, run.steps[event.step].instruction});
        }
        for (const PlacedKernel& kernel : kernels_) {
            if (kernel.run != index) continue;

            const double start = scale_ * (kernel.start - static_cast<double>(origin));
            const double length = scale_ * (kernel.end - kernel.start);
            lanes_[tracedLane].push_back(
                {start, start + length, length, rowOfStep_[kernel.step], labelFor(kernel.name), index});
        }
        for (const Allocation& allocation : run.allocations)
            memory_.steps.emplace_back(timeOf(allocation.time), static_cast<double>(allocation.bytes));
    }

    void finish(const std::vector<float>& urgency) {
        addModules();
        for (int i = 0; i < std::ssize(lanes_); ++i) {
            if (lanes_[i].empty()) continue;
            TimelineLane& lane = data_.lanes.emplace_back();
            lane.side = side_;
            lane.track = i >= tracedLane ? Track::Device : static_cast<Track>(i / deepest);
            if (i == moduleLane) {
                lane.caption = QObject::tr("modules");
            } else if (i == tracedLane) {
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
            lane.depth = i == moduleLane ? 0 : i % deepest;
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
    /// Inside each op's call the runtime logs its kernel again, as "native_call_add.out", which tells nothing new.
    bool repeatsItsCall(const Run& run, const Event& event) const {
        return event.step >= 0 && event.parent >= 0 && event.parent == run.steps[event.step].event &&
               capture_.names[event.name].starts_with("native_call_");
    }

    std::uint32_t labelFor(const std::string& text) {
        const auto [label, isNew] = kernelLabels_.try_emplace(text, data_.labels.size());
        if (isNew) data_.labels.push_back(toQt(text));
        return label->second;
    }

    /// A kernel goes by its layer, as an op inside a partition does.
    std::uint32_t labelOfCall(const Run& run, const Step& step) {
        const Source* source = step.kind == OpKind::Kernel ? capture_.sourceOf(run.method, step.instruction) : nullptr;
        if (!source || source->module.empty()) return labelFor(step.name, /*isCall=*/true);
        return labelFor(source->module + " " + shortName(capture_.nameOf(step)));
    }

    /// A delegate call goes by what it holds, and a backend's event by the op that it stands for.
    void nameByOp(TimelineSlice& slice, const Run& run, const Event& event) {
        const Step& step = run.steps[event.step];
        OpId op{run.method, step.instruction};
        if (event.track == Track::Host) {
            if (side_ == Target && slice.row >= 0) slice.label = labelFor(rows_[slice.row].name);
            return;
        }
        op.inner = rows_.opOfEvent(side_, run, static_cast<int>(&event - run.events.data()));
        if (!op.inner) return;
        const std::string module = rows_.homes(side_).of(op);
        slice.label = labelFor((module.empty() ? "" : module + " ") + shortName(nodeOf(capture_, op)->op));
        const int row = rows_.find(side_, op.method, op.instruction, step.occurrence, op.inner);
        if (row >= 0) {
            slice.row = row;
            slice.isOp = true;
        }
        if (data_.runs[side_]) noteModule(slice, op);
    }

    void noteModule(const TimelineSlice& slice, OpId op) {
        const std::string module = rows_.homes(side_).of(op);
        if (!module.empty())
            modules_.push_back({slice.start, slice.end, 0, -1, labelFor(std::string(outerModule(module))), slice.run});
    }

    void addModules() {
        std::ranges::stable_sort(modules_, {}, &TimelineSlice::start);
        std::vector<TimelineSlice>& lane = lanes_[moduleLane];
        for (const TimelineSlice& slice : modules_) {
            if (!lane.empty() && lane.back().label == slice.label) {
                lane.back().end = std::max(lane.back().end, slice.end);
                continue;
            }
            if (!lane.empty()) lane.back().end = std::min(lane.back().end, slice.start);
            lane.push_back(slice);
        }
        if (lane.size() < 2) lane.clear();
    }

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
    Side side_;
    const Capture& capture_;
    double scale_ = 1;
    std::vector<int> labels_;
    std::array<std::vector<TimelineSlice>, moduleLane + 1> lanes_;
    std::vector<TimelineSlice> modules_;
    std::array<EventMeaning, tracedLane> meanings_{};
    std::unordered_map<std::string, std::uint32_t> kernelLabels_;
    MemoryLane memory_;
    std::uint64_t structure_ = 0;
    std::vector<int> rowOfStep_;
    std::vector<std::uint32_t> labelOfStep_;
    std::vector<std::int64_t> kernelTimes_;  ///< by step: the own time of the events that repeat its call
};

/// A row's ribbon spans all of its calls on each side, such as the ops that one delegate call stands for.
void link(TimelineData& data, const OpRows& rows) {
    std::unordered_map<const OpRow*, TimelineLink> links;
    for (const TimelineLane& lane : data.lanes) {
        for (const TimelineSlice& slice : lane.slices) {
            if (!slice.isOp || slice.row < 0) continue;
            // An op inside a partition that was not timed by itself goes by that partition.
            const OpRow& own = rows[slice.row];
            const OpRow& row = own.partition >= 0 && std::isnan(own.time[Target]) ? rows[own.partition] : own;
            if (row.opsInside > 0 && std::ranges::any_of(std::span(&row + 1, row.opsInside),
                                                         [](const OpRow& op) { return op.time[Target] > 0; }))
                continue;
            TimelineLink& link =
                links.try_emplace(&row, TimelineLink{{INFINITY, INFINITY}, {-INFINITY, -INFINITY}}).first->second;
            link.start[lane.side] = std::min(link.start[lane.side], slice.start);
            link.end[lane.side] = std::max(link.end[lane.side], slice.end);
            if (lane.side == Target) link.row = slice.row;
        }
    }
    for (const auto& entry : links) {  // NOLINT(*-pointer-iteration-order): they are sorted next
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
    reach_.clear();
    urgency_.clear();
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

TimelineData buildTimeline(const OpRows& rows, RunIds runs, bool allRuns,
                           const std::array<std::span<const PlacedKernel>, 2>& kernels, const Progress& progress) {
    TimelineData data;
    data.unit = rows.capture(Target)->timeUnit;
    data.fromDump = rows.capture(Target)->kind == Capture::Kind::Dump;
    const std::vector<float> urgency = urgencyOf(rows);
    for (const Side side : bothSides) {
        const Capture* capture = rows.capture(side);
        if (!capture || (!allRuns && runs[side] < 0)) continue;
        SideBuilder builder(data, rows, side, kernels[side]);
        if (allRuns) {
            std::int64_t origin = capture->runs[0].start;
            for (const Run& load : capture->loads) origin = std::min(origin, load.start);
            for (const Run& load : capture->loads) builder.addRun(load, -1, origin);
            for (int run = 0; run < std::ssize(capture->runs); ++run) {
                progress.check();
                builder.addRun(capture->runs[run], run, origin);
            }
        } else {
            data.runs[side] = runs[side];
            builder.addRun(capture->runs[runs[side]], runs[side], capture->runs[runs[side]].start);
        }
        builder.finish(urgency);
        // A trace goes by its file's name, whose endings would be all that is left of it in a narrow margin.
        const QString label = toQt(capture->label);
        data.titles[side] =
            capture->kind == Capture::Kind::Trace ? label.section('.', 0, 0, QString::SectionSkipEmpty) : label;
    }
    if (!allRuns) link(data, rows);
    return data;
}

void alignTimeline(TimelineData& data, const OpRows& rows, int row) {
    auto anchor = std::ranges::find(data.links, row, &TimelineLink::row);
    if (anchor == data.links.end() && row >= 0)
        anchor = std::ranges::find(data.links, rows[row].partition, &TimelineLink::row);
    if (anchor == data.links.end()) return;
    const Side early = anchor->start[Reference] < anchor->start[Target] ? Reference : Target;
    const double shift = anchor->start[otherThan(early)] - anchor->start[early];
    const std::vector<float> urgency = urgencyOf(rows);
    for (TimelineLane& lane : data.lanes) {
        if (lane.side != early) continue;
        for (TimelineSlice& slice : lane.slices) {
            slice.start += shift;
            slice.end += shift;
            data.length = std::max(data.length, slice.end);
        }
        lane.index(urgency);
    }
    for (MemoryLane& lane : data.memory) {
        for (auto& step : lane.steps) step.first += lane.side == early ? shift : 0;
    }
    for (TimelineLink& each : data.links) {
        each.start[early] += shift;
        each.end[early] += shift;
    }
}

}  // namespace etscope
