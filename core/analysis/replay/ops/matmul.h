#pragma once

#include <cstdint>

#include "core/analysis/replay/rounding.h"

namespace etscope {

/// The product of two row-major matrices, rows x inner and inner x columns.
struct MatrixProduct {
    const double* left = nullptr;
    const double* right = nullptr;
    std::int64_t rows = 0;
    std::int64_t inner = 0;
    std::int64_t columns = 0;
    double scale = 1;
};

/// Adds the product to the biases that `values` holds, and writes each sum's rounding noise to `noise`.
/// The rows of both lie `stride` elements apart.
/// Returns the sum over the results of the share of their noise that is drift.
double addProduct(const MatrixProduct& product, const Rounding& rounding, double* values, double* noise,
                  std::int64_t stride);

}  // namespace etscope
