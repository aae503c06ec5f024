#include "core/ops/families/families.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/error.h"

namespace etscope {
namespace {

constexpr std::string_view narrowDtype = "!integers as";

Evaluate integersAs(DType narrow) {
    return [=](const Call& call) {
        const auto isWider = [&](DType dtype) { return !isFloat(dtype) && sizeOf(dtype) >= (isFloat(narrow) ? 4 : 8); };
        require(isWider(call.dtype()) || isWider(call.dtypeOf("self").value_or(DType::Bool)));
        const Call narrowed = call.with(narrowDtype, static_cast<std::int64_t>(narrow));
        Results results = narrowed.run();
        if (isWider(call.dtype())) narrowsIntegers(narrowed, results.data());
        return results;
    };
}

}  // namespace

std::vector<OpRules> allFamilies() {
    return {productOps(), convolutionOps(), attentionOps(), elementwiseOps(),  activationOps(), normOps(),
            poolingOps(), resamplingOps(),  reductionOps(), orderingOps(),     indexingOps(),   movementOps(),
            fillingOps(), signalOps(),      packedOps(),    quantisationOps(), cortexMOps(),    vulkanOps()};
}

void leaveOpen(Array& result, std::int64_t at) {
    result.noise.resize(result.values.size());
    result.noise[at] = INFINITY;
}

std::optional<Tensor> permutedView(const Tensor& tensor, const Shape& order) {
    Shape shape;
    Shape strides;
    for (const std::int64_t axis : order) {
        shape.push_back(tensor.shape()[axis]);
        strides.push_back(tensor.strides()[axis]);
    }
    const Tensor view = tensor.restrided(shape, strides);
    const auto& parameters = tensor.quantisation();
    if (!parameters || parameters->scales.size() == 1) return view.withQuantisation(parameters);
    const Shape before = rowMajorStrides(tensor.shape());
    for (std::size_t i = 0; i < order.size(); ++i) {
        if (before[order[i]] != parameters->period || shape[i] != std::ssize(parameters->scales)) continue;
        auto moved = std::make_shared<Quantisation>(*parameters);
        moved->period = rowMajorStrides(shape)[i];
        return view.withQuantisation(std::move(moved));
    }
    return std::nullopt;
}

Tensor broadcastView(const Tensor& tensor, const Shape& shape) {
    require(broadcastShape(tensor.shape(), shape) == shape && !tensor.quantisation());
    Shape strides(shape.size() - tensor.rank());
    for (int axis = 0; axis < tensor.rank(); ++axis)
        strides.push_back(tensor.shape()[axis] == 1 ? 0 : tensor.strides()[axis]);
    return tensor.restrided(shape, strides);
}

Tensor storedReals(const Call& call, std::string_view name) {
    if (call.described(name).isComplex()) fail("it works on complex numbers");
    return call.stored(name);
}

double wrapped(double value, DType dtype) {
    if (dtype == DType::Bool) return value != 0 ? 1 : 0;
    if (sizeOf(dtype) == 8) return value;
    const auto range = static_cast<double>(std::int64_t{1} << (8 * sizeOf(dtype)));
    const double lowest = infoOf(dtype).isSigned ? -range / 2 : 0;
    return value - std::floor((value - lowest) / range) * range;
}

void convert(Array& array, bool fromFloat, DType to) {
    if (isFloat(to)) return;
    for (double& value : array.values) {
        const double whole = to == DType::Bool ? value : std::trunc(value);
        value = wrapped(whole, to);
        if (to != DType::Bool && ((fromFloat && value != whole) || std::abs(whole) >= 0x1p53)) value = NAN;
    }
}

Evaluate withNumber(std::string_view name, double value, double fallback) {
    return [=](const Call& call) {
        require(call.number(name, fallback) != value);
        return call.with(name, value == std::trunc(value) ? Literal(static_cast<std::int64_t>(value)) : value).run();
    };
}

Evaluate withOpposite(std::string_view name, bool fallback) {
    return [=](const Call& call) { return call.with(name, !call.flag(name, fallback)).run(); };
}

Evaluate withMode(std::string_view name, std::string_view from, std::string_view to) {
    return [=](const Call& call) {
        require(call.text(name) == from || (from == "none" && call.text(name).empty()));
        return call.with(name, std::string(to)).run();
    };
}

Evaluate slipping(std::string_view flag) {
    return [=](const Call& call) { return call.with(flag, true).run(); };
}

OpRule withNarrowIntegers(OpRule rule) {
    return std::move(rule)
        .mistakenFor("it takes integers through float32, which rounds those beyond 2^24", integersAs(DType::Float32))
        .mistakenFor("it works in int32 where the tensor is int64", integersAs(DType::Int32));
}

bool narrowsIntegers(const Call& call, Array* operand) {
    if (!call.has(narrowDtype)) return false;
    const auto dtype = static_cast<DType>(call.integer(narrowDtype));
    for (double& value : operand ? std::span(operand->values) : std::span<double>())
        value = isFloat(dtype) ? roundTo(dtype, value) : wrapped(value, dtype);
    return true;
}

Rows::Rows(const Array& source, const Shape& axes) : rows_(&source) {
    std::vector<bool> moved(source.rank(), axes.empty());
    for (const std::int64_t axis : axes) {
        if (source.rank() > 0) moved[normalAxis(axis, source.rank())] = true;
    }
    for (const bool last : {false, true}) {
        for (int axis = 0; axis < source.rank(); ++axis) {
            if (moved[axis] != last) continue;
            order_.push_back(axis);
            (last ? length_ : count_) *= source.shape[axis];
        }
    }
    if (std::ranges::is_sorted(order_)) return;
    moved_ = permuted(source, order_);
    rows_ = &moved_;
}

Shape Rows::shape(std::optional<std::int64_t> length) const {
    Shape result = rows_->shape;
    if (length && (!result.empty() || *length != 1)) {
        result.resize(std::max<std::size_t>(result.size(), 1));
        result.back() = *length;
    }
    return result;
}

Array Rows::restore(Array rows) const {
    if (rows_ != &moved_) return rows;
    Shape inverse(order_.size());
    for (std::size_t i = 0; i < order_.size(); ++i) inverse[order_[i]] = static_cast<std::int64_t>(i);
    return permuted(rows, inverse);
}

void accumulate(Array& result, std::span<const double> places, std::span<const double> terms,
                const Rounding& rounding) {
    if (rounding.kernel == Rounding::Kernel::Ignored || rounding.unit == 0) {
        for (std::size_t i = 0; i < places.size(); ++i) result.values[static_cast<std::size_t>(places[i])] += terms[i];
        return;
    }
    std::vector<std::size_t> order(places.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t i) { return places[i]; });
    result.noise.resize(result.values.size());
    for (std::size_t next = 0; next < order.size();) {
        const double place = places[order[next]];
        const auto at = static_cast<std::int64_t>(place);
        RunningSum sum(rounding);
        sum.add(result.values[at]);
        for (; next < order.size() && places[order[next]] == place; ++next) sum.add(terms[order[next]]);
        put(result, at, sum.result().value, sum.result().noise);
    }
}

int axesInName(std::string_view op) {
    const std::size_t digit = op.find_first_of("123");
    require(digit != std::string_view::npos);
    return op[digit] - '0';
}

}  // namespace etscope
