#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "core/ops/array.h"
#include "core/ops/rounding.h"

namespace etscope {

/// Writes part of one row of one matrix of a batch, from the column `first` on. Several threads may call it at once.
using RowReader = std::function<void(std::int64_t batch, std::int64_t row, std::int64_t first, std::span<double> out)>;

/// Products of pairs of matrices, rows x inner and inner x columns. They are read in small blocks, so neither need be
/// in memory as float64. It is quickest with the larger one on the left.
struct MatrixProduct {
    std::int64_t batches = 1;
    std::int64_t rows = 0;
    std::int64_t inner = 0;
    std::int64_t columns = 0;
    RowReader left;
    RowReader right;
    bool transposed = false;  ///< each result is stored as columns x rows
    double scale = 1;
};

/// Adds the products to the biases that `result` holds, and gives it the noise of those sums if that is wanted.
/// Each sum is taken in one fixed order, so the number of threads changes nothing.
void addProduct(const MatrixProduct& product, const Rounding& rounding, Array& result);

/// Readers of one row-major matrix, and of its transpose. It must outlive them.
RowReader rowsOf(const Array& matrix);
RowReader columnsOf(const Array& matrix);

/// Adds `scale` times the product of `input` [..., K] and the transpose of `weight` [N, K] to `result` [..., N].
void addLinear(const Array& input, const Tensor& weight, double scale, const Rounding& rounding, Array& result);

}  // namespace etscope
