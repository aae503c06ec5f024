#pragma once

#include <iosfwd>
#include <vector>

#include "core/capture/capture.h"

namespace etscope {

/// Writes every event in Chrome's trace format, which Perfetto opens: a process for each capture and a thread for each
/// track. Each capture starts at time 0. The format knows only time, so a cycle is written as a nanosecond.
void writeTrace(std::ostream& out, const std::vector<const Capture*>& captures);

}  // namespace etscope
