#include <algorithm>
#include <cmath>

#include "core/analysis/replay/ops/ops.h"

namespace etscope {
namespace {

Results softmax(const Call& call) {
    const Array& input = call.tensor("self");
    const Rows rows(input, {call.integer("dim")});
    const bool logarithm = call.op() == "_log_softmax";
    const double sigma = call.rounding.sigma;
    Array result = rows.blank();
    std::vector<double> powers(rows.length());
    for (std::int64_t row = 0; row < rows.count() && rows.length() > 0; ++row) {
        const auto x = rows[row];
        const double top = *std::max_element(x.begin(), x.end());
        std::transform(x.begin(), x.end(), powers.begin(), [&](double value) { return std::exp(value - top); });
        const auto total = call.rounding.sum(powers);
        // Dividing by a sum that has stopped growing is no small error. Each term loses up to a last place of it.
        const double totalNoise = total.noise > total.value / 4
                                      ? static_cast<double>(rows.length()) * call.rounding.unit
                                      : total.noise / total.value;
        for (std::int64_t i = 0; i < rows.length(); ++i) {
            const std::int64_t at = row * rows.length() + i;
            const double relative = combined(totalNoise, 1.5 * sigma, std::isinf(x[i]) ? 0 : sigma * (x[i] - top));
            result.values[at] = logarithm ? x[i] - top - std::log(total.value) : powers[i] / total.value;
            result.noise[at] = logarithm ? combined(relative, sigma * top, sigma * std::log(total.value))
                                         : relative * result.values[at];
        }
    }
    return one(rows.restore(result));
}

/// A mean and a reciprocal standard deviation, each with its noise.
struct Moments {
    double mean = 0;
    double meanNoise = 0;
    double scale = 1;
    double scaleNoise = 0;
};

Moments momentsOf(std::span<const double> x, double epsilon, const Rounding& rounding) {
    const auto count = static_cast<double>(x.size());
    std::vector<double> squares(x.size());
    std::transform(x.begin(), x.end(), squares.begin(), [](double value) { return value * value; });
    const auto sum = rounding.sum(x);
    const auto squareSum = rounding.sum(squares);
    Moments moments{sum.value / count, combined(sum.noise, rounding.sigma * sum.value) / count};
    double variance = epsilon;
    for (const double value : x) variance += (value - moments.mean) * (value - moments.mean) / count;
    // Kernels take the variance as mean(x^2) - mean^2, which cancels when the mean is large.
    const double varianceNoise = combined(squareSum.noise / count, 2 * moments.mean * moments.meanNoise,
                                          2 * rounding.sigma * squareSum.value / count);
    moments.scale = 1 / std::sqrt(variance);
    moments.scaleNoise = varianceNoise > variance / 4
                             ? INFINITY
                             : moments.scale * combined(varianceNoise / variance / 2, 1.5 * rounding.sigma);
    return moments;
}

/// A long sum in a narrow dtype leaves the moments so uncertain that they would hide any fault. But the kernel logs the
/// ones it used, and those are judged as results of their own, so its output can be held to them.
Moments momentsUsed(const Call& call, const Moments& exact, std::int64_t row, std::int64_t rows) {
    const Tensor* mean = call.logged(1);
    const Tensor* scale = call.logged(2);
    if (!mean || !scale || mean->count() != rows || scale->count() != rows) return exact;
    const double sigma = std::max(call.rounding.sigma, Rounding(mean->dtype()).sigma);
    const Moments used{mean->at(row), combined(sigma * mean->at(row), call.rounding.tiny), scale->at(row),
                       2 * sigma * scale->at(row)};
    const bool plausible = used.scale > 0 && std::isfinite(used.scale) &&
                           std::abs(used.mean - exact.mean) <= 8 * exact.meanNoise + used.meanNoise &&
                           std::abs(used.scale - exact.scale) <= 8 * exact.scaleNoise;
    return plausible ? used : exact;
}

/// Kernels often fold the mean into the bias, so both products may round before they cancel.
void normalise(Array& result, std::int64_t at, double x, const Moments& moments, double weight, double bias,
               double sigma) {
    const double gain = moments.scale * weight;
    result.values[at] = (x - moments.mean) * gain + bias;
    result.noise[at] = combined((x - moments.mean) * weight * moments.scaleNoise, moments.meanNoise * gain,
                                1.5 * sigma * x * gain, 1.5 * sigma * moments.mean * gain, sigma * bias);
}

Array perChannel(const Call& call, const char* name, double fallback, std::int64_t channels) {
    Array values = call.operand(name, fallback);
    values.shape = {values.count()};
    return broadcastTo(values, {channels});
}

/// Normalises each run of `length` elements. Weights and biases repeat, each covering `span` elements.
Results normaliseRows(const Call& call, std::int64_t length, std::int64_t channels, std::int64_t span) {
    const Array& input = call.tensor("input");
    require(length > 0 && channels > 0 && span > 0 && input.count() % length == 0);
    const Array weight = perChannel(call, "weight", 1, channels);
    const Array bias = perChannel(call, "bias", 0, channels);
    const Shape rows = {input.count() / length};
    const double epsilon = call.number("eps");
    Results results = {Array(input.shape, true), Array(rows, true), Array(rows, true)};
    for (std::int64_t row = 0; row < rows[0]; ++row) {
        const Moments moments =
            momentsOf(std::span(input.values).subspan(row * length, length), epsilon, call.rounding);
        const Moments used = momentsUsed(call, moments, row, rows[0]);
        for (std::int64_t at = row * length; at < (row + 1) * length; ++at) {
            const std::int64_t channel = at / span % channels;
            normalise(results[0], at, input.values[at], used, weight.values[channel], bias.values[channel],
                      call.rounding.sigma);
        }
        results[1].values[row] = moments.mean;
        results[1].noise[row] = moments.meanNoise;
        results[2].values[row] = moments.scale;
        results[2].noise[row] = moments.scaleNoise;
    }
    return results;
}

Results layerNorm(const Call& call) {
    const std::int64_t length = elementCount(call.integers("normalized_shape"));
    return normaliseRows(call, length, length, 1);
}

Results groupNorm(const Call& call) {
    const Array& input = call.tensor("input");
    const std::int64_t groups = call.integer("group");
    require(input.rank() >= 2 && input.count() > 0 && groups > 0);
    const std::int64_t sample = input.count() / input.shape[0];
    return normaliseRows(call, sample / groups, input.shape[1], sample / input.shape[1]);
}

/// With stored statistics, or else those of the batch, which is how instance norm is exported.
Results batchNorm(const Call& call) {
    const Array& input = call.tensor("input");
    require(input.rank() >= 2 && input.count() > 0);
    const std::int64_t channels = input.shape[1];
    const double epsilon = call.number("eps");
    std::vector<Moments> moments(channels);
    if (call.has("running_mean") && !call.flag("training")) {
        const Array mean = perChannel(call, "running_mean", 0, channels);
        const Array variance = perChannel(call, "running_var", 1, channels);
        for (std::int64_t channel = 0; channel < channels; ++channel) {
            const double scale = 1 / std::sqrt(variance.values[channel] + epsilon);
            moments[channel] = {mean.values[channel], 0, scale, 1.5 * call.rounding.sigma * scale};
        }
    } else {
        Shape others = {0};
        for (int axis = 2; axis < input.rank(); ++axis) others.push_back(axis);
        const Rows rows(input, others);
        for (std::int64_t channel = 0; channel < channels; ++channel)
            moments[channel] = momentsOf(rows[channel], epsilon, call.rounding);
    }
    const Array weight = perChannel(call, "weight", 1, channels);
    const Array bias = perChannel(call, "bias", 0, channels);
    const std::int64_t plane = input.count() / input.shape[0] / channels;
    Array result(input.shape, true);
    for (std::int64_t first = 0; first < input.count(); first += plane) {
        const std::int64_t channel = first / plane % channels;
        for (std::int64_t at = first; at < first + plane; ++at) {
            normalise(result, at, input.values[at], moments[channel], weight.values[channel], bias.values[channel],
                      call.rounding.sigma);
        }
    }
    return one(std::move(result));
}

}  // namespace

OpRules normOps() {
    return {
        {"_softmax _log_softmax", "self dim half_to_float", softmax},
        {"native_layer_norm", "input normalized_shape weight bias eps", layerNorm},
        {"native_group_norm", "input weight bias N C HxW group eps", groupNorm},
        {"_native_batch_norm_legit_no_training", "input weight bias running_mean running_var momentum eps", batchNorm},
        {"_native_batch_norm_legit.no_stats_out _native_batch_norm_legit.no_stats",
         "input weight bias training momentum eps", batchNorm},
    };
}

}  // namespace etscope
