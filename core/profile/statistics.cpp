#include "core/profile/statistics.h"

#include <algorithm>
#include <numbers>
#include <numeric>

namespace etscope {
namespace {

// Two processes that run one program differ however long they run, through memory layout alone, and no dump can show
// by how much. These standard deviations allow for it: one relative to the op, and one to an average op.
constexpr double processNoise = 0.02;
constexpr double smallOpNoise = 0.01;
constexpr std::size_t mostBatches = 8;

/// The squared standard error of a log median, from the medians of consecutive batches. Neighbouring runs share
/// their machine's mood, so the runs themselves would understate it.
double varianceOfLog(std::span<const double> samples) {
    constexpr double shortestTime = 0.5;  // in ticks; a time of 0 has no logarithm
    const std::size_t batches = std::min(samples.size(), mostBatches);
    std::vector<double> logs;
    for (std::size_t i = 0; i < batches; ++i) {
        const auto batch = samples.subspan(i * samples.size() / batches,
                                           (i + 1) * samples.size() / batches - i * samples.size() / batches);
        logs.push_back(std::log(std::max(shortestTime, median(batch))));
    }
    const auto count = static_cast<double>(batches);
    const double mean = std::accumulate(logs.begin(), logs.end(), 0.0) / count;
    double squares = 0;
    for (const double value : logs) squares += (value - mean) * (value - mean);
    // The median of all runs is a little less steady than the mean of the batches' medians.
    return std::numbers::pi / 2 * squares / (count - 1) / count;
}

}  // namespace

double quantile(std::span<double> samples, double q) {
    if (samples.empty()) return NAN;
    const double rank = q * static_cast<double>(samples.size() - 1);
    const auto below = samples.begin() + static_cast<std::ptrdiff_t>(rank);
    std::nth_element(samples.begin(), below, samples.end());
    const double fraction = rank - std::floor(rank);
    return fraction == 0 ? *below : *below + fraction * (*std::min_element(below + 1, samples.end()) - *below);
}

double median(std::span<const double> samples) {
    std::vector<double> copy(samples.begin(), samples.end());
    return quantile(copy, 0.5);
}

Distribution distributionOf(std::span<const double> samples) {
    if (samples.empty()) return {};
    const auto [low, high] = std::minmax_element(samples.begin(), samples.end());
    Distribution result{.count = std::ssize(samples), .min = *low, .max = *high};
    result.mean = std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
    std::vector<double> copy(samples.begin(), samples.end());
    result.p10 = quantile(copy, 0.1);
    result.p50 = quantile(copy, 0.5);
    result.p90 = quantile(copy, 0.9);
    return result;
}

TimeChange compareTimes(std::span<const double> reference, std::span<const double> target, std::size_t comparisons,
                        double averageOp) {
    return compareSummaries(summariseTimes(reference), summariseTimes(target), comparisons, averageOp);
}

TimeSummary summariseTimes(std::span<const double> samples) {
    return {median(samples), samples.size() > 1 ? varianceOfLog(samples) : 0, std::ssize(samples)};
}

TimeChange compareSummaries(const TimeSummary& reference, const TimeSummary& target, std::size_t comparisons,
                            double averageOp) {
    constexpr std::int64_t fewestRuns = 4;
    constexpr double falseAlarmRate = 0.05;
    constexpr double processNoiseFreedom = 60;
    TimeChange result{.reference = reference.median, .target = target.median};
    if (!(result.reference > 0 && result.target > 0)) return result;
    result.change = result.target / result.reference - 1;
    if (std::min(reference.count, target.count) < fewestRuns) return result;
    const auto freedomOf = [](const TimeSummary& side) { return std::min<double>(side.count, mostBatches) - 1; };
    const double a = reference.variance;
    const double b = target.variance;
    const double freedomA = freedomOf(reference);
    const double freedomB = freedomOf(target);
    const double freedom = a + b > 0 ? (a + b) * (a + b) / (a * a / freedomA + b * b / freedomB) : freedomA;  // Welch
    const double confidence = 1 - falseAlarmRate / static_cast<double>(std::max<std::size_t>(comparisons, 1));
    const double between =
        std::hypot(processNoise, smallOpNoise * averageOp / std::sqrt(result.reference * result.target));
    const double half = std::hypot(criticalValue(confidence, std::floor(freedom)) * std::sqrt(a + b),
                                   criticalValue(confidence, processNoiseFreedom) * between);
    result.low = (result.change + 1) * std::exp(-half) - 1;
    result.high = (result.change + 1) * std::exp(half) - 1;
    using enum TimeChange::Verdict;
    result.verdict = result.low > 0 ? Slower : result.high < 0 ? Faster : NoMeasurableChange;
    return result;
}

}  // namespace etscope
