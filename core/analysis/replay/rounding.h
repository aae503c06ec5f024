#pragma once

#include <cmath>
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
    /// The error that adds up in one direction when `count` terms with this mean and mean square are added to a
    /// total of about `level`, and are too small or too much alike to round at random.
    double driftOf(double count, double mean, double meanSquare, double level) const;

    struct Sum {
        double value = 0;
        double noise = 0;
    };
    Sum sum(std::span<const double> terms) const;
};

/// A sum whose terms come one by one.
class RunningSum {
public:
    explicit RunningSum(const Rounding& rounding) : rounding_(rounding) {}

    void add(double term) {
        // A term below the total's last place may be lost whole.
        absorbed_ += std::abs(term) <= rounding_.unit * std::abs(total_) ? term : 0;
        total_ += term;
        squares_ += term * term;
        partials_ += total_ * total_;
        ++count_;
    }
    Rounding::Sum result() const;

private:
    Rounding rounding_;
    double count_ = 0;
    double total_ = 0;
    double squares_ = 0;
    double partials_ = 0;
    double absorbed_ = 0;
};

/// The length of a vector of independent errors.
template <typename... Terms>
double combined(Terms... terms) {
    return __builtin_sqrt(((terms * terms) + ...));
}

}  // namespace etscope
