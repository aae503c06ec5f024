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

double Rounding::driftOf(double count, double mean, double meanSquare, double level) const {
    const double lastPlace = unit * level;
    const double spread = meanSquare - mean * mean;
    return count * std::min(std::abs(mean), lastPlace / 2) *
           (spread > lastPlace * lastPlace ? lastPlace * lastPlace / spread : 1);
}

Rounding::Sum Rounding::sum(std::span<const double> terms) const {
    RunningSum running(*this);
    for (const double term : terms) running.add(term);
    return running.result();
}

Rounding::Sum RunningSum::result() const {
    return {total_, std::max(rounding_.ofSum(count_, total_, squares_, partials_), std::abs(absorbed_))};
}

}  // namespace etscope
