#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/base/progress.h"
#include "core/image/error_metric.h"

namespace etscope {

/// The range and distribution of one quantity over a whole tensor.
struct Spread {
    static constexpr int binCount = 64;

    double low = INFINITY;  ///< of the finite values; low > high if there are none
    double high = -INFINITY;
    double smallest = INFINITY;  ///< the least magnitude that is not 0
    std::int64_t nans = 0;
    std::int64_t infs = 0;
    std::int64_t zeros = 0;
    std::int64_t finite = 0;
    double mean = 0;                         ///< of the finite values
    double squares = 0;                      ///< the sum of the finite values' squared distances from the mean
    std::array<double, binCount> bins{};     ///< even steps from `low` to `high`
    std::array<double, binCount> logBins{};  ///< of the magnitudes, in even ratios from logLow() to largest()

    double largest() const { return low > high ? 0 : std::max(std::abs(low), std::abs(high)); }
    double deviation() const { return std::sqrt(squares / static_cast<double>(finite)); }
    /// Where a logarithmic scale starts: no more than six decades below its end.
    double logLow() const { return largest() == 0 ? 0 : std::clamp(smallest, largest() * 1e-6, largest() / 10); }
};

/// The error, or with no reference the magnitude, for each index along one axis. Long axes are pooled.
struct AxisProfile {
    std::int64_t pooled = 1;    ///< indices for each entry
    std::vector<double> worst;  ///< infinite for a NaN
    std::vector<double> rms;    ///< over the finite ones
};

/// What the plots and colour scales need to know of a whole tensor.
struct Profile {
    Spread reference;  ///< its bins cover the same range as the target's
    Spread target;
    Spread error;
    std::vector<AxisProfile> axes;
    std::int64_t worst = 0;  ///< the position of the element that most needs to be seen
    std::int64_t clipped = 0;
    /// Pairs of reference and target: an even sample, and the worst of each stretch between.
    std::vector<std::pair<double, double>> scatter;
};

Profile profileOf(const ImageSource& source, const Progress& progress = Progress::ignored());

}  // namespace etscope
