#include "core/ops/rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace etscope {
Rounding::Rounding(DType dtype, Kernel how) : kernel(how) {
    if (!isFloat(dtype)) return;
    // Vector maths libraries and fast convolutions are good to some tens of units in the last place of the type
    // that they compute in, which is float32 for anything narrower.
    constexpr double libraryError = 16;
    unit = unitRoundoff(dtype) + libraryError * std::min(unitRoundoff(dtype), unitRoundoff(DType::Float32));
    sigma = unit / std::sqrt(3.0);
    // A careful kernel sums in float32 at least, with nothing but additions, so it needs little of that allowance.
    unitOfSums = kernel == Kernel::Careful ? std::min(unit, 0x1p-23) : unit;
    // Hardware often flushes the subnormals of the wide types. The floor keeps squares of noise from underflowing.
    const int minExponent = infoOf(dtype).minExponent;
    constexpr int wideTypeExponent = -100;
    constexpr int floorExponent = -500;
    tiny = minExponent > wideTypeExponent ? ulpAt(dtype, 0) : std::ldexp(1.0, std::max(minExponent, floorExponent));
}

Rounding::Sum Rounding::sum(std::span<const double> terms) const {
    if (kernel == Kernel::Ignored) return {std::accumulate(terms.begin(), terms.end(), 0.0), 0};
    RunningSum running(*this);
    for (const double term : terms) running.add(term);
    return running.result();
}

Rounding::Sum RunningSum::result() const {
    const double lost = rounding_.kernel == Rounding::Kernel::Naive ? std::abs(absorbed_) : 0;
    return {total_, std::max(rounding_.ofSum(count_, total_, squares_, partials_), lost)};
}

}  // namespace etscope
