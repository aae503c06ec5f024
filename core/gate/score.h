#pragma once

#include <string>
#include <vector>
#include "core/gate/baseline.h"

namespace etscope {

/// A change of at most this share of the new time counts as none.
constexpr double scoreDeadBand = 0.07;

/// TorchBench's score, version 3: 1000 times the geometric mean of the speed-ups, where a change of up to 7% counts as
/// none.
struct Score {
    struct Entry {
        std::string name;
        double baseline = 0;
        double target = 0;
        double factor = 1;  ///< the score is 1000 times the product of these
    };
    struct OpChange {
        std::string method;
        int instruction = 0;
        std::string name;
        TimeChange time;
        std::string node;  ///< of an op inside a partition
        std::string module;
        bool isSum = false;  ///< of several layers, which need not be at one instruction

        /// "#4 convolution", or "convolution in #0 (layer1.conv)".
        std::string label() const;
    };

    double value = 1000;
    std::optional<TimeUnit> unit;
    std::vector<Entry> entries;
    std::vector<OpChange> ops;     ///< those that changed by more than noise, the largest loss first
    std::vector<OpChange> layers;  ///< those that changed by more than noise, and by 1% of a run or more
    /// The layer that lost most, if no other can have lost more. One that is new has no time in the reference.
    std::optional<OpChange> culprit;
    bool newLayersAreSlower = false;  ///< they take longer than those that are gone, by more than a run's dead band
    int opsJudged = 0;
    int layersJudged = 0;  ///< where both sides have all their layers
    Findings findings;

    int slowerOps() const;
    /// Why it closes the gate; empty if it does not. Throws an Error if ops are to be judged and none can be.
    std::string refusal(std::optional<double> minScore, bool failOnSlower) const;
};

/// Throws an Error unless both have the same entries, in the same unit.
Score scoreOf(const Baseline& baseline, const Baseline& target);

}  // namespace etscope
