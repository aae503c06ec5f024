#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace etscope {

/// What one tick of a dump is. No dump records it.
enum class TimeUnit { Nanoseconds, Microseconds, Milliseconds, Cycles };

/// In the order of the enum.
constexpr std::array<std::string_view, 4> timeUnitNames = {"ns", "us", "ms", "cycles"};

std::string_view nameOf(TimeUnit unit);
std::optional<TimeUnit> timeUnitFromName(std::string_view name);
/// The length of one tick in nanoseconds, which is 0 for cycles.
double nanosecondsPerTick(TimeUnit unit);
/// How many ticks of `to` one of `from` is; nothing between cycles and time.
std::optional<double> tickRatio(TimeUnit from, TimeUnit to);
/// "1.25 ms" or "310k cyc".
std::string formatTicks(double ticks, TimeUnit unit, int digits = 3);

}  // namespace etscope
