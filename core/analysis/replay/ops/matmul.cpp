#include "core/analysis/replay/ops/matmul.h"

#include <Eigen/Core>
#include <algorithm>

namespace etscope {

void addProduct(const MatrixProduct& product, const Rounding& rounding, double* values, double* noise,
                std::int64_t stride) {
    using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    const Eigen::Map<const Matrix> left(product.left, product.rows, product.inner);
    const Eigen::Map<const Matrix> right(product.right, product.inner, product.columns);
    Matrix sums = Matrix::Zero(product.rows, product.columns);
    Matrix squares = sums;
    Matrix partials = sums;
    // Terms can cancel late, after large partial sums, so those are sampled on the way.
    const std::int64_t chunk = std::max<std::int64_t>(8, (product.inner + 3) / 4);
    for (std::int64_t first = 0; first < product.inner; first += chunk) {
        const std::int64_t length = std::min(chunk, product.inner - first);
        const Matrix leftSquared = left.middleCols(first, length).cwiseAbs2();
        const Matrix rightSquared = right.middleRows(first, length).cwiseAbs2();
        squares.noalias() += leftSquared * rightSquared;
        sums.noalias() += left.middleCols(first, length) * right.middleRows(first, length);
        if (first + length < product.inner) partials += static_cast<double>(length) * sums.cwiseAbs2();
    }
    const auto count = static_cast<double>(product.inner);
    const double scale = product.scale;
    for (std::int64_t row = 0; row < product.rows; ++row) {
        for (std::int64_t column = 0; column < product.columns; ++column) {
            const std::int64_t at = row * stride + column;
            const double bias = values[at];
            const double sum = scale * sums(row, column);
            const double squared = scale * scale * squares(row, column);
            // A kernel may start from the bias or end with it.
            const double biasFirst = count * (bias * bias + bias * sum + sum * sum / 3 + squared / 6);
            noise[at] = rounding.ofSum(count, sum, squared, std::max(scale * scale * partials(row, column), biasFirst));
            values[at] = bias + sum;
        }
    }
}

}  // namespace etscope
