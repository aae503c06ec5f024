#include "core/image/error_metric.h"

#include <array>
#include <cmath>

namespace etscope {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, errorMetricCount> words = {
    {{"absolute", "Absolute error"},
     {"signed", "Signed error"},
     {"relative", "Relative error"},
     {"ulp", "Error in ULP"},
     {"steps", "Error in steps"},
     {"mask", "Outside tolerance"}}};

/// Subtracts 64-bit integers as they are stored, since float64 cannot tell large neighbours apart.
double wideDifference(const Tensor& reference, const Tensor& target, std::int64_t position) {
    std::array<std::uint8_t, 16> raw{};
    reference.readRaw(position, 1, raw.data());
    target.readRaw(position, 1, raw.data() + 8);
    return static_cast<double>(
        static_cast<std::int64_t>(load<std::uint64_t>(raw.data() + 8) - load<std::uint64_t>(raw.data())));
}

/// What a metric divides an element's absolute error by.
double unitOfError(ErrorMetric metric, DType dtype, double reference, double step) {
    switch (metric) {
    case ErrorMetric::Relative: return std::abs(reference);
    case ErrorMetric::Ulp: return ulpAt(dtype, reference);
    case ErrorMetric::Steps: return step;
    default: return 1;
    }
}

}  // namespace

std::string_view nameOf(ErrorMetric metric) {
    return words[static_cast<std::size_t>(metric)].first;
}

std::string_view titleOf(ErrorMetric metric) {
    return words[static_cast<std::size_t>(metric)].second;
}

std::optional<ErrorMetric> errorMetricFromName(std::string_view name) {
    for (int i = 0; i < errorMetricCount; ++i) {
        if (words[i].first == name) return static_cast<ErrorMetric>(i);
    }
    return std::nullopt;
}

void reinterpret(ImageSource& source, DType dtype) {
    // A packed tensor's bytes are seen as they lie, two elements in each.
    const Tensor& shown = source.target;
    const Tensor stored = shown.isPacked()
                              ? Tensor(DType::UInt8, {static_cast<std::int64_t>(shown.extent())}).overMemoryOf(shown)
                              : shown;
    if (shown.isPacked()) source.reference.reset();
    const auto before = static_cast<std::int64_t>(sizeOf(stored.dtype()));
    const auto after = static_cast<std::int64_t>(sizeOf(dtype));
    source.step = 0;
    source.clipping.reset();
    if (after == before || (after < before && source.reference)) {
        source.target = Tensor(dtype, stored.shape(), stored.strides()).overMemoryOf(stored);
        return;
    }
    Shape shape = stored.shape();
    if (shape.empty() || !stored.isRowMajor() || shape.back() * before % after != 0)
        shape = {static_cast<std::int64_t>(stored.extent()) / before};
    shape.back() = shape.back() * before / after;
    source.target = Tensor(dtype, shape).overMemoryOf(stored);
    source.reference.reset();
}

void ImageSource::read(std::int64_t first, std::span<double> references, std::span<double> targets,
                       std::span<double> errors) const {
    target.read(first, targets);
    if (!reference) return;
    reference->read(first, references);
    const DType dtype = target.quantisation() ? DType::Float32 : coarserOf(target.dtype(), reference->dtype());
    const bool wide = !isFloat(dtype) && sizeOf(target.dtype()) == 8 && sizeOf(reference->dtype()) == 8;
    for (std::size_t i = 0; i < targets.size(); ++i) {
        const double r = references[i];
        const double t = targets[i];
        double error = r == t || (std::isnan(r) && std::isnan(t)) ? 0 : t - r;
        const bool blurred = wide && std::abs(r) >= 0x1p53 && std::abs(error) < 0x1p53;
        if (blurred) error = wideDifference(*reference, target, first + static_cast<std::int64_t>(i));
        if (metric == ErrorMetric::Mask) {
            const bool accepted =
                blurred ? std::abs(error) <= tolerance.atol + tolerance.rtol * std::abs(r) : tolerance.accepts(r, t);
            errors[i] = accepted ? 0 : 1;
        } else if (metric == ErrorMetric::Signed || error == 0) {
            errors[i] = error;
        } else {
            const double unit = std::isinf(error) ? 1 : unitOfError(metric, dtype, r, step);
            errors[i] = std::abs(error) / unit;
        }
    }
}

}  // namespace etscope
