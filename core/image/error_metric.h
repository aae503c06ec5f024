#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "core/tensor/tensor.h"
#include "core/tensor/tolerance.h"

namespace etscope {

enum class ErrorMetric { Absolute, Signed, Relative, Ulp, Steps, Mask };

constexpr int errorMetricCount = 6;

/// "absolute", and so on.
std::string_view nameOf(ErrorMetric metric);
std::optional<ErrorMetric> errorMetricFromName(std::string_view name);
/// "Absolute error", and so on.
std::string_view titleOf(ErrorMetric metric);

/// What a quantiser was given, and the range beyond which it cuts that off.
struct Clipping {
    Tensor given;
    double low = 0;
    double high = 0;
    double step = 0;

    /// Rounding alone would have moved it half a step.
    bool cuts(double value) const { return value < low - step / 2 || value > high + step / 2; }
};

/// A tensor to draw, with the reference that it is held against if there is one. Both must have data and one shape.
struct ImageSource {
    std::optional<Tensor> reference;
    Tensor target;
    ErrorMetric metric = ErrorMetric::Absolute;
    Tolerance tolerance;
    double step = 0;
    std::optional<Clipping> clipping;  ///< to mark the elements that it cuts; it must have as many as the target

    /// Decodes consecutive positions. With no reference, `references` and `errors` are left alone.
    void read(std::int64_t first, std::span<double> references, std::span<double> targets,
              std::span<double> errors) const;
};

/// The target's bytes as another dtype. Beside a reference it keeps its shape if the bytes allow, which shows a
/// kernel that wrote the wrong type.
void reinterpret(ImageSource& source, DType dtype);

/// Orders values by how much they need to be seen: by size, then infinities, then NaN.
inline bool outranks(double a, double b) {
    return a != a ? b == b : __builtin_fabs(a) > __builtin_fabs(b);
}

}  // namespace etscope
