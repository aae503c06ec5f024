#include "core/analysis/replay/ops/matmul.h"

#include <Eigen/Core>
#include <algorithm>

namespace etscope {

double addProduct(const MatrixProduct& product, const Rounding& rounding, double* values, double* noise,
                  std::int64_t stride) {
    using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    const Eigen::Map<const Matrix> left(product.left, product.rows, product.inner);
    const Eigen::Map<const Matrix> right(product.right, product.inner, product.columns);
    Matrix sums = Matrix::Zero(product.rows, product.columns);
    Matrix squares = sums;
    Matrix partials = sums;
    // One large term hides how small the others are, so the quietest stretch of terms stands for them.
    Matrix quietMean = sums;
    Matrix quietSquare = sums;
    Matrix ownSums;
    Matrix ownSquares;
    // Terms can cancel late, after large partial sums, so those are sampled on the way.
    const std::int64_t chunk = std::max<std::int64_t>(8, (product.inner + 3) / 4);
    for (std::int64_t first = 0; first < product.inner; first += chunk) {
        const std::int64_t length = std::min(chunk, product.inner - first);
        const Matrix leftSquared = left.middleCols(first, length).cwiseAbs2();
        const Matrix rightSquared = right.middleRows(first, length).cwiseAbs2();
        ownSquares.noalias() = leftSquared * rightSquared;
        ownSums.noalias() = left.middleCols(first, length) * right.middleRows(first, length);
        squares += ownSquares;
        sums += ownSums;
        const double share = 1 / static_cast<double>(length);
        for (Eigen::Index i = 0; i < sums.size() && (first == 0 || 2 * length >= chunk); ++i) {
            const double square = share * ownSquares(i);
            const bool quieter = quietSquare(i) == 0 || (square > 0 && square < quietSquare(i));
            quietMean(i) = quieter ? share * ownSums(i) : quietMean(i);
            quietSquare(i) = quieter ? square : quietSquare(i);
        }
        if (first + length < product.inner) partials += static_cast<double>(length) * sums.cwiseAbs2();
    }
    const auto count = static_cast<double>(product.inner);
    const double scale = product.scale;
    double drifting = 0;
    for (std::int64_t row = 0; row < product.rows; ++row) {
        for (std::int64_t column = 0; column < product.columns; ++column) {
            const std::int64_t at = row * stride + column;
            const double bias = values[at];
            const double sum = scale * sums(row, column);
            const double squared = scale * scale * squares(row, column);
            // A kernel may start from the bias or end with it.
            const double biasFirst = count * (bias * bias + bias * sum + sum * sum / 3 + squared / 6);
            const double totals = std::max(scale * scale * partials(row, column), biasFirst);
            const double drift = rounding.driftOf(count, scale * quietMean(row, column),
                                                  scale * scale * quietSquare(row, column), std::sqrt(totals / count));
            noise[at] = std::max(rounding.ofSum(count, sum, squared, totals), drift);
            drifting += drift > 0 ? drift / noise[at] : 0;
            values[at] = bias + sum;
        }
    }
    return drifting;
}

}  // namespace etscope
