#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "core/base/error.h"
#include "core/ops/families/families.h"

// Fourier and Hadamard transforms. A complex tensor has a last axis of 2, which the arguments do not count.
namespace etscope {
namespace {

using Complex = std::complex<double>;

/// A discrete Fourier transform that splits its length by each prime factor in turn.
class Fourier {
public:
    Fourier(std::int64_t length, bool inverse) : roots_(length) {
        for (std::int64_t k = 0; k < length; ++k)
            roots_[k] = std::polar(
                1.0, (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length));
    }

    /// The transform of every `step`th element of the input.
    std::vector<Complex> of(const Complex* input, std::int64_t step = 1) const {
        const std::int64_t length = std::ssize(roots_) / step;
        if (length == 1) return {*input};
        std::int64_t factor = 2;
        while (length % factor != 0) ++factor;
        constexpr int largestPrimeFactor = 1 << 12;
        if (factor > largestPrimeFactor) fail("it is too large to replay");
        std::vector<Complex> result(length);
        for (std::int64_t part = 0; part < factor; ++part) {
            const std::vector<Complex> own =
                factor == length ? std::vector{input[part * step]} : of(input + part * step, step * factor);
            for (std::int64_t k = 0; k < length; ++k)
                result[k] += own[k % std::ssize(own)] * roots_[part * k % length * step];
        }
        return result;
    }

private:
    std::vector<Complex> roots_;
};

/// Transforms along one axis to `length` points, and keeps the first `kept`. Points that are missing are the conjugates
/// of their mirror images.
Array transformed(const Array& signal, int axis, std::int64_t length, std::int64_t kept, bool inverse) {
    const Rows rows(signal, {axis, signal.rank() - 1});
    const std::int64_t given = signal.shape[axis];
    require(length > 0 && kept <= length && given > length / 2);
    Shape shape = rows.shape();
    shape[shape.size() - 2] = kept;
    Array result(shape);
    const Fourier fourier(length, inverse);
    std::vector<Complex> line(length);
    for (std::int64_t row = 0; row < rows.count(); ++row) {
        const std::span x = rows[row];
        const bool mirrored = given < length;
        for (std::int64_t k = 0; k < length; ++k)
            line[k] = mirrored && k > length / 2 ? std::conj(line[length - k]) : Complex(x[2 * k], x[2 * k + 1]);
        const std::vector<Complex> spectrum = fourier.of(line.data());
        for (std::int64_t k = 0; k < kept; ++k) {
            result.values[2 * (row * kept + k)] = spectrum[k].real();
            result.values[2 * (row * kept + k) + 1] = spectrum[k].imag();
        }
    }
    return rows.restore(std::move(result));
}

/// A fast transform spreads its error evenly over the results of one signal, in proportion to their size.
/// Which results an infinity turns into NaN depends on the algorithm.
Array scaledSpectrum(const Call& call, const Array& spectrum, const Shape& axes, double points) {
    const std::int64_t mode = call.integer("normalization");
    const double scale = mode == 0 ? 1 : 1 / (mode == 1 ? std::sqrt(points) : points);
    const Rows rows(spectrum, axes);
    Array result = blank(call, rows.shape());
    for (std::int64_t row = 0, at = 0; row < rows.count(); ++row) {
        const std::span x = rows[row];
        const double level =
            scale * std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / static_cast<double>(x.size()));
        for (const double value : x)
            put(result, at++, std::isfinite(level) ? scale * value : NAN,
                call.rounding.sigma * std::sqrt(1 + std::log2(points)) * (level + std::abs(scale * value)));
    }
    return rows.restore(std::move(result));
}

Shape signalAxes(const Call& call, int rank) {
    Shape axes = call.integers("dim");
    require(!axes.empty() && rank > 0);
    for (std::int64_t& axis : axes) axis = normalAxis(axis, rank);
    return axes;
}

Results realToComplex(const Call& call) {
    const Array& input = call.tensor("self");
    Shape axes = signalAxes(call, input.rank());
    Shape shape = input.shape;
    shape.push_back(2);
    Array signal(shape);
    for (std::int64_t at = 0; at < input.count(); ++at) signal.values[2 * at] = input.values[at];
    double points = 1;
    for (const std::int64_t axis : axes) {
        const std::int64_t length = signal.shape[axis];
        points *= static_cast<double>(length);
        signal = transformed(signal, static_cast<int>(axis), length,
                             axis == axes.back() && call.flag("onesided") ? length / 2 + 1 : length, /*inverse=*/false);
    }
    axes.push_back(input.rank());
    return one(scaledSpectrum(call, signal, axes, points));
}

Results complexToReal(const Call& call) {
    Array signal = toArray(call.stored("self"));
    require(signal.rank() > 0 && signal.shape.back() == 2);
    const Shape axes = signalAxes(call, signal.rank() - 1);
    require(std::ssize(call.shape()) == signal.rank() - 1 && elementCount(call.shape()) <= 2 * signal.count());
    double points = 1;
    for (const std::int64_t axis : axes) {
        const std::int64_t length = call.shape()[axis];
        points *= static_cast<double>(length);
        if (axis == axes.back()) {
            Shape half = signal.shape;
            half[axis] = std::min(half[axis], length / 2 + 1);
            signal = strided(signal, half, rowMajorStrides(signal.shape));
        }
        signal = transformed(signal, static_cast<int>(axis), length, length, /*inverse=*/true);
    }
    Shape strides = rowMajorStrides(signal.shape);
    strides.pop_back();
    return one(scaledSpectrum(call, strided(signal, call.shape(), strides), axes, points));
}

Results conjugate(const Call& call) {
    Array result = toArray(call.stored("self"));
    for (std::int64_t at = 1; at < result.count() && call.described("self").isComplex(); at += 2)
        result.values[at] = -result.values[at];
    return one(std::move(result));
}

Results hadamard(const Call& call) {
    Array result = call.tensor("mat");
    const std::int64_t length = result.rank() > 0 ? result.shape.back() : 1;
    if (!std::has_single_bit(static_cast<std::uint64_t>(length))) fail("its size is not a power of two");
    result.noise.resize(wantsNoise(call) ? result.values.size() : 0);
    const auto size = static_cast<double>(length);
    for (std::int64_t first = 0; first < result.count(); first += length) {
        double* x = &result.values[first];
        const double level = std::sqrt(std::inner_product(x, x + length, x, 0.0) / size);
        for (std::int64_t span = 1; span < length; span *= 2) {
            for (std::int64_t i = 0; i < length; ++i) {
                if ((i & span) == 0) std::tie(x[i], x[i + span]) = std::pair(x[i] + x[i + span], x[i] - x[i + span]);
            }
        }
        for (std::int64_t i = 0; i < length; ++i) {
            const double value = x[i] / std::sqrt(size);
            put(result, first + i, value,
                call.rounding.sigma * std::sqrt(2 + std::log2(size)) * (level + std::abs(value)));
        }
    }
    return one(std::move(result));
}

}  // namespace

OpRules signalOps() {
    constexpr std::string_view unscaled = "it ignores the normalisation";
    return {
        OpRule{"_fft_r2c", "self dim normalization onesided", realToComplex}.mistakenFor(
            unscaled, withNumber("normalization", 0, 0)),
        OpRule{"_fft_c2r", "self dim normalization last_dim_size", complexToReal}.mistakenFor(
            unscaled, withNumber("normalization", 0, 0)),
        {"_conj_physical", "self", conjugate},
        {"llama::fast_hadamard_transform", "mat", hadamard},
    };
}

}  // namespace etscope
