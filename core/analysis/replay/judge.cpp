#include "core/analysis/replay/judge.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace etscope {
namespace {

// docs/replay.md derives these limits.
constexpr double worstLimit = 8;
constexpr double rmsLimit = 2;
constexpr double meanLimit = 0.5;
constexpr double sampledNoiseMargin = 1.5;

/// Values that their dtype cannot tell apart round alike, so a constant image gives only as many independent residuals
/// as it has channels.
double independentSamples(std::span<const double> values, DType dtype) {
    const std::size_t stride = values.size() / 1024 + 1;
    std::vector<double> sample;
    for (std::size_t i = 0; i < values.size(); i += stride) {
        if (std::isfinite(values[i])) sample.push_back(roundTo(dtype, values[i]));
    }
    std::sort(sample.begin(), sample.end());
    return std::max(1.0, static_cast<double>(std::unique(sample.begin(), sample.end()) - sample.begin()));
}

/// Whether a pair that is not finite on both sides has no single right answer, or agrees.
bool excused(double expected, double noise, double actual, const JudgeOptions& options) {
    if (options.nanInputs || std::isnan(expected) || expected == actual) return true;
    if (std::isinf(expected)) return std::isnan(actual);
    const bool mayOverflow = std::abs(expected) + worstLimit * noise > infoOf(options.dtype).largest;
    return std::isinf(actual) && mayOverflow && (expected > 0) == (actual > 0);
}

}  // namespace

int significantBits(std::span<const double> values) {
    std::uint64_t used = std::uint64_t{1} << 52U;
    for (const double value : values) used |= std::isfinite(value) ? std::bit_cast<std::uint64_t>(value) : 0;
    return 53 - std::countr_zero(used);
}

Judgement judge(Array& expected, std::span<const double> actual, const JudgeOptions& options) {
    Judgement result;
    double squares = 0;
    double shifts = 0;
    double stretches = 0;
    double noisy = 0;
    double error = 0;
    double signal = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
        double& wanted = expected.values[i];
        const double noise = expected.noiseAt(i);
        const bool finite = std::isfinite(wanted) && std::isfinite(actual[i]);
        if ((std::isfinite(wanted) && !std::isfinite(noise)) ||
            (!finite && excused(wanted, noise, actual[i], options))) {
            result.judged += wanted == actual[i] && !std::isfinite(wanted);
            wanted = actual[i];
            continue;
        }
        ++result.judged;
        const double residual = finite ? actual[i] - wanted : INFINITY;
        error += residual * residual;
        signal += finite ? wanted * wanted : 0;
        if (residual == 0 && noise == 0) continue;
        const double z = finite ? residual / noise : INFINITY;
        result.worst = std::max(result.worst, std::abs(z));
        squares += z * z;
        shifts += z;
        stretches += wanted < 0 ? -z : z;
        ++noisy;
    }
    if (error == 0) return result;
    result.rms = std::sqrt(squares / noisy);
    result.relativeError = std::sqrt(error / signal);
    const double margin = options.sampledNoise ? sampledNoiseMargin : 1;
    result.wrong = result.worst > worstLimit * margin;
    if (result.wrong || result.rms < meanLimit) return result;

    const double chance = 1 / std::sqrt(std::min(noisy, independentSamples(expected.values, options.dtype)));
    const bool large = result.rms > rmsLimit * margin * (1 + 2 * chance);
    const bool lopsided =
        expected.independent && std::max(std::abs(shifts), std::abs(stretches)) / noisy > meanLimit + 4 * chance;
    const bool coarse =
        result.rms > margin && chance < 0.2 && significantBits(actual) + 3 <= infoOf(options.dtype).precision;
    result.wrong = large || lopsided || coarse;
    return result;
}

}  // namespace etscope
