#pragma once

#include <array>
#include <cmath>
#include <type_traits>

#include "core/ops/families/families.h"

// For ops that compute each element from the same place in their operands.
namespace etscope {

/// A result, and the size of the intermediate values whose rounding it inherits.
struct Inexact {
    double value;
    double reach;
};

/// A tensor or a scalar argument, as PyTorch's type promotion hands it to a kernel that works in `dtype`.
/// It is copied only if that changes it. A scalar is not rounded to a float dtype: kernels differ there, and the noise
/// allows for both.
class Promoted {
public:
    Promoted(const Call& call, std::string_view name, DType dtype);
    /// For the result's dtype.
    Promoted(const Call& call, std::string_view name) : Promoted(call, name, call.dtype()) {}

    const Array& operator*() const { return shared_ ? *shared_ : own_; }

private:
    const Array* shared_ = nullptr;
    Array own_;
};

/// The dtype in which PyTorch compares two arguments.
DType commonDtype(const Call& call, std::string_view a, std::string_view b);
/// An argument's values, promoted and rounded to `dtype`.
Array valuesAs(const Call& call, std::string_view name, DType dtype);

/// Gets `count` consecutive positions from `at` on, with the operands' values there.
using Stretch = std::function<void(std::int64_t at, std::int64_t count, const double* const* operands)>;
/// Covers a shape, to which the operands broadcast, perhaps on several threads.
void forEachStretch(const Shape& shape, std::span<const Array* const> operands, const Stretch& stretch);

/// Applies `function`, which gives a double or an Inexact, to the operands, broadcast to the result's shape.
template <typename Function, typename... Operands>
Results mapElements(const Call& call, Function function, const Operands&... operands) {
    constexpr bool inexact = std::is_same_v<decltype(function(operands.values[0]...)), Inexact>;
    Array result(call.shape(), inexact && wantsNoise(call));
    double* const values = result.values.data();
    double* const noise = result.noise.empty() ? nullptr : result.noise.data();
    const double sigma = call.rounding.sigma;
    forEachStretch(result.shape, std::array{&operands...},
                   [&](std::int64_t at, std::int64_t count, const double* const* in) {
                       for (std::int64_t i = 0; i < count; ++i) {
                           const auto computed = [&] {
                               if constexpr (sizeof...(Operands) == 1) return function(in[0][i]);
                               if constexpr (sizeof...(Operands) == 2) return function(in[0][i], in[1][i]);
                               if constexpr (sizeof...(Operands) == 3) return function(in[0][i], in[1][i], in[2][i]);
                           }();
                           if constexpr (inexact) {
                               values[at + i] = computed.value;
                               // An infinite operand gives an exact limit, such as 0 or the other operand.
                               if (noise)
                                   noise[at + i] = std::isfinite(computed.reach) ? sigma * std::abs(computed.reach) : 0;
                           } else {
                               values[at + i] = computed;
                           }
                       }
                   });
    return one(std::move(result));
}

/// A function of one argument, `self`, or of two, `self` and `other`.
Evaluate mapping(double (*function)(double));
Evaluate mapping(Inexact (*function)(double));
Evaluate mapping(double (*function)(double, double));
Evaluate mapping(Inexact (*function)(double, double));

/// The op, but with NaN wherever `self` meets a test.
Evaluate givingNanWhere(bool (*test)(double));

/// Gives each row the trait Elementwise.
OpRules allElementwise(OpRules rules);

}  // namespace etscope
