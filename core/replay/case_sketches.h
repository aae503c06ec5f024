#pragma once

#include <span>
#include <vector>

#include "core/capture/capture.h"

namespace etscope {

/// A run is held against a test case on this many elements of each tensor, from the first.
constexpr std::int64_t comparedElements = 1 << 14;

/// The scale that a distance from these values is measured on.
double spreadOf(std::span<const double> values);

/// The start of each case's first expected output, so that a run need not be held against every case in full.
class CaseSketches {
public:
    explicit CaseSketches(const TestSuite& suite);

    /// The case whose output starts most like the run's. That is only a hint.
    int nearest(const Run& run) const;
    /// Leaves out only cases whose mean distance from the run's outputs, over their spread, is surely above `limit`.
    std::vector<int> within(const Run& run, double limit) const;

private:
    struct Sketch {
        std::vector<double> start;
        double unit = 0;  ///< the sum of the gaps that makes a distance of 1
    };

    std::vector<Sketch> sketches_;
};

}  // namespace etscope
