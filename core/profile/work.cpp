#include "core/profile/work.h"

#include <array>

namespace etscope {

std::string_view nameOf(TimeBasis basis) {
    return std::array{"measured", "estimated", "counted"}[static_cast<std::size_t>(basis)];
}

void BackendWork::add(Call call, WorkItem item) {
    std::vector<WorkItem>& items = calls_[call];
    if (item.event) {
        const auto [place, isNew] = events_.try_emplace({call.first, call.second, *item.event}, items.size());
        if (!isNew && items[place->second].op != item.op) items[place->second].op = {};
        if (!isNew) return;
    }
    items.push_back(std::move(item));
}

std::span<const WorkItem> BackendWork::in(Call call) const {
    const auto found = calls_.find(call);
    return found == calls_.end() ? std::span<const WorkItem>() : std::span(found->second);
}

const WorkItem* BackendWork::named(Call call, std::uint32_t event) const {
    const auto found = events_.find({call.first, call.second, event});
    return found == events_.end() ? nullptr : &in(call)[found->second];
}

const WorkItem* BackendWork::of(const Run& run, int event) const {
    const Event& logged = run.events[event];
    if (logged.step < 0 || run.steps[logged.step].kind != OpKind::Delegate) return nullptr;
    return named({run.method, run.steps[logged.step].instruction}, logged.name);
}

TimeUnit unitOf(const Capture& capture, const WorkItem& item) {
    return item.basis == TimeBasis::Measured ? capture.timeUnit : item.unit;
}

double durationOf(const Capture& capture, const WorkItem& item, const Event& event) {
    return static_cast<double>(event.duration()) * tickRatio(item.unit, unitOf(capture, item)).value_or(1);
}

std::map<OpId, InnerTiming> innerTimings(const Capture& capture, const BackendWork& work, const RunList& runs) {
    std::map<OpId, InnerTiming> timings;
    std::map<OpId, SpillVector<double>> samples;
    if (work.empty()) return timings;
    for (const Run* each : runs) {
        const Run& run = *each;
        std::map<std::pair<int, int>, double> sums;  // by step and op
        for (int event = 0; event < std::ssize(run.events); ++event) {
            if (const WorkItem* item = work.of(run, event); item && item->op)
                sums[{run.events[event].step, item->op}] += durationOf(capture, *item, run.events[event]);
        }
        for (const auto& [key, sum] : sums)
            samples[{run.method, run.steps[key.first].instruction, InnerId(key.second)}].push_back(sum);
    }
    for (const auto& [call, items] : work.calls()) {
        for (const WorkItem& item : items) {
            if (!item.op) continue;
            const OpId op{call.first, call.second, item.op};
            InnerTiming& timing = timings[op];
            timing.basis = item.basis;
            timing.unit = unitOf(capture, item);
            timing.exact = timing.exact && item.exact;
            timing.events.push_back(item.name);
            if (item.event) continue;
            samples[op].resize(1);
            samples[op][0] += item.estimate;
        }
    }
    for (auto& [op, timing] : timings) timing.time = distributionOf(samples[op]);
    return timings;
}

}  // namespace etscope
