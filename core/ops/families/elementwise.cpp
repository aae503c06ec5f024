#include <algorithm>
#include <cmath>

#include "core/ops/families/pointwise.h"

// Arithmetic, comparisons and logic.
namespace etscope {
namespace {

using Binary = double (*)(double, double);

OpRule binary(std::string_view names, Binary function) {
    return withNarrowIntegers({names, "self other", mapping(function)});
}

Evaluate comparing(Binary function) {
    return [=](const Call& call) {
        const DType common = commonDtype(call, "self", "other");
        // The usual tensor is compared as it is, which saves a copy.
        if (call.dtypeOf("self") == common)
            return mapElements(call, function, *Promoted(call, "self", common), valuesAs(call, "other", common));
        return mapElements(call, function, valuesAs(call, "self", common), valuesAs(call, "other", common));
    };
}

OpRule comparison(std::string_view names, Binary function) {
    return withNarrowIntegers({names, "self other", comparing(function)});
}

OpRule logical(std::string_view names, Binary function) {
    return {names, "self other",
            [=](const Call& call) { return mapElements(call, function, call.tensor("self"), call.tensor("other")); }};
}

std::int64_t bitsIn(double x) {
    require(std::abs(x) < 0x1p53);
    return static_cast<std::int64_t>(x);
}

/// The product of two narrow integers can be beyond float64, but only its low bits stay.
double integerProduct(double x, double y, DType dtype) {
    if (sizeOf(dtype) == 8) return x * y;
    return wrapped(
        static_cast<std::uint32_t>(static_cast<std::uint32_t>(bitsIn(x)) * static_cast<std::uint32_t>(bitsIn(y))),
        dtype);
}

Results times(const Call& call) {
    const Promoted self(call, "self");
    const Promoted other(call, "other");
    if (const DType dtype = call.dtype(); !isFloat(dtype))
        return mapElements(
            call, [=](double x, double y) { return integerProduct(x, y, dtype); }, *self, *other);
    return mapElements(
        call,
        [](double x, double y) {
            return Inexact{x * y, x * y};
        },
        *self, *other);
}

/// Which argument of a sum is taken as it is. The other one is weighted by alpha.
enum class FirstTerm { Self, Other };

Evaluate weightedSum(double otherSign, FirstTerm first) {
    const bool reversed = first == FirstTerm::Other;
    return [=](const Call& call) {
        const double weight = otherSign * call.number("alpha", 1);
        return mapElements(
            call,
            [=](double x, double y) {
                return Inexact{x + weight * y, combined(x, weight * y)};
            },
            *Promoted(call, reversed ? "other" : "self"), *Promoted(call, reversed ? "self" : "other"));
    };
}

OpRule addition(std::string_view names, double otherSign, FirstTerm first) {
    const FirstTerm opposite = first == FirstTerm::Self ? FirstTerm::Other : FirstTerm::Self;
    OpRule rule = OpRule{names, "self other alpha", weightedSum(otherSign, first)}.mistakenFor(
        "it ignores alpha", withNumber("alpha", 1, 1));
    if (otherSign < 0)
        rule = std::move(rule).mistakenFor("it subtracts the other way round", weightedSum(otherSign, opposite));
    return withNarrowIntegers(std::move(rule)).with(Trait::KeepsNan);
}

enum class Quotient { Floor, Trunc };
enum class DivisionPart { Whole, Remainder };

/// A quotient that is rounded to a whole number, or what is then left over.
Evaluate dividing(Quotient kind, DivisionPart part) {
    const bool remainder = part == DivisionPart::Remainder;
    return [=](const Call& call) {
        const double unit = call.rounding.unit;
        const double sigma = call.rounding.sigma;
        const auto divide = [=](double x, double y) {
            // fmod is exact, and leaves a finite number as it is beside an infinite divisor.
            const double left = std::fmod(x, y);
            const bool lower = kind == Quotient::Floor && left != 0 && (left < 0) != (y < 0);
            // A quotient that is nearly whole already can fall on either side.
            const bool near = left != 0 && std::abs(x / y - std::nearbyint(x / y)) < 2 * unit * std::abs(x / y);
            const double jump = near ? (remainder ? y : 1) / sigma : 0;
            if (remainder) return Inexact{lower ? left + y : left, combined(x, y, jump)};
            if (y == 0 || (std::isinf(x) && kind == Quotient::Trunc)) return Inexact{x / y, 0};
            return Inexact{std::nearbyint((x - left) / y) - (lower ? 1 : 0), near ? combined(jump, x / y) : 0};
        };
        return mapElements(call, divide, *Promoted(call, "self"), *Promoted(call, "other"));
    };
}

Results divide(const Call& call) {
    if (const auto mode = call.text("rounding_mode"); mode == "floor" || mode == "trunc")
        return dividing(mode == "floor" ? Quotient::Floor : Quotient::Trunc, DivisionPart::Whole)(call);
    return mapElements(
        call,
        [](double x, double y) {
            return Inexact{x / y, 1.5 * x / y};
        },
        *Promoted(call, "self"), *Promoted(call, "other"));
}

Results power(const Call& call) {
    const Promoted base(call, "self");
    const DType dtype = call.dtype();
    if (!isFloat(dtype)) {
        const auto raise = [=](double x, double y) {
            if (y < 0) return std::abs(x) == 1 ? std::pow(x, y) : 0;
            double result = 1;
            for (std::int64_t rest = bitsIn(y); rest > 0; rest /= 2) {
                if (rest % 2 == 1) result = integerProduct(result, x, dtype);
                x = integerProduct(x, x, dtype);
            }
            return result;
        };
        return mapElements(call, raise, *base, *Promoted(call, "exponent", DType::Int64));
    }
    const bool absolute = call.flag("!absolute");
    // PyTorch takes these two scalar powers as square roots, which differ at minus infinity.
    const bool root = !call.dtypeOf("exponent") && std::abs(call.number("exponent")) == 0.5;
    const auto raise = [=, noisy = wantsNoise(call)](double x, double y) {
        const double result = y == 2                       ? x * x
                              : root && x < 0 && !absolute ? NAN
                                                           : std::pow(absolute ? std::abs(x) : x, y);
        return Inexact{result, noisy ? result * combined(1.0, y, x == 0 ? 0 : y * std::log(std::abs(x))) : 0};
    };
    return mapElements(call, raise, *base, *Promoted(call, "exponent"));
}

/// A count that is negative, or not less than the width, is undefined in C++.
Results shift(const Call& call) {
    const DType dtype = call.dtype();
    const bool left = call.op() == "bitwise_left_shift" || call.op() == "__lshift__";
    const auto move = [=](double x, double count) {
        if (!(count >= 0 && count < static_cast<double>(8 * sizeOf(dtype)))) return double{NAN};
        return left ? integerProduct(x, std::exp2(count), dtype) : std::floor(x / std::exp2(count));
    };
    return mapElements(call, move, *Promoted(call, "self"), *Promoted(call, "other"));
}

double chosen(double condition, double yes, double no) {
    return condition != 0 ? yes : no;
}

OpRule rounder(std::string_view names, double (*function)(double)) {
    return withNarrowIntegers({names, "self", mapping(function)});
}

Results roundToDecimals(const Call& call) {
    const double factor = std::pow(10.0, call.number("decimals"));
    const double unit = call.rounding.unit;
    const double sigma = call.rounding.sigma;
    const auto round = [=](double x) {
        const double steps = x * factor;
        const bool nearTie = std::abs(steps - std::floor(steps) - 0.5) <= 2 * unit * std::abs(steps);
        return Inexact{std::nearbyint(steps) / factor, nearTie && sigma > 0 ? 1 / factor / sigma : x};
    };
    return mapElements(call, round, call.tensor("self"));
}

}  // namespace

OpRules elementwiseOps() {
    constexpr std::string_view floors = "it rounds the quotient down, not towards zero";
    constexpr std::string_view truncates = "it rounds the quotient towards zero, not down";
    constexpr std::string_view skipsNan = "it passes over a NaN instead of returning it";
    constexpr std::string_view inclusive = "it counts equal values too";
    constexpr std::string_view strict = "it does not count equal values";
    constexpr Binary less = [](double x, double y) -> double { return x < y; };
    constexpr Binary atMost = [](double x, double y) -> double { return x <= y; };
    constexpr Binary greater = [](double x, double y) -> double { return x > y; };
    constexpr Binary atLeast = [](double x, double y) -> double { return x >= y; };
    return allElementwise({
        addition("add", 1, FirstTerm::Self),
        addition("sub", -1, FirstTerm::Self),
        addition("rsub", -1, FirstTerm::Other),
        withNarrowIntegers({"mul", "self other", times}).with(Trait::KeepsNan),
        withNarrowIntegers({"div", "self other rounding_mode", divide})
            .with(Trait::MakesNan | Trait::KeepsNan)
            .mistakenFor(floors, withMode("rounding_mode", "trunc", "floor"))
            .mistakenFor(truncates, withMode("rounding_mode", "floor", "trunc"))
            .mistakenFor("it divides as integers do", withMode("rounding_mode", "none", "trunc"))
            .mistakenFor("it ignores rounding_mode",
                         [](const Call& c) {
                             require(!c.text("rounding_mode").empty());
                             return c.with("rounding_mode", Literal()).run();
                         }),
        withNarrowIntegers({"floor_divide", "self other", dividing(Quotient::Floor, DivisionPart::Whole)})
            .with(Trait::MakesNan)
            .mistakenFor(truncates, dividing(Quotient::Trunc, DivisionPart::Whole)),
        withNarrowIntegers({"remainder", "self other", dividing(Quotient::Floor, DivisionPart::Remainder)})
            .with(Trait::MakesNan)
            .mistakenFor("the remainder takes the dividend's sign, not the divisor's",
                         dividing(Quotient::Trunc, DivisionPart::Remainder)),
        withNarrowIntegers({"fmod", "self other", dividing(Quotient::Trunc, DivisionPart::Remainder)})
            .with(Trait::MakesNan)
            .mistakenFor("the remainder takes the divisor's sign, not the dividend's",
                         dividing(Quotient::Floor, DivisionPart::Remainder)),
        withNarrowIntegers({"pow", "self exponent", power})
            .with(Trait::MakesNan)
            .mistakenFor("it gives NaN for a negative base, even where the exponent is whole",
                         givingNanWhere([](double x) { return x < 0; }))
            .mistakenFor("it gives NaN for a base that is zero or negative",
                         givingNanWhere([](double x) { return x <= 0; }))
            .mistakenFor("it drops the sign of a negative base", slipping("!absolute")),
        OpRule{"atan2", "self other", mapping([](double x, double y) {
                   return Inexact{std::atan2(x, y), 1};
               })}
            .with(Trait::MakesNan)
            .mistakenFor("it takes the arctangent of the quotient, and loses the quadrant",
                         mapping([](double x, double y) {
                             return Inexact{std::atan(x / y), 1};
                         })),
        binary("minimum", [](double x, double y) { return std::isnan(y) ? y : std::min(x, y); })
            .mistakenFor(skipsNan, mapping([](double x, double y) { return std::fmin(x, y); })),
        binary("maximum", [](double x, double y) { return std::isnan(y) ? y : std::max(x, y); })
            .mistakenFor(skipsNan, mapping([](double x, double y) { return std::fmax(x, y); })),

        comparison("eq", [](double x, double y) -> double { return x == y; }),
        comparison("ne", [](double x, double y) -> double { return x != y; }),
        comparison("lt", less).mistakenFor(inclusive, comparing(atMost)),
        comparison("le", atMost).mistakenFor(strict, comparing(less)),
        comparison("gt", greater).mistakenFor(inclusive, comparing(atLeast)),
        comparison("ge", atLeast).mistakenFor(strict, comparing(greater)),
        logical("logical_and", [](double x, double y) -> double { return x != 0 && y != 0; }),
        logical("logical_or", [](double x, double y) -> double { return x != 0 || y != 0; }),
        logical("logical_xor", [](double x, double y) -> double { return (x != 0) != (y != 0); }),
        {"logical_not", "self", mapping([](double x) -> double { return x == 0; })},
        binary("bitwise_and __and__", [](double x, double y) { return static_cast<double>(bitsIn(x) & bitsIn(y)); }),
        binary("bitwise_or __or__", [](double x, double y) { return static_cast<double>(bitsIn(x) | bitsIn(y)); }),
        binary("bitwise_xor", [](double x, double y) { return static_cast<double>(bitsIn(x) ^ bitsIn(y)); }),
        withNarrowIntegers({"bitwise_left_shift bitwise_right_shift __lshift__ __rshift__", "self other", shift}),
        {"bitwise_not", "self",
         [](const Call& c) {
             return mapElements(
                 c, [top = c.dtype() == DType::Bool ? 1.0 : -1.0](double x) { return top - x; }, c.tensor("self"));
         }},
        {"isnan", "self", mapping([](double x) -> double { return std::isnan(x); })},
        {"isinf", "self", mapping([](double x) -> double { return std::isinf(x); })},
        withNarrowIntegers({"where", "condition self other",
                            [](const Call& c) {
                                return mapElements(c, chosen, c.tensor("condition"), *Promoted(c, "self"),
                                                   *Promoted(c, "other"));
                            }})
            .with(Trait::Fills),
        withNarrowIntegers({"masked_fill", "self mask value",
                            [](const Call& c) {
                                return mapElements(c, chosen, c.tensor("mask"), *Promoted(c, "value"),
                                                   c.tensor("self"));
                            }})
            .with(Trait::Fills),

        rounder("neg", [](double x) { return -x; }),
        rounder("abs", [](double x) { return std::abs(x); }),
        // PyTorch gives 0 for a NaN, and ExecuTorch keeps it.
        {"sign", "self", mapping([](double x) -> double {
             if (x > 0) return 1;
             return x < 0 ? -1 : x;
         })},
        rounder("floor", [](double x) { return std::floor(x); })
            .mistakenFor("it rounds towards zero, not down", mapping([](double x) { return std::trunc(x); })),
        rounder("ceil", [](double x) { return std::ceil(x); })
            .mistakenFor("it adds one to the floor, even of a whole number",
                         mapping([](double x) { return std::floor(x) + 1; })),
        rounder("trunc", [](double x) { return std::trunc(x); })
            .mistakenFor("it rounds down, not towards zero", mapping([](double x) { return std::floor(x); })),
        rounder("round", [](double x) { return std::nearbyint(x); })
            .mistakenFor("it rounds ties away from zero, not to even", mapping([](double x) { return std::round(x); }))
            .mistakenFor("it rounds ties up, not to even", mapping([](double x) { return std::floor(x + 0.5); })),
        {"round.decimals round.decimals_out", "self decimals", roundToDecimals},
    });
}

}  // namespace etscope
