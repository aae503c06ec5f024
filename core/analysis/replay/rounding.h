#pragma once

#include <cstdint>
#include <span>

#include "core/tensor/dtype.h"

namespace etscope {

/// How much a correct kernel that works in one dtype may round. docs/replay.md derives these formulas.
struct Rounding {
    explicit Rounding(DType dtype);

    double unit = 0;   ///< the largest relative error of one operation
    double sigma = 0;  ///< a bound on the standard deviation of that error
    double tiny = 0;   ///< the absolute error of one operation near zero

    /// The noise of a sum of `count` terms, added one by one. `partials` is the sum of the squared partial sums,
    /// where it was measured.
    double ofSum(double count, double sum, double squares, double partials = 0) const;

    struct Sum {
        double value = 0;
        double noise = 0;
    };
    Sum sum(std::span<const double> terms) const;
};

/// The length of a vector of independent errors.
template <typename... Terms>
double combined(Terms... terms) {
    return __builtin_sqrt(((terms * terms) + ...));
}

}  // namespace etscope
