#pragma once

#include <string>
#include <string_view>
#include "core/capture/capture.h"

namespace etscope {

/// Backends put all sorts of figures into events.
enum class EventMeaning {
    Measured,
    MadeUpStart,  ///< XNNPACK: the duration is true, to 1 µs, but the events are laid end to end
    GpuClock,     ///< Vulkan: true, but on another clock
    Estimate,     ///< Core ML
    Count,        ///< QNN: cycles, bytes or the like, stored as a span from 0
};

EventMeaning meaningOf(std::string_view name, std::string_view metadata, bool startsAtZero);
EventMeaning meaningOf(const Capture& capture, const Run& run, int event);
/// Two words for a track's caption.
std::string_view captionOf(EventMeaning meaning);
std::string_view describe(EventMeaning meaning);

/// Whether a count is one op's cycles, and not a total of the call.
bool countsOneOp(std::string_view name);

/// Whether a backend logged events whose runners count cycles, and nothing shows that it ran under Linux.
bool ranOnBareMetal(const Capture& capture);

/// An event's name, made short enough to show. For a Vulkan dispatch that is its shader.
std::string eventLabel(std::string_view name);

}  // namespace etscope
