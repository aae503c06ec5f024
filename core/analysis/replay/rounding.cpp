#include "core/analysis/replay/rounding.h"

#include <algorithm>
#include <cmath>

namespace etscope {

Rounding::Rounding(DType dtype) {
    if (!isFloat(dtype)) return;
    // Vector maths libraries and fast convolutions are good to some tens of units in the last place of the type
    // that they compute in, which is float32 for anything narrower.
    constexpr double libraryError = 16;
    unit = unitRoundoff(dtype) + libraryError * std::min(unitRoundoff(dtype), unitRoundoff(DType::Float32));
    sigma = unit / std::sqrt(3.0);
    // Hardware often flushes the subnormals of the wide types. The floor keeps squares of noise from underflowing.
    const int minExponent = infoOf(dtype).minExponent;
    tiny = minExponent > -100 ? ulpAt(dtype, 0) : std::ldexp(1.0, std::max(minExponent, -500));
}

double Rounding::ofSum(double count, double sum, double squares, double partials) const {
    if (count <= 0 || unit == 0) return 0;
    // In any order, the partial sums wander from 0 to the total like a random walk tied at both ends.
    partials = std::max(partials, count * (sum * sum / 3 + squares / 6));
    // Terms that differ by less than the total's last place all round the same way, so their errors add up.
    const double spread = std::max(0.0, squares / count - sum * sum / (count * count));
    const double lastPlace = unit * std::abs(sum);
    const double drift = count * lastPlace / 4 * (spread > lastPlace * lastPlace ? lastPlace * lastPlace / spread : 1);
    return std::sqrt(sigma * sigma * (squares + partials) + drift * drift + count * tiny * tiny);
}

Rounding::Sum Rounding::sum(std::span<const double> terms) const {
    double total = 0;
    double squares = 0;
    double partials = 0;
    for (const double term : terms) {
        total += term;
        squares += term * term;
        partials += total * total;
    }
    return {total, ofSum(static_cast<double>(terms.size()), total, squares, partials)};
}

}  // namespace etscope
