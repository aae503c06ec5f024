#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace etscope {

/// The spread of some samples. Its figures are NaN where there are none.
struct Distribution {
    std::int64_t count = 0;
    double p10 = NAN;
    double p50 = NAN;
    double p90 = NAN;
    double mean = NAN;
    double min = NAN;
    double max = NAN;
};

Distribution distributionOf(std::span<const double> samples);
/// Interpolates linearly at rank q x (n - 1). Reorders `samples`.
double quantile(std::span<double> samples, double q);
double median(std::span<const double> samples);

/// How a duration changed between two series of runs, as a ratio less 1: 0.2 is 20% slower.
struct TimeChange {
    enum class Verdict { TooFewRuns, NoMeasurableChange, Faster, Slower };

    Verdict verdict = Verdict::TooFewRuns;
    double reference = NAN;  ///< the medians
    double target = NAN;
    double change = NAN;
    double low = NAN;  ///< the confidence interval
    double high = NAN;
};

/// Compares two series of times, which must be in the order of their runs. The interval holds with 95% confidence for
/// all of `comparisons` such intervals at once. `averageOp` is the mean time of the ops that are so compared.
/// docs/methods.md gives the method.
TimeChange compareTimes(std::span<const double> reference, std::span<const double> target, std::size_t comparisons = 1,
                        double averageOp = 0);

/// All that compareTimes needs of one series, so that it can be saved.
struct TimeSummary {
    double median = NAN;
    double variance = 0;  ///< of the median's logarithm
    std::int64_t count = 0;
};

TimeSummary summariseTimes(std::span<const double> samples);
TimeChange compareSummaries(const TimeSummary& reference, const TimeSummary& target, std::size_t comparisons = 1,
                            double averageOp = 0);

/// Student's t lies within plus or minus this value with that probability.
double criticalValue(double probability, double freedom);

}  // namespace etscope
