#include "core/ops/judge.h"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>

#include "core/base/parallel.h"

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
    constexpr int mostSampledValues = 1024;
    const std::size_t stride = values.size() / mostSampledValues + 1;
    std::vector<double> sample;
    for (std::size_t i = 0; i < values.size(); i += stride) {
        if (std::isfinite(values[i])) sample.push_back(roundTo(dtype, values[i]));
    }
    std::sort(sample.begin(), sample.end());
    return std::max(1.0, static_cast<double>(std::unique(sample.begin(), sample.end()) - sample.begin()));
}

/// Whether a pair that is not finite on both sides has no single right answer, or agrees.
bool excused(double expected, double noise, double actual, const JudgeOptions& options) {
    if (options.nanInputs || expected == actual) return true;
    if (std::isnan(expected)) return std::isnan(actual) || !options.sureNans;
    // No integer is infinite, so this one was divided by zero or left even the range of float64.
    if (!isFloat(options.dtype) && std::isinf(expected)) return true;
    if (std::isinf(expected)) return (expected > 0) == (actual > 0) && std::abs(actual) >= options.saturatesAt;
    if (std::isnan(actual)) return false;
    const bool mayOverflow = std::abs(expected) + worstLimit * noise > infoOf(options.dtype).largest;
    return std::isinf(actual) && mayOverflow && (expected > 0) == (actual > 0);
}

/// Sums over some elements. A z is a residual in units of its noise.
struct Residuals {
    std::int64_t judged = 0;
    double worst = 0;
    double squares = 0;
    double shifts = 0;
    double stretches = 0;
    double noisy = 0;
    double error = 0;
    double signal = 0;
    double rawError = 0;
    double rawSignal = 0;

    void add(const Residuals& more) {
        judged += more.judged;
        worst = std::max(worst, more.worst);
        for (const auto sum : {&Residuals::squares, &Residuals::shifts, &Residuals::stretches, &Residuals::noisy,
                               &Residuals::error, &Residuals::signal, &Residuals::rawError, &Residuals::rawSignal})
            this->*sum += more.*sum;
    }

    void add(double& wanted, double noise, double actual, const JudgeOptions& options) {
        if (std::isfinite(wanted)) {
            rawSignal += wanted * wanted;
            rawError += std::isnan(actual) ? 0 : (actual - wanted) * (actual - wanted);
        }
        const bool finite = std::isfinite(wanted) && std::isfinite(actual);
        if ((std::isfinite(wanted) && !std::isfinite(noise) && !std::isnan(actual)) ||
            (!finite && excused(wanted, noise, actual, options))) {
            judged += wanted == actual && !std::isfinite(wanted);
            wanted = actual;
            return;
        }
        ++judged;
        const double residual = finite ? actual - wanted : INFINITY;
        error += residual * residual;
        signal += finite ? wanted * wanted : 0;
        if (residual == 0 && noise == 0) return;
        const double z = finite ? residual / noise : INFINITY;
        worst = std::max(worst, std::abs(z));
        squares += z * z;
        shifts += z;
        stretches += wanted < 0 ? -z : z;
        ++noisy;
    }
};

constexpr std::int64_t judgedAtOnce = 512;

/// The residuals of the usual block, in which all is finite, and either exact or noisy throughout. Nothing for others.
std::optional<Residuals> plainResiduals(const double* expected, const double* noise, std::span<const double> actual) {
    using Values = Eigen::Map<const Eigen::ArrayXd>;
    const Values wanted(expected, std::ssize(actual));
    Eigen::Array<double, Eigen::Dynamic, 1, 0, judgedAtOnce> z = Values(actual.data(), wanted.size()) - wanted;
    Residuals block{wanted.size()};
    block.rawError = block.error = z.square().sum();
    block.rawSignal = block.signal = wanted.square().sum();
    if (!std::isfinite(block.error + block.signal)) return std::nullopt;
    if (!noise) return z.abs().sum() == 0 ? std::optional(block) : std::nullopt;
    const Values allowed(noise, wanted.size());
    if (!std::isfinite(allowed.sum()) || allowed.minCoeff() <= 0) return std::nullopt;
    z /= allowed;
    block.worst = z.abs().maxCoeff();
    block.squares = z.square().sum();
    block.shifts = z.sum();
    for (Eigen::Index i = 0; i < z.size(); ++i) z[i] *= std::copysign(1.0, wanted[i] + 0.0);
    block.stretches = z.sum();
    block.noisy = static_cast<double>(z.size());
    return block;
}

Residuals residualsOf(Array& expected, const Tensor& actual, const JudgeOptions& options) {
    constexpr std::int64_t share = 256 * judgedAtOnce;
    std::vector<Residuals> parts((actual.count() + share - 1) / share);
    parallelFor(parts.size(), [&](std::int64_t task) {
        std::array<double, judgedAtOnce> decoded;  // NOLINT(*-member-init): filled before it is read
        for (std::int64_t at = task * share; at < std::min(actual.count(), (task + 1) * share); at += judgedAtOnce) {
            const std::span block = std::span(decoded).first(std::min(judgedAtOnce, actual.count() - at));
            actual.read(at, block);
            const std::optional<Residuals> plain =
                plainResiduals(&expected.values[at], expected.noise.empty() ? nullptr : &expected.noise[at], block);
            if (plain) parts[task].add(*plain);
            for (std::size_t i = 0; i < block.size() && !plain; ++i)
                parts[task].add(expected.values[at + i], expected.noiseAt(at + i), block[i], options);
        }
    });
    Residuals all;
    for (const Residuals& part : parts) all.add(part);
    return all;
}

Eigen::Map<const Eigen::ArrayXd> elementsOf(const std::vector<double>& values) {
    return {values.data(), std::ssize(values)};
}

}  // namespace

double rmsOf(const Array& array) {
    const auto values = elementsOf(array.values);
    return array.values.empty() ? 0 : std::sqrt(values.isFinite().select(values.square(), 0).mean());
}

bool holdsNan(const Tensor& tensor) {
    std::atomic<bool> found = false;
    forEachShare(isFloat(tensor.dtype()) && !tensor.isSimulated() ? tensor.count() : 0,
                 [&](std::int64_t first, std::int64_t count) {
                     Eigen::Array<double, Eigen::Dynamic, 1, 0, 1024> block;
                     for (std::int64_t at = first; at < first + count; at += block.size()) {
                         block.resize(std::min<std::int64_t>(1024, first + count - at));
                         tensor.read(at, std::span(block.data(), block.size()));
                         // A sum is quicker to take, and is NaN if any term is.
                         if (std::isnan(block.sum()) && block.isNaN().any()) found = true;
                     }
                 });
    return found;
}

double relativeNoise(const Array& array) {
    const auto noise = elementsOf(array.noise);
    const double squares = noise.isNaN().select(0, noise.square()).sum();
    return squares == 0 ? 0 : std::sqrt(squares / static_cast<double>(array.count())) / rmsOf(array);
}

int significantBits(std::span<const double> values) {
    std::uint64_t used = std::uint64_t{1} << 52U;
    for (const double value : values) used |= std::isfinite(value) ? std::bit_cast<std::uint64_t>(value) : 0;
    return 53 - std::countr_zero(used);
}

Judgement judge(Array& expected, std::span<const double> actual, const JudgeOptions& options) {
    return judge(expected,
                 Tensor::owning(DType::Float64, {std::ssize(actual)}, std::vector(actual.begin(), actual.end())),
                 options);
}

Judgement judge(Array& expected, const Tensor& actual, const JudgeOptions& options) {
    const Residuals sums = residualsOf(expected, actual, options);
    Judgement result{.judged = sums.judged, .worst = sums.worst};
    if (sums.rawError != 0) result.rawError = std::sqrt(sums.rawError / sums.rawSignal);
    if (sums.error == 0) return result;
    result.rms = std::sqrt(sums.squares / sums.noisy);
    result.relativeError = std::sqrt(sums.error / sums.signal);
    const double margin = options.sampledNoise ? sampledNoiseMargin : 1;
    result.wrong = result.worst > worstLimit * margin;
    if (result.wrong || result.rms < meanLimit) return result;

    const double chance = 1 / std::sqrt(std::min(sums.noisy, independentSamples(expected.values, options.dtype)));
    const bool large = result.rms > rmsLimit * margin * (1 + 2 * chance);
    const bool lopsided =
        expected.independent &&
        std::max(std::abs(sums.shifts), std::abs(sums.stretches)) / sums.noisy > meanLimit + 4 * chance;
    // A rounded result fills its mantissa.
    constexpr int tellingUnusedBits = 3;
    constexpr double largestChance = 0.2;
    const bool coarse = result.rms > margin && chance < largestChance &&
                        significantBits(actual.values()) + tellingUnusedBits <= infoOf(options.dtype).precision;
    result.wrong = large || lopsided || coarse;
    return result;
}

}  // namespace etscope
