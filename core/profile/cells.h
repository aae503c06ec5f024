#pragma once

#include <cmath>

#include "core/base/table.h"
#include "core/capture/time_unit.h"

namespace etscope {

/// A cell that shows a time, or an empty one for NaN.
inline TableCell timeCell(double ticks, TimeUnit unit = TimeUnit::Nanoseconds) {
    if (std::isnan(ticks)) return {};
    if (unit == TimeUnit::Cycles) return {formatTicks(ticks, unit), ticks, TableCell::Unit::Cycles};
    return {formatTicks(ticks, unit), ticks * nanosecondsPerTick(unit), TableCell::Unit::Nanoseconds};
}

inline TableCell cyclesCell(std::optional<double> cycles) {
    return TableCell::whole(cycles, TableCell::Unit::Cycles);
}

}  // namespace etscope
