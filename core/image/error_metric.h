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

/// A tensor to draw, with the reference that it is held against if there is one. Both must have data and one shape.
struct ImageSource {
    std::optional<Tensor> reference;
    Tensor target;
    ErrorMetric metric = ErrorMetric::Absolute;
    Tolerance tolerance;
    double step = 0;

    /// Decodes consecutive positions. With no reference, `references` and `errors` are left alone.
    void read(std::int64_t first, std::span<double> references, std::span<double> targets,
              std::span<double> errors) const;
};

/// Orders values by how much they need to be seen: by size, then infinities, then NaN.
inline bool outranks(double a, double b) {
    return a != a ? b == b : __builtin_fabs(a) > __builtin_fabs(b);
}

}  // namespace etscope
