#include "core/capture/backend_events.h"

#include <algorithm>
#include <array>
#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/capture/compile_specs.h"
#include "core/formats/gpu/vulkan.h"

namespace etscope {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 5> words = {
    {{"backend", "Measured by the backend."},
     {"end to end",
      "Durations are measured to 1 µs, so short ones are 0. Starts are made up: the events are laid end to end."},
     {"GPU clock",
      "Durations are the GPU's. It has a clock of its own, so the position within the call is an estimate."},
     {"estimated", "Times are Core ML's estimates, not measurements."},
     {"counts", "These are counts in the unit that each name gives, not spans of time."}}};

}  // namespace

EventMeaning meaningOf(std::string_view name, std::string_view metadata, bool startsAtZero) {
    if (namesVulkanDispatch(name) ||
        (metadata.size() == VulkanDispatch::metadataBytes && readVulkanDispatch(name, metadata)))
        return EventMeaning::GpuClock;
    if (contains(metadata, "preferredComputeUnit") || contains(metadata, "estimatedCost"))
        return EventMeaning::Estimate;
    if (name.ends_with(" (bytes)") || name.ends_with(" (count)") ||
        (startsAtZero && (contains(name, ":OpId_") || (name.ends_with(')') && contains(name, " (")))))
        return EventMeaning::Count;
    const std::size_t mark = name.rfind(" #");
    return mark != std::string_view::npos && parseInteger(name.substr(mark + 2)) ? EventMeaning::MadeUpStart
                                                                                 : EventMeaning::Measured;
}

EventMeaning meaningOf(const Capture& capture, const Run& run, int event) {
    const Event& source = run.events[event];
    const EventMeaning meaning =
        meaningOf(capture.names[source.name], run.metadataOf(event), source.track == Track::Counter);
    const bool oldVulkan = source.step >= 0 &&
                           backendOf(capture.nameOf(run.steps[source.step])).events == Backend::Events::Shaders &&
                           readVulkanDispatch(capture.names[source.name], {});
    return meaning == EventMeaning::Measured && oldVulkan ? EventMeaning::GpuClock : meaning;
}

std::string_view captionOf(EventMeaning meaning) {
    return words[static_cast<std::size_t>(meaning)].first;
}

std::string_view describe(EventMeaning meaning) {
    return words[static_cast<std::size_t>(meaning)].second;
}

bool ranOnBareMetal(const Capture& capture) {
    const auto countsCycles = [](const std::string& name) {
        return contains(name, "::") && backendOf(split(name, ':')[0]).countsCycles;
    };
    const auto hasLinuxCall = [](const MethodInfo& method) {
        return method.plan && std::ranges::any_of(method.plan->delegates, isForLinux);
    };
    return std::ranges::any_of(capture.names, countsCycles) && std::ranges::none_of(capture.methods, hasLinuxCall);
}

bool countsOneOp(std::string_view name) {
    return contains(name, "OpId_") && name.ends_with("(cycles)");
}

std::string eventLabel(std::string_view name) {
    constexpr std::size_t longestLabel = 200;
    return namesVulkanDispatch(name) ? readVulkanDispatch(name, {})->shader : elided(name, longestLabel);
}

}  // namespace etscope
