#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/parallel.h"
#include "core/ops/families/families.h"
#include "core/tensor/score_kernel.h"

namespace etscope {

void softmaxRow(std::span<const double> row, bool logarithm, const Rounding& rounding, double* values, double* noise) {
    if (row.empty()) return;
    double top = shiftedExponentials(row, values);
    if (std::isnan(top)) {
        top = *std::ranges::max_element(row);
        std::ranges::transform(row, values, [&](double x) { return std::exp(x - top); });
    }
    const Rounding::Sum total = rounding.sum({values, row.size()});
    const double logTotal = std::log(total.value);
    // Dividing by a sum that has stopped growing is no small error. Each term loses up to a last place of it.
    const double totalNoise =
        total.noise > total.value / 4 ? static_cast<double>(row.size()) * rounding.unit : total.noise / total.value;
    const double sigma = rounding.sigma;
    const double share = 1 / total.value;
    for (std::size_t i = 0; i < row.size() && logarithm; ++i) values[i] = row[i] - top - logTotal;
    for (std::size_t i = 0; i < row.size() && !logarithm; ++i) values[i] *= share;
    if (!noise) return;
    const double common =
        combined(totalNoise, 1.5 * sigma, logarithm ? sigma * top : 0, logarithm ? sigma * logTotal : 0);
    for (std::size_t i = 0; i < row.size(); ++i)
        noise[i] = combined(common, std::abs(row[i]) == HUGE_VAL ? 0 : sigma * (row[i] - top));
    for (std::size_t i = 0; i < row.size() && !logarithm; ++i) noise[i] *= values[i];
}

namespace {

/// Calls `body(row)` for each, on several threads if they are long or many.
template <typename Body>
void forEachRow(std::int64_t rows, std::int64_t length, Body body) {
    constexpr int elementsOfTask = 32768;
    const std::int64_t share = std::max<std::int64_t>(1, elementsOfTask / std::max<std::int64_t>(length, 1));
    parallelFor((rows + share - 1) / share, [&](std::int64_t task) {
        for (std::int64_t row = task * share; row < std::min(rows, (task + 1) * share); ++row) body(row);
    });
}

Results softmax(const Call& call) {
    const Rows rows(call.tensor("self"), {call.integer("dim")});
    const bool logarithm = call.op().ends_with("log_softmax");
    const bool safe = call.op() == "_safe_softmax";
    const bool overflows = call.flag("!overflows");
    Array result = blank(call, rows.shape());
    forEachRow(result.values.empty() ? 0 : rows.count(), rows.length(), [&](std::int64_t row) {
        const std::span x = rows[row];
        if (safe && std::ranges::all_of(x, [](double each) { return each == -INFINITY; })) return;
        double* values = &result.values[row * rows.length()];
        softmaxRow(x, logarithm, call.rounding, values,
                   result.noise.empty() ? nullptr : &result.noise[row * rows.length()]);
        if (!overflows) return;
        const auto power = [&](double each) { return roundTo(call.dtype(), std::exp(each)); };
        const double total = roundTo(call.dtype(), std::transform_reduce(x.begin(), x.end(), 0.0, std::plus(), power));
        if (total > 0 && std::isfinite(total)) return;
        for (std::size_t i = 0; i < x.size(); ++i) values[i] = logarithm ? x[i] - std::log(total) : power(x[i]) / total;
    });
    return one(rows.restore(std::move(result)));
}

OpRule softmaxRule(std::string_view names, std::string_view parameters) {
    return OpRule{names, parameters, softmax}
        .with(Trait::MakesNan | Trait::Softmax)
        .mistakenFor("it does not subtract the maximum first, so its exponentials leave the dtype's range",
                     slipping("!overflows"))
        .mistakenFor("it works along the last axis, not the given one", [](const Call& call) {
            const int rank = call.described("self").rank();
            require(call.axis("dim", rank) < rank - 1);
            return call.with("dim", std::int64_t{-1}).run();
        });
}

/// A mean and a reciprocal standard deviation, each with its noise.
struct Moments {
    double mean = 0;
    double meanNoise = 0;
    double scale = 1;
    double scaleNoise = 0;
};

/// How a norm turns a variance into its scale.
class Normaliser {
public:
    explicit Normaliser(const Call& call, double epsilon = 1e-5)
        : rounding_(call.rounding),
          epsilon_(call.number("eps", epsilon)),
          outside_(call.flag("!outside")),
          correction_(call.flag("!unbiased") ? 1 : 0) {}

    double scaleOf(double variance) const {
        return 1 / (outside_ ? std::sqrt(variance) + epsilon_ : std::sqrt(variance + epsilon_));
    }

    Moments momentsOf(std::span<const double> x, bool centred = true) const {
        const auto count = static_cast<double>(x.size());
        const Rounding::Sum sum = centred ? rounding_.sum(x) : Rounding::Sum();
        Moments moments{sum.value / count, combined(sum.noise, rounding_.sigma * sum.value) / count};
        double deviations = 0;
        for (const double value : x) deviations += (value - moments.mean) * (value - moments.mean);
        moments.scale = scaleOf(deviations / (count - correction_));
        if (rounding_.kernel == Rounding::Kernel::Ignored) return moments;

        // A naive kernel takes the variance as mean(x^2) - mean^2, which cancels when the mean is large.
        const bool twoPasses = rounding_.kernel == Rounding::Kernel::Careful;
        const double centre = twoPasses ? moments.mean : 0;
        RunningSum running(rounding_);
        for (const double value : x) running.add((value - centre) * (value - centre));
        const Rounding::Sum squares = running.result();
        // An online variance inherits the error of each running mean, in proportion to the deviation.
        const double ofMean = twoPasses
                                  ? 2 * sum.noise / count * (moments.meanNoise + std::sqrt(deviations / count / count))
                                  : 2 * moments.mean * moments.meanNoise;
        const double relative = combined(squares.noise / count, ofMean, 2 * rounding_.sigma * squares.value / count) *
                                moments.scale * moments.scale;
        constexpr double mostVarianceNoise = 0.25;
        moments.scaleNoise =
            relative > mostVarianceNoise ? INFINITY : moments.scale * combined(relative / 2, 1.5 * rounding_.sigma);
        return moments;
    }

private:
    const Rounding& rounding_;
    double epsilon_;
    bool outside_;
    double correction_;
};

/// A long sum in a narrow dtype leaves the moments so uncertain that they would hide any fault. But the kernel logs the
/// ones it used, and those are judged as results of their own, so a naive kernel's output can be held to them.
Moments momentsUsed(const Call& call, const Moments& exact, std::int64_t row, std::int64_t rows) {
    const Tensor* mean = call.logged(1);
    const Tensor* scale = call.logged(2);
    if (call.rounding.kernel != Rounding::Kernel::Naive || !mean || !scale || mean->count() != rows ||
        scale->count() != rows)
        return exact;
    const double sigma = std::max(call.rounding.sigma, Rounding(mean->dtype()).sigma);
    const Moments used{mean->at(row), combined(sigma * mean->at(row), call.rounding.tiny), scale->at(row),
                       2 * sigma * scale->at(row)};
    constexpr int plausibleSigmas = 8;
    const bool plausible = used.scale > 0 && std::isfinite(used.scale) &&
                           std::abs(used.mean - exact.mean) <= plausibleSigmas * exact.meanNoise + used.meanNoise &&
                           std::abs(used.scale - exact.scale) <= plausibleSigmas * exact.scaleNoise;
    return plausible ? used : exact;
}

Array perChannel(const Call& call, const char* name, double fallback, std::int64_t channels) {
    Array values = call.operand(name, fallback);
    values.shape = {values.count()};
    return broadcastTo(values, {channels});
}

/// The last step of every norm, with a weight and a bias for each channel.
class Affine {
public:
    Affine(const Call& call, std::int64_t channels)
        : result(blank(call, call.tensor("input").shape)),
          input_(call.tensor("input").values.data()),
          sigma_(call.rounding.sigma),
          weight_(perChannel(call, "weight", 1, channels)),
          bias_(perChannel(call, "bias", 0, channels)) {}

    void normalise(std::int64_t first, std::int64_t count, std::int64_t channel, const Moments& moments) {
        const double weight = weight_.values[channel];
        const double bias = bias_.values[channel];
        const double gain = moments.scale * weight;
        double* values = result.values.data();
        for (std::int64_t at = first; at < first + count; ++at) values[at] = (input_[at] - moments.mean) * gain + bias;
        // Kernels often fold the mean into the bias, so both products may round before they cancel.
        for (std::int64_t at = first; at < first + count && !result.noise.empty(); ++at) {
            result.noise[at] =
                combined((input_[at] - moments.mean) * weight * moments.scaleNoise, moments.meanNoise * gain,
                         1.5 * sigma_ * input_[at] * gain, 1.5 * sigma_ * moments.mean * gain, sigma_ * bias);
        }
    }

    Array result;

private:
    const double* input_;
    double sigma_;
    Array weight_;
    Array bias_;
};

/// Normalises each run of `length` elements. Weights and biases repeat, each covering `span` elements.
Results normaliseRows(const Call& call, std::int64_t length, std::int64_t channels, std::int64_t span) {
    const Array& input = call.tensor("input");
    if (input.values.empty()) return one(input);
    require(length > 0 && channels > 0 && span > 0 && input.count() % length == 0 && length % span == 0);
    const bool centred = call.op() != "rms_norm";
    // Without an epsilon, PyTorch's RMS norm takes that of the dtype it computes in.
    const Normaliser normaliser(
        call, centred ? 1e-5 : 2 * std::min(unitRoundoff(call.dtype()), unitRoundoff(DType::Float32)));
    const std::int64_t rows = input.count() / length;
    Affine affine(call, channels);
    Results results(3, blank(call, {rows}));
    forEachRow(rows, length, [&](std::int64_t row) {
        const Moments moments = normaliser.momentsOf(std::span(input.values).subspan(row * length, length), centred);
        const Moments used = momentsUsed(call, moments, row, rows);
        for (std::int64_t at = row * length, channel = at / span % channels; at < (row + 1) * length; at += span) {
            affine.normalise(at, span, channel, used);
            if (++channel == channels) channel = 0;
        }
        put(results[1], row, moments.mean, moments.meanNoise);
        put(results[2], row, moments.scale, moments.scaleNoise);
    });
    results[0] = std::move(affine.result);
    return results;
}

Results layerNorm(const Call& call) {
    const std::int64_t length = elementCount(call.integers("normalized_shape"));
    return normaliseRows(call, length, length, 1);
}

Results normaliseGroups(const Call& call, std::int64_t groups) {
    const Array& input = call.tensor("input");
    if (input.values.empty()) return one(input);
    require(input.rank() >= 2 && groups > 0);
    const std::int64_t sample = input.count() / input.shape[0];
    return normaliseRows(call, sample / groups, input.shape[1], sample / input.shape[1]);
}

/// Normalises with the stored statistics, or else with those of the batch, which is how instance norm is exported.
Results batchNorm(const Call& call) {
    const Array& input = call.tensor("input");
    if (input.values.empty()) return one(input);
    require(input.rank() >= 2);
    const std::int64_t channels = input.shape[1];
    const Normaliser normaliser(call);
    std::vector<Moments> moments(channels);
    if (call.has("running_mean") && !call.flag("training")) {
        const Array mean = perChannel(call, "running_mean", 0, channels);
        const Array variance = perChannel(call, "running_var", 1, channels);
        for (std::int64_t channel = 0; channel < channels; ++channel) {
            const double scale = normaliser.scaleOf(variance.values[channel]);
            moments[channel] = {mean.values[channel], 0, scale, 1.5 * call.rounding.sigma * scale};
        }
    } else {
        Shape others(input.rank() - 1);
        std::iota(others.begin() + 1, others.end(), 2);
        const Rows rows(input, others);
        for (std::int64_t channel = 0; channel < channels; ++channel)
            moments[channel] = normaliser.momentsOf(rows[channel]);
    }
    Affine affine(call, channels);
    const std::int64_t size = input.count() / input.shape[0] / channels;
    forEachRow(input.count() / size, size, [&](std::int64_t plane) {
        affine.normalise(plane * size, size, plane % channels, moments[plane % channels]);
    });
    return one(std::move(affine.result));
}

Results instanceNorm(const Call& call) {
    require(call.described("input").rank() >= 2);
    return call.flag("use_input_stats") ? normaliseGroups(call, call.described("input").shape()[1]) : batchNorm(call);
}

OpRule normRule(std::string_view names, std::string_view parameters, Evaluate run) {
    return OpRule{names, parameters, std::move(run)}
        .with(Trait::MakesNan)
        .mistakenFor("it adds no epsilon", withNumber("eps", 0, 1e-5))
        .mistakenFor("it uses an epsilon of 1e-5, not the given one", withNumber("eps", 1e-5, 1e-5))
        .mistakenFor("it uses an epsilon of 1e-6, not the given one", withNumber("eps", 1e-6, 1e-5))
        .mistakenFor("it uses an epsilon of 1e-3, not the given one", withNumber("eps", 1e-3, 1e-5))
        .mistakenFor("it adds epsilon after the square root, not before", slipping("!outside"))
        .mistakenFor("it divides the variance by n - 1, not by n", [](const Call& call) {
            require(!call.has("running_mean") || call.flag("training") || call.flag("use_input_stats"));
            return call.with("!unbiased", true).run();
        });
}

}  // namespace

OpRules normOps() {
    return {
        softmaxRule("_softmax _log_softmax", "self dim half_to_float"),
        softmaxRule("softmax _safe_softmax", "self dim dtype").inFamily("_softmax"),
        softmaxRule("log_softmax", "self dim dtype").inFamily("_log_softmax"),
        normRule("native_layer_norm layer_norm", "input normalized_shape weight bias eps", layerNorm)
            .inFamily("native_layer_norm"),
        normRule("rms_norm", "input normalized_shape weight eps", layerNorm),
        normRule("native_group_norm", "input weight bias N C HxW group eps",
                 [](const Call& c) { return normaliseGroups(c, c.integer("group")); }),
        normRule("group_norm", "input num_groups weight bias eps",
                 [](const Call& c) { return normaliseGroups(c, c.integer("num_groups")); })
            .inFamily("native_group_norm"),
        normRule("instance_norm", "input weight bias running_mean running_var use_input_stats momentum eps",
                 instanceNorm),
        normRule("_native_batch_norm_legit_no_training", "input weight bias running_mean running_var momentum eps",
                 batchNorm)
            .with(Trait::BatchNorm),
        normRule("native_batch_norm batch_norm _native_batch_norm_legit",
                 "input weight bias running_mean running_var training momentum eps", batchNorm)
            .with(Trait::BatchNorm)
            .inFamily("_native_batch_norm_legit_no_training"),
        normRule("_native_batch_norm_legit.no_stats_out _native_batch_norm_legit.no_stats",
                 "input weight bias training momentum eps", batchNorm),
    };
}

}  // namespace etscope
