#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/analysis/replay/ops/ops.h"

namespace etscope {
namespace {

/// A result, and the size of the intermediate values whose rounding it inherits.
struct Inexact {
    double value;
    double reach;
};

using Exact1 = double (*)(double);
using Exact2 = double (*)(double, double);
using Inexact1 = Inexact (*)(double);
using Inexact2 = Inexact (*)(double, double);

void store(Array& result, std::size_t i, double value, const Call& /*call*/) {
    result.values[i] = value;
}

void store(Array& result, std::size_t i, Inexact computed, const Call& call) {
    result.noise.resize(result.values.size());
    result.values[i] = computed.value;
    result.noise[i] = call.rounding.sigma * std::abs(computed.reach);
}

/// Applies `function` to the operands, broadcast to the result's shape.
template <typename Function, typename... Operands>
Results map(const Call& call, Function function, const Operands&... operands) {
    Array result(call.shape());
    const auto apply = [&](const auto&... spread) {
        for (std::size_t i = 0; i < result.values.size(); ++i) store(result, i, function(spread.values[i]...), call);
    };
    apply(broadcastTo(operands, result.shape)...);
    return one(std::move(result));
}

template <typename Function>
OpRule unary(std::string_view names, Function function) {
    return {names, "self", [=](const Call& call) { return map(call, function, call.tensor("self")); }};
}

template <typename Function>
OpRule binary(std::string_view names, Function function) {
    return {names, "self other",
            [=](const Call& call) { return map(call, function, call.operand("self"), call.operand("other")); }};
}

OpRule exact(std::string_view names, Exact1 function) {
    return unary(names, function);
}
OpRule exact(std::string_view names, Exact2 function) {
    return binary(names, function);
}
OpRule inexact(std::string_view names, Inexact1 function) {
    return unary(names, function);
}

/// A library function, good to about one more rounding than its result's own.
OpRule library(std::string_view names, Exact1 function) {
    return unary(names, [=](double x) {
        const double y = function(x);
        return Inexact{y, y};
    });
}

/// One whose error does not shrink where it crosses zero.
OpRule libraryNearZero(std::string_view names, Exact1 function) {
    return unary(names, [=](double x) {
        const double y = function(x);
        return Inexact{y, std::abs(y) + 1};
    });
}

/// A scalar is first rounded to the tensor's dtype, as type promotion demands.
OpRule comparison(std::string_view names, Exact2 function) {
    return {names, "self other", [=](const Call& call) {
                Array other = call.operand("other");
                const Array self = call.operand("self");
                if (other.rank() == 0 && self.rank() > 0)
                    other.values[0] = roundTo(*call.dtypeOf("self"), other.values[0]);
                return map(call, function, self, other);
            }};
}

OpRule weightedSum(std::string_view names, double selfWeight, double otherWeight) {
    return {names, "self other alpha", [=](const Call& call) {
                const double alpha = call.number("alpha", 1);
                const double a = selfWeight < 0 ? -alpha : selfWeight;
                const double b = selfWeight < 0 ? otherWeight : otherWeight * alpha;
                return map(
                    call,
                    [=](double x, double y) {
                        return Inexact{a * x + b * y, combined(a * x, b * y)};
                    },
                    call.operand("self"), call.operand("other"));
            }};
}

/// A quotient that is rounded to a whole number can fall on either side when it is nearly one already.
Results wholeQuotient(const Call& call, bool floor, bool remainder) {
    const Rounding& rounding = call.rounding;
    return map(
        call,
        [&](double x, double y) {
            const double whole = floor ? std::floor(x / y) : std::trunc(x / y);
            const bool near =
                std::abs(x / y - std::nearbyint(x / y)) < 2 * rounding.unit * std::abs(x / y) && std::fmod(x, y) != 0;
            const double jump = near ? (remainder ? y : 1) / rounding.sigma : 0;
            return remainder ? Inexact{x - whole * y, combined(x, y, jump)} : Inexact{whole, jump};
        },
        call.operand("self"), call.operand("other"));
}

Results divide(const Call& call) {
    if (const auto mode = call.text("rounding_mode"); !mode.empty()) return wholeQuotient(call, mode == "floor", false);
    return map(call, Inexact2([](double x, double y) {
                   return Inexact{x / y, 1.5 * x / y};
               }),
               call.operand("self"), call.operand("other"));
}

Results power(const Call& call) {
    return map(
        call,
        [](double x, double y) {
            const double result = std::pow(x, y);
            return Inexact{result, result * combined(1.0, y, x == 0 ? 0 : y * std::log(std::abs(x)))};
        },
        call.operand("self"), call.operand("exponent"));
}

double limited(double x, double low, double high) {
    return std::min(std::max(x, low), high);
}

Results clamp(const Call& call, const char* low, const char* high, double fallback) {
    return map(call, limited, call.tensor("self"), call.operand(low, -fallback), call.operand(high, fallback));
}

double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

Results gelu(const Call& call) {
    const bool approximate = call.text("approximate") == "tanh";
    return map(
        call,
        [=](double x) {
            const double gate = approximate ? std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))
                                            : std::erf(x / std::numbers::sqrt2);
            return Inexact{x / 2 * (1 + gate), x};  // 1 + gate cancels for negative x
        },
        call.tensor("self"));
}

Results leaky(const Call& call, const Array& slopes) {
    return map(
        call,
        [](double x, double slope) {
            return x < 0 ? Inexact{slope * x, slope * x} : Inexact{x, 0};
        },
        call.tensor("self"), slopes);
}

Results prelu(const Call& call) {
    Array slopes = call.tensor("weight");
    if (slopes.rank() == 1) slopes.shape.resize(std::max(call.tensor("self").rank() - 1, 1), 1);
    return leaky(call, slopes);
}

Results elu(const Call& call) {
    const double alpha = call.number("alpha", 1);
    const double scale = call.number("scale", 1);
    const double inputScale = call.number("input_scale", 1);
    return map(
        call,
        [=](double x) {
            return x > 0 ? Inexact{scale * x, scale * x}
                         : Inexact{scale * alpha * std::expm1(inputScale * x), scale * alpha};
        },
        call.tensor("self"));
}

Results softplus(const Call& call) {
    const double beta = call.number("beta", 1);
    const double threshold = call.number("threshold", 20);
    return map(
        call,
        [=](double x) {
            const double y = beta * x > threshold ? x : std::log1p(std::exp(beta * x)) / beta;
            return Inexact{y, combined(y, 1 / beta)};
        },
        call.tensor("self"));
}

Results glu(const Call& call) {
    const Array& input = call.tensor("self");
    const int axis = call.axis("dim", input.rank(), -1);
    require(input.rank() > 0 && std::ssize(call.shape()) == input.rank());
    const Shape strides = rowMajorStrides(input.shape);
    return map(
        call,
        [](double x, double gate) {
            return Inexact{x * sigmoid(gate), 2 * x * sigmoid(gate)};
        },
        strided(input, call.shape(), strides),
        strided(input, call.shape(), strides, call.shape()[axis] * strides[axis]));
}

double pick(double condition, double yes, double no) {
    return condition != 0 ? yes : no;
}

std::int64_t bits(double x) {
    require(std::abs(x) < 0x1p53);
    return static_cast<std::int64_t>(x);
}

}  // namespace

OpRules elementwiseOps() {
    return {
        weightedSum("add", 1, 1),
        weightedSum("sub", 1, -1),
        weightedSum("rsub", -1, 1),
        binary("mul", Inexact2([](double x, double y) {
                   return Inexact{x * y, x * y};
               })),
        binary("atan2", Inexact2([](double x, double y) {
                   return Inexact{std::atan2(x, y), 1};
               })),
        {"div", "self other rounding_mode", divide},
        {"floor_divide", "self other", [](const Call& c) { return wholeQuotient(c, true, false); }},
        {"remainder", "self other", [](const Call& c) { return wholeQuotient(c, true, true); }},
        {"fmod", "self other", [](const Call& c) { return wholeQuotient(c, false, true); }},
        {"pow", "self exponent", power},
        exact("minimum", [](double x, double y) { return std::isnan(y) ? y : std::min(x, y); }),
        exact("maximum", [](double x, double y) { return std::isnan(y) ? y : std::max(x, y); }),

        comparison("eq", [](double x, double y) -> double { return x == y; }),
        comparison("ne", [](double x, double y) -> double { return x != y; }),
        comparison("lt", [](double x, double y) -> double { return x < y; }),
        comparison("le", [](double x, double y) -> double { return x <= y; }),
        comparison("gt", [](double x, double y) -> double { return x > y; }),
        comparison("ge", [](double x, double y) -> double { return x >= y; }),
        exact("logical_and", [](double x, double y) -> double { return x != 0 && y != 0; }),
        exact("logical_or", [](double x, double y) -> double { return x != 0 || y != 0; }),
        exact("logical_xor", [](double x, double y) -> double { return (x != 0) != (y != 0); }),
        exact("logical_not", [](double x) -> double { return x == 0; }),
        exact("bitwise_and", [](double x, double y) { return static_cast<double>(bits(x) & bits(y)); }),
        exact("bitwise_or", [](double x, double y) { return static_cast<double>(bits(x) | bits(y)); }),
        exact("bitwise_xor", [](double x, double y) { return static_cast<double>(bits(x) ^ bits(y)); }),
        {"bitwise_not", "self",
         [](const Call& c) {
             return map(
                 c, [top = c.dtype() == DType::Bool ? 1.0 : -1.0](double x) { return top - x; }, c.tensor("self"));
         }},
        exact("isnan", [](double x) -> double { return std::isnan(x); }),
        exact("isinf", [](double x) -> double { return std::isinf(x); }),
        {"where", "condition self other",
         [](const Call& c) { return map(c, pick, c.tensor("condition"), c.operand("self"), c.operand("other")); }},
        {"masked_fill", "self mask value",
         [](const Call& c) { return map(c, pick, c.tensor("mask"), c.operand("value"), c.operand("self")); }},

        exact("neg", [](double x) { return -x; }),
        exact("abs", [](double x) { return std::abs(x); }),
        exact("sign", [](double x) { return x > 0   ? 1
                                            : x < 0 ? -1
                                                    : x; }),
        exact("floor", [](double x) { return std::floor(x); }),
        exact("ceil", [](double x) { return std::ceil(x); }),
        exact("trunc", [](double x) { return std::trunc(x); }),
        exact("round", [](double x) { return std::nearbyint(x); }),
        library("reciprocal", [](double x) { return 1 / x; }),
        library("sqrt", [](double x) { return std::sqrt(x); }),
        library("rsqrt", [](double x) { return 1 / std::sqrt(x); }),
        library("tanh", [](double x) { return std::tanh(x); }),
        library("erf", [](double x) { return std::erf(x); }),
        library("tan", [](double x) { return std::tan(x); }),
        library("atan", [](double x) { return std::atan(x); }),
        library("cosh", [](double x) { return std::cosh(x); }),
        libraryNearZero("sinh", [](double x) { return std::sinh(x); }),
        libraryNearZero("asin", [](double x) { return std::asin(x); }),
        libraryNearZero("acos", [](double x) { return std::acos(x); }),
        libraryNearZero("sin", [](double x) { return std::sin(x); }),
        libraryNearZero("cos", [](double x) { return std::cos(x); }),
        libraryNearZero("log", [](double x) { return std::log(x); }),
        libraryNearZero("log2", [](double x) { return std::log2(x); }),
        libraryNearZero("log10", [](double x) { return std::log10(x); }),
        libraryNearZero("log1p", [](double x) { return std::log1p(x); }),
        libraryNearZero("expm1", [](double x) { return std::expm1(x); }),
        inexact("exp",
                [](double x) {
                    return Inexact{std::exp(x), std::isinf(x) ? 0 : std::exp(x) * combined(1.0, x)};
                }),

        exact("relu", [](double x) { return std::max(x, 0.0); }),
        {"hardtanh", "self min_val max_val", [](const Call& c) { return clamp(c, "min_val", "max_val", 1); }},
        {"clamp", "self min max", [](const Call& c) { return clamp(c, "min", "max", INFINITY); }},
        inexact("sigmoid",
                [](double x) {
                    return Inexact{sigmoid(x), sigmoid(x) * (2 + limited(-x, 0, 100))};
                }),
        inexact("silu",
                [](double x) {
                    return Inexact{x * sigmoid(x), x * sigmoid(x) * (2 + limited(-x, 0, 100))};
                }),
        inexact("hardsigmoid",
                [](double x) {
                    return Inexact{limited(x + 3, 0, 6) / 6, 1};
                }),
        inexact("hardswish",
                [](double x) {
                    return Inexact{x * limited(x + 3, 0, 6) / 6, 1.5 * x};
                }),
        {"leaky_relu", "self negative_slope",
         [](const Call& c) { return leaky(c, c.operand("negative_slope", 0.01)); }},
        {"prelu", "self weight", prelu},
        {"gelu", "self approximate", gelu},
        {"elu", "self alpha scale input_scale", elu},
        {"softplus", "self beta threshold", softplus},
        {"glu", "self dim", glu},
    };
}

}  // namespace etscope
