#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "core/base/progress.h"
#include "core/tensor/tensor.h"

namespace etscope {

/// Figures of one tensor. The range and the means are over its finite elements, and NaN if it has none.
struct TensorSummary {
    double min = NAN;
    double max = NAN;
    double mean = NAN;
    double rms = NAN;
    std::int64_t nans = 0;
    std::int64_t infs = 0;
    std::int64_t firstNan = -1;
    std::int64_t firstInf = -1;
};

/// The tensor must have data.
TensorSummary summarise(const Tensor& tensor, const Progress& progress = Progress::ignored());

/// Whether a tensor holds a NaN or an infinity. It is quicker than summarise(), and false for integers.
bool holdsNonFinite(const Tensor& tensor);

/// Calls `visit(first position, values)` for consecutive blocks of a tensor, so that it is never decoded whole.
template <typename Visit>
void forEachBlock(const Tensor& tensor, Visit visit) {
    std::array<double, 1024> block{};
    for (std::int64_t first = 0; first < tensor.count(); first += std::ssize(block)) {
        const auto values = std::span(block).first(std::min<std::int64_t>(std::ssize(block), tensor.count() - first));
        tensor.read(first, values);
        visit(first, std::span<const double>(values));
    }
}

}  // namespace etscope
