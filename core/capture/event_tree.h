#pragma once

#include <span>
#include <vector>

#include "core/capture/run.h"
#include "core/formats/executorch/etdump.h"

namespace etscope {

/// From innermost to outermost. A clock may be coarse or stopped, so times alone cannot tell what holds what.
enum class EventRole : std::uint8_t { Inner, Call, Stepping, Outer };

/// If the host's clock is a 32-bit counter that wrapped, rewrites its times so that they only rise, and returns true.
bool unwrapClock(std::span<DumpBlock> blocks);

/// Sets the run's extent and each event's parent, depth, self time and final track.
/// The events must be in the order in which they ended, with their steps set.
void buildEventTree(Run& run, std::span<const EventRole> roles);

}  // namespace etscope
