#include "core/tensor/summary.h"
#include <Eigen/Core>

namespace etscope {

TensorSummary summarise(const Tensor& tensor, const Progress& progress) {
    TensorSummary result;
    double low = INFINITY;
    double high = -INFINITY;
    double sum = 0;
    double squares = 0;
    forEachBlock(tensor, [&](std::int64_t position, std::span<const double> values) {
        progress.check();
        double blockSum = 0;
        double blockSquares = 0;
        for (const double value : values) {
            if (std::isfinite(value)) {
                low = std::min(low, value);
                high = std::max(high, value);
                blockSum += value;
                blockSquares += value * value;
            } else if (std::isnan(value)) {
                if (result.nans++ == 0) result.firstNan = position;
            } else if (result.infs++ == 0) {
                result.firstInf = position;
            }
            ++position;
        }
        sum += blockSum;
        squares += blockSquares;
    });
    if (const auto finite = static_cast<double>(tensor.count() - result.nans - result.infs); finite > 0) {
        result.min = low;
        result.max = high;
        result.mean = sum / finite;
        result.rms = std::sqrt(squares / finite);
    }
    return result;
}

bool holdsNonFinite(const Tensor& tensor) {
    if (!isFloat(tensor.dtype())) return false;
    // The order of the elements does not matter, and that of their memory is the quickest.
    const auto stored = static_cast<std::int64_t>(tensor.extent() / sizeOf(tensor.dtype()));
    bool found = false;
    forEachBlock(stored == tensor.count() ? tensor.restrided({stored}, {1}) : tensor,
                 [&](std::int64_t /*first*/, std::span<const double> values) {
                     found = found || !Eigen::Map<const Eigen::ArrayXd>(values.data(), std::ssize(values)).allFinite();
                 });
    return found;
}

}  // namespace etscope
