#pragma once

#include "app/runner/channel.h"

// What the runner can tell of the machine that it is on.
namespace etscope::runner {

void describeMachine(Channel& channel);
/// The temperature of the hottest sensor, or NaN if there is none.
float celsius();
/// The most memory that this process has held, in bytes.
std::uint64_t peakMemory();

}  // namespace etscope::runner
