#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "core/tensor/dtype.h"

namespace etscope {

/// How much a correct kernel that works in one dtype may round. docs/methods.md derives these formulas.
struct Rounding {
    enum class Kernel {
        Naive,    ///< it sums in the tensor's own dtype, and takes the formula that is easiest to write
        Careful,  ///< it sums narrow dtypes in float32, and avoids needless cancellation and overflow
        Ignored,  ///< only values are wanted, so an op may skip the work of estimating noise
    };

    explicit Rounding(DType dtype, Kernel how = Kernel::Naive);

    Kernel kernel;

    double unit = 0;        ///< the largest relative error of one operation
    double sigma = 0;       ///< a bound on the standard deviation of that error
    double tiny = 0;        ///< the absolute error of one operation near zero
    double unitOfSums = 0;  ///< `unit` for the type that sums are kept in

    /// The noise of a sum of `count` terms, added one by one. `partials` is the sum of the squared partial sums,
    /// where it was measured.
    double ofSum(double count, double sum, double squares, double partials = 0) const {
        return count <= 0 || unit == 0 || kernel == Kernel::Ignored ? 0 : ofInexactSum(count, sum, squares, partials);
    }
    // These two have no branches, and are inline, so that loops over them can be vectorised.
    [[gnu::always_inline]] double ofInexactSum(double count, double sum, double squares, double partials) const {
        // In any order, the partial sums wander from 0 to the total like a random walk tied at both ends.
        partials = larger(partials, count * (2 * sum * sum + squares) * (1.0 / 6));
        // Terms that differ by less than the total's last place all round the same way, so their errors add up.
        const double spread = (squares * count - sum * sum) * (1 / (count * count));
        const double lastPlace = unitOfSums * __builtin_fabs(sum);
        const double drift = count * lastPlace / 4 * shareAlike(spread, lastPlace);
        return __builtin_sqrt(unitOfSums * unitOfSums * (1.0 / 3) * (squares + partials) + drift * drift +
                              count * tiny * tiny);
    }
    /// The error that adds up in one direction when `count` terms with this mean and mean square are added to a
    /// total of about `level`, and are too small or too much alike to round at random.
    [[gnu::always_inline]] double driftOf(double count, double mean, double meanSquare, double level) const {
        const double lastPlace = unitOfSums * level;
        return count * -larger(-__builtin_fabs(mean), -lastPlace / 2) * shareAlike(meanSquare - mean * mean, lastPlace);
    }
    [[gnu::always_inline]] static double larger(double a, double b) { return a < b ? b : a; }
    [[gnu::always_inline]] static double shareAlike(double spread, double lastPlace) {
        const double share = lastPlace * lastPlace / spread;
        return spread > lastPlace * lastPlace ? share : 1;
    }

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

/// As std::nearbyint for numbers below 2^51, but without a call into the maths library.
inline double nearestWhole(double x) {
    constexpr double shifter = 0x1.8p52;
    return x + shifter - shifter;
}

/// The length of a vector of independent errors.
template <typename... Terms>
double combined(Terms... terms) {
    return __builtin_sqrt(((terms * terms) + ...));
}

}  // namespace etscope
