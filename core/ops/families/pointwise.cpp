#include "core/ops/families/pointwise.h"

#include <algorithm>

#include "core/base/parallel.h"

namespace etscope {
namespace {

/// The rank of a dtype's kind in promotion: 0 for bool, 1 for an integer and 2 for a float.
int kindOf(DType dtype) {
    if (isFloat(dtype)) return 2;
    return dtype == DType::Bool ? 0 : 1;
}

DType promotedDtype(DType a, DType b) {
    if (kindOf(a) != kindOf(b)) return kindOf(a) > kindOf(b) ? a : b;
    if (a == b) return a;
    if (sizeOf(a) != sizeOf(b)) return sizeOf(a) > sizeOf(b) ? a : b;
    if (isFloat(a)) return DType::Float32;
    return sizeOf(a) == 1 ? DType::Int16 : DType::Int64;
}

}  // namespace

Promoted::Promoted(const Call& call, std::string_view name, DType dtype) {
    const std::optional<DType> own = call.dtypeOf(name);
    const bool narrows = narrowsIntegers(call) && !isFloat(call.operandDtype(name));
    // Only a scalar or a 0-dim tensor can be of a wider dtype than the one it is promoted to.
    const bool rounds = own && !isFloat(*own) && isFloat(dtype) && dtype != DType::Float64;
    if (own && !narrows && !rounds && (isFloat(dtype) || call.tensor(name).rank() > 0)) {
        shared_ = &call.tensor(name);
        return;
    }
    own_ = call.operand(name);
    if (own_.rank() == 0 && sizeOf(dtype) < 8) convert(own_, isFloat(call.operandDtype(name)), dtype);
    if (narrows) narrowsIntegers(call, &own_);
    if (rounds && (own_.rank() > 0 || sizeOf(dtype) > 2)) {
        for (double& value : own_.values) value = roundTo(dtype, value);
    }
}

DType commonDtype(const Call& call, std::string_view a, std::string_view b) {
    // A tensor with axes outranks a 0-dim one, and that a scalar, unless the other is of a higher kind.
    const auto standing = [&](std::string_view name) {
        return !call.dtypeOf(name) ? 0 : call.described(name).rank() == 0 ? 1 : 2;
    };
    if (standing(a) < standing(b)) std::swap(a, b);
    const DType first = call.operandDtype(a);
    const DType second = call.operandDtype(b);
    if (standing(a) == standing(b)) return promotedDtype(first, second);
    return kindOf(second) > kindOf(first) ? second : first;
}

Array valuesAs(const Call& call, std::string_view name, DType dtype) {
    Array values = *Promoted(call, name, dtype);
    if (isFloat(dtype) && call.dtypeOf(name) != dtype) {
        for (double& value : values.values) value = roundTo(dtype, value);
    }
    return values;
}

void forEachStretch(const Shape& shape, std::span<const Array* const> operands, const Stretch& stretch) {
    constexpr std::int64_t piece = 1024;
    constexpr std::int64_t share = 128 * piece;
    const std::int64_t total = elementCount(shape);
    std::vector<Tensor> views;
    for (const Array* operand : operands) views.push_back(broadcastView(viewOf(*operand), shape));
    parallelFor((total + share - 1) / share, [&](std::int64_t task) {
        std::array<std::vector<double>, 3> spread;
        std::array<const double*, 3> values{};
        for (std::int64_t at = task * share; at < std::min(total, (task + 1) * share); at += piece) {
            const std::int64_t count = std::min(piece, total - at);
            for (std::size_t i = 0; i < operands.size(); ++i) {
                if (operands[i]->count() == total) {
                    values[i] = &operands[i]->values[at];
                    continue;
                }
                spread[i].resize(count, operands[i]->values[0]);
                if (operands[i]->count() > 1) views[i].read(at, spread[i]);
                values[i] = spread[i].data();
            }
            stretch(at, count, values.data());
        }
    });
}

Evaluate mapping(double (*function)(double)) {
    return [=](const Call& call) { return mapElements(call, function, *Promoted(call, "self", DType::Float64)); };
}

Evaluate mapping(Inexact (*function)(double)) {
    return [=](const Call& call) { return mapElements(call, function, *Promoted(call, "self")); };
}

Evaluate mapping(double (*function)(double, double)) {
    return [=](const Call& call) {
        return mapElements(call, function, *Promoted(call, "self"), *Promoted(call, "other"));
    };
}

Evaluate mapping(Inexact (*function)(double, double)) {
    return [=](const Call& call) {
        return mapElements(call, function, *Promoted(call, "self"), *Promoted(call, "other"));
    };
}

Evaluate givingNanWhere(bool (*test)(double)) {
    return [=](const Call& call) {
        Results results = call.run();
        const Array input = broadcastTo(call.operand("self"), results[0].shape);
        require(isFloat(call.dtype()) && std::ranges::any_of(input.values, test));
        for (std::int64_t at = 0; at < input.count(); ++at) {
            if (test(input.values[at])) put(results[0], at, NAN, 0);
        }
        return results;
    };
}

OpRules allElementwise(OpRules rules) {
    for (OpRule& rule : rules) rule.traits = rule.traits | Trait::Elementwise;
    return rules;
}

}  // namespace etscope
