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
        std::string node;  ///< these two are for an op inside a partition
        std::string module;

        /// "#4 convolution", or "convolution in #0 (layer1.conv)".
        std::string label() const;
    };

    double value = 1000;
    std::optional<TimeUnit> unit;
    std::vector<Entry> entries;
    std::vector<OpChange> ops;     ///< those that changed by more than noise, the largest loss first
    std::vector<OpChange> layers;  ///< the same inside partitions, where they changed a run by 1% or more
    int opsJudged = 0;
    Findings findings;

    int slowerOps() const;
    /// Why it closes the gate; empty if it does not. Throws an Error if ops are to be judged and none can be.
    std::string refusal(std::optional<double> minScore, bool failOnSlower) const;
};

/// Throws an Error unless both have the same entries, in the same unit.
Score scoreOf(const Baseline& baseline, const Baseline& target);

}  // namespace etscope
