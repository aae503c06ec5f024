#pragma once

#include "core/profile/time_profile.h"

namespace etscope {

/// The layers of two profiles that do the same work.
struct LayerChange {
    std::string module;
    std::string kind;
    std::array<int, 2> layers{-1, -1};        ///< the costliest of each side; -1 where a side has none
    TimeChange time;                          ///< in the target's unit; an estimate has no interval
    std::array<std::vector<int>, 2> members;  ///< all the layers of each side

    /// The target's time less the reference's. A side that lacks these layers counts as 0.
    double growth() const;
};

struct ProfileChange {
    const TimeProfile* reference = nullptr;
    const TimeProfile* target = nullptr;
    TimeChange whole;
    std::vector<LayerChange> layers;  ///< the largest change first

    /// The layer that stands for a change: the target's, if it has one.
    const TimedLayer& layerOf(const LayerChange& change) const;
    /// "convolution", "copies", or where several ops count together "convolution and 2 more ops".
    std::string nameOf(const LayerChange& change) const;
    /// A change's name with its module, or else its instruction.
    std::string titleOf(const LayerChange& change) const;
    bool isEstimate() const { return target->basis != TimeBasis::Measured; }
};

/// Widens the interval of a change in a backend's events by the microsecond to which they may be rounded.
void allowForClock(TimeChange& change, TimeUnit unit);

/// Each group's time in each run; empty for a group with no layer that counts.
std::vector<std::vector<double>> groupSamples(const TimeProfile& profile);

/// Pairs profiles by their names. The result points into them. Throws an Error if there is no pair, or if one holds
/// estimates against measurements or cycles against time.
std::vector<ProfileChange> compareProfiles(const std::vector<TimeProfile>& reference,
                                           const std::vector<TimeProfile>& target);

}  // namespace etscope
