#include "core/capture/event_tree.h"

#include <algorithm>
#include <tuple>

namespace etscope {
namespace {

constexpr std::int64_t counterRange = std::int64_t{1} << 32;

bool encloses(const Event& outer, const Event& inner) {
    return outer.start <= inner.start && inner.end <= outer.end;
}

void adopt(std::span<Event> events, int parent, int child) {
    events[child].parent = parent;
    events[parent].self = std::max<std::int64_t>(0, events[parent].self - events[child].duration());
}

std::uint16_t below(const Event& parent) {
    return static_cast<std::uint16_t>(std::min(parent.depth + 1, UINT16_MAX));
}

void nestHostEvents(std::span<Event> events, std::span<const EventRole> roles) {
    std::vector<int> orphans;
    for (int i = 0; i < std::ssize(events); ++i) {
        if (events[i].track != Track::Host) continue;
        for (; !orphans.empty(); orphans.pop_back()) {
            const int child = orphans.back();
            const bool sameStep = events[child].step == events[i].step && roles[child] <= roles[i];
            if (!encloses(events[i], events[child]) || (roles[i] != EventRole::Outer && !sameStep)) break;
            adopt(events, i, child);
        }
        orphans.push_back(i);
    }
    for (auto event = events.rbegin(); event != events.rend(); ++event) {
        if (event->parent >= 0) event->depth = below(events[event->parent]);
    }
}

/// Nests events of one track by their times alone.
void nestByTime(std::span<Event> events, std::vector<int> members) {
    std::stable_sort(members.begin(), members.end(), [&](int a, int b) {
        // An event too short for its clock comes before the one that starts with it, not within it.
        return std::tuple(events[a].start, events[a].duration() > 0, events[b].end) <
               std::tuple(events[b].start, events[b].duration() > 0, events[a].end);
    });
    std::vector<int> open;
    for (const int index : members) {
        Event& event = events[index];
        while (!open.empty() && (!encloses(events[open.back()], event) || event.start == events[open.back()].end))
            open.pop_back();
        if (!open.empty()) {
            adopt(events, open.back(), index);
            event.depth = below(events[open.back()]);
        }
        open.push_back(index);
    }
}

/// Places the backend events of one step. `call` is when the host ran that step.
void placeBackendEvents(std::span<Event> events, const std::vector<int>& members, const Event& call) {
    std::vector<int> inside;
    std::vector<int> outside;
    for (const int index : members) {
        const Event& event = events[index];
        // XNNPACK's made-up starts can run past the end of the call, so only the start is tested.
        const bool sameClock = event.track == Track::Backend && event.start > 0 && event.start >= call.start &&
                               event.start <= call.end + call.duration();
        (sameClock ? inside : outside).push_back(index);
    }
    std::int64_t origin = INT64_MAX;
    for (const int index : outside) {
        if (events[index].start > 0) origin = std::min(origin, events[index].start);
    }
    std::int64_t cursor = call.start;
    for (const int index : outside) {
        Event& event = events[index];
        const std::int64_t duration = event.duration();
        // A start of 0 means that only the duration was measured: those are laid end to end.
        const bool bare = event.start == 0;
        event.start = bare ? cursor : call.start + (event.start - origin);
        event.end = event.start + duration;
        event.track = Track::Device;
        if (bare) cursor = std::min(event.end, INT64_MAX / 4);
    }
    nestByTime(events, std::move(inside));
    nestByTime(events, std::move(outside));
}

/// Given unwrapped host events, moves the backend events that read the same counter along with their call.
void unwrapBackendEvents(std::span<DumpEvent> events) {
    const auto ticksFrom = [](std::int64_t from, std::int64_t to) { return (to - from) & (counterRange - 1); };
    const DumpEvent* call = nullptr;
    for (auto event = events.rbegin(); event != events.rend(); ++event) {
        if (!event->fromBackend) {
            if (!call || call->instruction != event->instruction) call = &*event;
        } else if (call && event->start > 0 && std::max(event->start, event->end) < counterRange) {
            const std::int64_t duration = ticksFrom(event->start, event->end);
            if (const std::int64_t start = call->start + ticksFrom(call->start, event->start); start <= call->end)
                event->start = start;
            event->end = event->start + duration;
        }
    }
}

}  // namespace

bool unwrapClock(std::span<DumpBlock> blocks) {
    const auto forEachHostEvent = [&](auto visit) {
        for (DumpBlock& block : blocks) {
            for (DumpEvent& event : block.events) {
                if (!event.fromBackend) visit(event, block);
            }
        }
    };
    // Events are recorded as they end, so an end far below the one before it is a wrap.
    std::int64_t previous = 0;
    const auto wraps = [&](const DumpEvent& event) {
        const bool result =
            event.end < previous && (previous - event.end > counterRange / 2 || event.start > event.end);
        previous = event.end;
        return result;
    };
    bool narrow = true;
    bool wrapped = false;
    forEachHostEvent([&](const DumpEvent& event, const DumpBlock&) {
        narrow = narrow && std::max(event.start, event.end) < counterRange;
        wrapped = wraps(event) || event.start > event.end || wrapped;
    });
    if (!narrow || !wrapped) return false;

    previous = 0;
    std::int64_t base = -1;
    const DumpBlock* current = nullptr;
    std::int64_t firstStart = 0;
    forEachHostEvent([&](DumpEvent& event, const DumpBlock& block) {
        if (base < 0) base = event.start > event.end ? counterRange : 0;
        if (wraps(event)) base += counterRange;
        event.start += event.start > event.end ? base - counterRange : base;
        event.end += base;
        if (current != &block) {
            current = &block;
            firstStart = event.start;
        }
        // A whole inference can outlast the counter's range, and it started before its first op.
        const bool isInference = event.instruction == noInstruction && &event == &block.events.back();
        if (isInference && event.start > firstStart && event.end - firstStart >= counterRange)
            event.start -= (event.start - firstStart + counterRange - 1) / counterRange * counterRange;
    });
    for (DumpBlock& block : blocks) unwrapBackendEvents(block.events);
    return true;
}

void buildEventTree(Run& run, std::span<const EventRole> roles) {
    std::span<Event> events = run.events;
    Event whole{INT64_MAX, INT64_MIN};
    bool hasBackendEvents = false;
    for (Event& event : events) {
        event.self = event.duration();
        hasBackendEvents = hasBackendEvents || event.track != Track::Host;
        if (event.track != Track::Host) continue;
        whole.start = std::min(whole.start, event.start);
        whole.end = std::max(whole.end, event.end);
    }
    if (whole.start > whole.end) whole = {};
    run.start = whole.start;
    run.end = whole.end;
    nestHostEvents(events, roles);

    for (int i = 0; hasBackendEvents && i < std::ssize(events);) {
        const int step = events[i].step;
        std::vector<int> members;
        for (; i < std::ssize(events) && events[i].step == step; ++i) {
            if (events[i].track == Track::Backend || events[i].track == Track::Device) members.push_back(i);
        }
        const int call = step >= 0 ? run.steps[step].event : -1;
        placeBackendEvents(events, members, call >= 0 ? events[call] : whole);
    }
}

}  // namespace etscope
