#include "core/capture/time_unit.h"

#include <array>
#include <cmath>

#include "core/base/text.h"

namespace etscope {
namespace {

constexpr std::array timeSuffixes = {" ns", " µs", " ms", " s"};
constexpr std::array cycleSuffixes = {" cyc", "k cyc", "M cyc", "G cyc"};

}  // namespace

std::string_view nameOf(TimeUnit unit) {
    return timeUnitNames[static_cast<std::size_t>(unit)];
}

std::optional<TimeUnit> timeUnitFromName(std::string_view name) {
    for (std::size_t i = 0; i < timeUnitNames.size(); ++i) {
        if (timeUnitNames[i] == name) return static_cast<TimeUnit>(i);
    }
    return std::nullopt;
}

double nanosecondsPerTick(TimeUnit unit) {
    return std::array{1.0, 1e3, 1e6, 0.0}[static_cast<std::size_t>(unit)];
}

std::optional<double> tickRatio(TimeUnit from, TimeUnit to) {
    if (from == to) return 1;
    if (from == TimeUnit::Cycles || to == TimeUnit::Cycles) return std::nullopt;
    return nanosecondsPerTick(from) / nanosecondsPerTick(to);
}

std::string formatTicks(double ticks, TimeUnit unit, int digits) {
    const bool cycles = unit == TimeUnit::Cycles;
    const auto& suffixes = cycles ? cycleSuffixes : timeSuffixes;
    double value = cycles ? ticks : ticks * nanosecondsPerTick(unit);
    std::size_t scale = 0;
    for (; std::abs(value) >= 1000 && scale + 1 < suffixes.size(); ++scale) value /= 1000;
    return formatNumber(value, digits) + suffixes[scale];
}

}  // namespace etscope
