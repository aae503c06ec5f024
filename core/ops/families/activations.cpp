#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/ops/families/pointwise.h"

// The functions of a maths library, and the activations.
namespace etscope {
namespace {

/// The logarithm of the largest float32. Beyond it, an exponential overflows.
constexpr double largestFloatExponent = 88.7228;

/// A library function, good to about one more rounding than its result's own. The error of one that crosses zero
/// does not shrink there, but stays that of `floor`.
OpRule library(std::string_view names, double (*function)(double), double floor = 0) {
    const auto apply = [=](double x) {
        const double y = function(x);
        return Inexact{y, std::abs(y) + floor};
    };
    return {names, "self", [=](const Call& call) { return mapElements(call, apply, *Promoted(call, "self")); }};
}

double limited(double x, double low, double high) {
    return std::isnan(low) || std::isnan(high) ? NAN : std::min(std::max(x, low), high);
}

OpRule clamping(std::string_view names, std::string_view parameters, std::string_view low, std::string_view high,
                double lowest, double highest) {
    const auto run = [=](const Call& call) {
        const auto bound = [&](std::string_view name, double fallback) {
            return call.has(name) && call.dtypeOf(name) ? *Promoted(call, name) : call.operand(name, fallback);
        };
        return mapElements(
            call, [](double x, double a, double b) { return limited(x, a, b); }, *Promoted(call, "self"),
            bound(low, lowest), bound(high, highest));
    };
    const auto without = [=](std::string_view name, double fallback, double endless) {
        return [=](const Call& call) {
            require(call.has(name) || std::isfinite(fallback));
            return call.with(name, endless).run();
        };
    };
    return withNarrowIntegers({names, parameters, run})
        .with(Trait::Clamps)
        .mistakenFor("it ignores the lower limit", without(low, lowest, -INFINITY))
        .mistakenFor("it ignores the upper limit", without(high, highest, INFINITY));
}

double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

Inexact timesSigmoid(double factor, double x) {
    const double y = factor * sigmoid(x);
    return {y, y * (2 + limited(-x, 0, 100))};
}

/// A kernel that reads the exponent's bits takes infinity for a number near the largest float.
Inexact logarithmOfBits(double x) {
    constexpr double ofInfinity = 127.5 * std::numbers::ln2;
    const double y = x == INFINITY ? ofInfinity : std::log(x);
    return {y, 1 + std::abs(y)};
}

Results gelu(const Call& call) {
    const bool approximate = call.text("approximate") == "tanh";
    const auto apply = [=](double x) {
        const double gate = approximate ? std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))
                                        : std::erf(x / std::numbers::sqrt2);
        return Inexact{x / 2 * (1 + gate), x};  // 1 + gate cancels for negative x
    };
    return mapElements(call, apply, call.tensor("self"));
}

Results leaky(const Call& call, const Array& slopes) {
    return mapElements(
        call,
        [](double x, double slope) {
            return x < 0 ? Inexact{slope * x, slope * x} : Inexact{x, 0};
        },
        call.tensor("self"), slopes);
}

Results prelu(const Call& call) {
    Array slopes = call.tensor("weight");
    if (slopes.count() == 1) slopes.shape = {};
    if (slopes.rank() == 1) slopes.shape.resize(std::max(call.tensor("self").rank() - 1, 1), 1);
    return leaky(call, slopes);
}

Results exponentialUnit(const Call& call, double alpha, double scale, double inputScale) {
    const auto apply = [=](double x) {
        return x > 0 ? Inexact{scale * x, scale * x}
                     : Inexact{scale * alpha * std::expm1(inputScale * x), scale * alpha};
    };
    return mapElements(call, apply, call.tensor("self"));
}

Results softplus(const Call& call) {
    const double beta = call.number("beta", 1);
    const double threshold = call.number("threshold", 20);
    const auto apply = [=](double x) {
        const double y = beta * x > threshold ? x : std::log1p(std::exp(beta * x)) / beta;
        return Inexact{y, combined(y, 1 / beta)};
    };
    return mapElements(call, apply, call.tensor("self"));
}

Results logit(const Call& call) {
    const double epsilon = call.number("eps", -1);
    const auto apply = [=](double given) {
        const double x = epsilon < 0 ? given : given < epsilon ? epsilon : std::min(given, 1 - epsilon);
        const double y = std::log(x / (1 - x));
        // The upper limit is itself rounded, and the subtraction from 1 then cancels.
        return Inexact{y, std::abs(y) + 2 + (x == given ? 0 : 1 / (1 - x))};
    };
    return mapElements(call, apply, call.tensor("self"));
}

Results glu(const Call& call) {
    const Array& input = call.tensor("self");
    const int axis = call.axis("dim", input.rank(), -1);
    require(input.rank() > 0 && std::ssize(call.shape()) == input.rank());
    const Shape strides = rowMajorStrides(input.shape);
    return mapElements(call, timesSigmoid, strided(input, call.shape(), strides),
                       strided(input, call.shape(), strides, call.shape()[axis] * strides[axis]));
}

/// Mobile networks spend much of their time here, so the formula is inlined.
Results hardSwish(const Call& call) {
    const auto formula = [](double x) { return Inexact{x * limited(x + 3, 0, 6) / 6, 1.5 * x}; };
    return mapElements(call, formula, *Promoted(call, "self"));
}

}  // namespace

OpRules activationOps() {
    constexpr Trait risky = Trait::MakesNan;
    constexpr std::string_view overflows = "it gives NaN for large inputs, as when an exponential overflows float32";
    constexpr auto isZero = [](double x) { return x == 0; };
    OpRules rules = allElementwise({
        library("reciprocal", [](double x) { return 1 / x; }).with(risky).mistakenFor("it gives NaN for 0, not infinity", givingNanWhere(isZero)),
        library("sqrt", [](double x) { return std::sqrt(x); }).with(risky).mistakenFor("it gives NaN for 0", givingNanWhere(isZero))
            .mistakenFor("it gives NaN for infinity", givingNanWhere([](double x) { return x == INFINITY; }))
            .mistakenFor("it gives 0 for a negative number, not NaN", mapping([](double x) { return Inexact{x < 0 ? 0 : std::sqrt(x), std::sqrt(std::abs(x))}; })),
        library("rsqrt", [](double x) { return 1 / std::sqrt(x); }).with(risky).mistakenFor("it gives NaN for 0, not infinity", givingNanWhere(isZero)),
        library("square", [](double x) { return x * x; }).inFamily("pow"),
        library("tanh", [](double x) { return std::tanh(x); }).with(risky)
            .mistakenFor(overflows, givingNanWhere([](double x) { return x > largestFloatExponent / 2; }))
            .mistakenFor(overflows, givingNanWhere([](double x) { return std::abs(x) > largestFloatExponent; })),
        library("erf", [](double x) { return std::erf(x); }),
        library("tan", [](double x) { return std::tan(x); }),
        library("atan", [](double x) { return std::atan(x); }),
        library("cosh", [](double x) { return std::cosh(x); }),
        library("sinh", [](double x) { return std::sinh(x); }, 1),
        library("asin", [](double x) { return std::asin(x); }, 1).with(risky),
        library("acos", [](double x) { return std::acos(x); }, 1).with(risky),
        library("asinh", [](double x) { return std::asinh(x); }, 1).with(risky),
        library("acosh", [](double x) { return std::acosh(x); }, 1).with(risky),
        library("atanh", [](double x) { return std::atanh(x); }, 1).with(risky),
        library("sin", [](double x) { return std::sin(x); }, 1),
        library("cos", [](double x) { return std::cos(x); }, 1),
        library("log", [](double x) { return std::log(x); }, 1).with(risky).mistakenFor("it gives NaN for 0, not minus infinity", givingNanWhere(isZero))
            .mistakenFor("it gives 88 for infinity", mapping(logarithmOfBits)),
        library("log2", [](double x) { return std::log2(x); }, 1).with(risky),
        library("log10", [](double x) { return std::log10(x); }, 1).with(risky),
        library("log1p", [](double x) { return std::log1p(x); }, 1).with(risky),
        library("expm1", [](double x) { return std::expm1(x); }, 1),
        {"exp", "self", mapping([](double x) {
             const double y = std::exp(x);
             return Inexact{y, y * combined(1.0, x)};
         })},
        OpRule{"logit", "self eps", logit}.with(risky).mistakenFor("it ignores eps", withNumber("eps", -1, -1)),

        clamping("relu", "self", "min", "max", 0, INFINITY)
            .mistakenFor("it turns a NaN into 0", mapping([](double x) { return std::fmax(x, 0.0); })),
        clamping("hardtanh", "self min_val max_val", "min_val", "max_val", -1, 1),
        clamping("relu6", "self", "min_val", "max_val", 0, 6).inFamily("hardtanh"),
        clamping("clamp", "self min max", "min", "max", -INFINITY, INFINITY),
        clamping("clamp_min", "self min", "min", "max", -INFINITY, INFINITY).inFamily("clamp"),
        clamping("clamp_max", "self max", "min", "max", -INFINITY, INFINITY).inFamily("clamp"),
        OpRule{"sigmoid", "self", mapping([](double x) { return timesSigmoid(1, x); })}
            .with(risky)
            .mistakenFor(overflows, givingNanWhere([](double x) { return x > largestFloatExponent; })),
        OpRule{"silu", "self", mapping([](double x) { return timesSigmoid(x, x); })}.with(risky),
        OpRule{"log_sigmoid", "self", mapping([](double x) { return Inexact{std::min(x, 0.0) - std::log1p(std::exp(-std::abs(x))), 1 - std::min(x, 0.0)}; })}.with(risky),
        OpRule{"mish", "self", mapping([](double x) { return Inexact{x * std::tanh(std::log1p(std::exp(x))), 2 * x}; })}.with(risky),
        OpRule{"hardsigmoid", "self", mapping([](double x) { return Inexact{limited(x + 3, 0, 6) / 6, 1}; })}
            .mistakenFor("it has a slope of 0.2, not 1/6", mapping([](double x) { return Inexact{limited(0.2 * x + 0.5, 0, 1), 1}; })),
        OpRule{"hardswish", "self", hardSwish}
            .mistakenFor("it computes the smooth swish", mapping([](double x) { return timesSigmoid(x, x); })),
        OpRule{"leaky_relu", "self negative_slope", [](const Call& c) { return leaky(c, c.operand("negative_slope", 0.01)); }}
            .mistakenFor("it uses the default slope of 0.01", withNumber("negative_slope", 0.01, 0.01))
            .mistakenFor("it has no negative slope", withNumber("negative_slope", 0, 0.01)),
        {"prelu", "self weight", prelu},
        OpRule{"gelu", "self approximate", gelu}
            .with(risky)
            .mistakenFor("it uses the tanh form of GELU", withMode("approximate", "none", "tanh"))
            .mistakenFor("it uses the exact form of GELU, not the tanh form", withMode("approximate", "tanh", "none"))
            .mistakenFor("it uses the sigmoid form of GELU", mapping([](double x) { return timesSigmoid(x, 1.702 * x); })),
        OpRule{"elu", "self alpha scale input_scale",
               [](const Call& c) { return exponentialUnit(c, c.number("alpha", 1), c.number("scale", 1), c.number("input_scale", 1)); }}
            .mistakenFor("it ignores alpha", withNumber("alpha", 1, 1))
            .mistakenFor("it ignores scale", withNumber("scale", 1, 1))
            .mistakenFor("it ignores input_scale", withNumber("input_scale", 1, 1)),
        OpRule{"selu", "self", [](const Call& c) { return exponentialUnit(c, 1.6732632423543772, 1.0507009873554805, 1); }}.inFamily("elu"),
        OpRule{"softplus", "self beta threshold", softplus}.with(risky).mistakenFor("it ignores beta", withNumber("beta", 1, 1)),
    });
    rules.push_back({"glu", "self dim", glu});
    return rules;
}

}  // namespace etscope
