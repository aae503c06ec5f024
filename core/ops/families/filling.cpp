#include <algorithm>
#include <cmath>

#include "core/ops/families/families.h"

// Ops that make elements: padding, repeats, constants and ranges.
namespace etscope {
namespace {

Array fillValue(const Call& call, std::string_view name, double fallback) {
    Array value = call.operand(name, fallback);
    if (call.has(name)) convert(value, isFloat(call.operandDtype(name)), call.dtype());
    return value;
}

std::string_view paddingModeOf(const Call& call) {
    if (call.has("mode")) return call.text("mode");
    if (call.op().starts_with("reflection")) return "reflect";
    if (call.op().starts_with("replication")) return "replicate";
    return "constant";
}

Results pad(const Call& call) {
    const std::string_view mode = paddingModeOf(call);
    const Array& source = call.tensor("self");
    Shape amounts = call.integers(call.has("pad") ? "pad" : "padding");
    amounts.resize(2 * source.shape.size());
    const bool swapped = call.flag("!swapped");
    const auto sourceOf = [&](int axis, std::int64_t index) {
        const std::int64_t from =
            index - amounts[2 * (source.rank() - 1 - axis) + (swapped ? 1 : 0)];  // listed from the last axis
        const std::int64_t last = source.shape[axis] - 1;
        if (mode == "reflect") return last - std::abs(last - std::abs(from));
        if (mode == "symmetric") return from < 0 ? -1 - from : from > last ? 2 * last + 1 - from : from;
        if (mode == "circular") return from < 0 ? from + last + 1 : from > last ? from - last - 1 : from;
        return mode == "replicate" ? std::min(std::max<std::int64_t>(from, 0), last) : from;
    };
    return one(remapped(source, call.shape(), sourceOf, fillValue(call, "value", 0).values[0]));
}

OpRule padding(std::string_view names, std::string_view parameters) {
    return OpRule{names, parameters, pad}.mistakenFor("it swaps the padding before an axis with that after it",
                                                      slipping("!swapped"));
}

Evaluate paddedAs(const char* mode) {
    return [=](const Call& call) { return call.with("mode", std::string(mode)).run(); };
}

Results repeat(const Call& call) {
    Array source = call.tensor("self");
    const Shape& shape = call.shape();
    require(std::ssize(shape) >= source.rank() && (source.count() > 0 || elementCount(shape) == 0));
    source.shape.insert(source.shape.begin(), shape.size() - source.rank(), 1);
    const bool interleaves = call.flag("!interleaves");
    return one(remapped(source, shape, [&](int axis, std::int64_t index) {
        return interleaves ? index * source.shape[axis] / shape[axis] : index % source.shape[axis];
    }));
}

Results triangle(const Call& call) {
    Array result = call.tensor("self");
    require(result.rank() >= 2);
    const std::int64_t diagonal = call.integer("diagonal", 0);
    const bool lower = call.op() == "tril";
    for (std::int64_t at = 0; at < result.count(); ++at) {
        const std::int64_t above =
            at % result.shape.back() - at / result.shape.back() % result.shape[result.rank() - 2];
        if (lower ? above > diagonal : above < diagonal) result.values[at] = 0;
    }
    return one(std::move(result));
}

OpRule filled(std::string_view names, std::string_view parameters, std::string_view with, double fallback = 0) {
    return withNarrowIntegers({names, parameters, [=](const Call& call) {
                                   Array source = fillValue(call, with, fallback);
                                   return one(source.shape == call.shape() ? std::move(source)
                                                                           : broadcastTo(source, call.shape()));
                               }});
}

Results range(const Call& call) {
    Array result = blank(call, call.shape());
    // Kernels disagree on a range of integers whose start or step has a fraction.
    const auto given = [&](const char* name, double fallback) {
        return isFloat(call.dtype()) ? call.number(name, fallback) : std::trunc(call.number(name, fallback));
    };
    const double start = given("start", 0);
    const double step = given("step", 1);
    const bool whole = start == call.number("start", 0) && step == call.number("step", 1);
    for (std::int64_t i = 0; i < result.count(); ++i)
        put(result, i, start + static_cast<double>(i) * step,
            whole ? call.rounding.sigma * combined(start, static_cast<double>(i) * step) : INFINITY);
    return one(std::move(result));
}

}  // namespace

Array remapped(const Array& source, const Shape& shape, const std::function<std::int64_t(int, std::int64_t)>& sourceOf,
               double fill) {
    Array result(shape);
    require(result.rank() == source.rank());
    if (result.values.empty() || result.rank() == 0) return result.rank() == 0 ? source : result;
    const Shape strides = rowMajorStrides(source.shape);
    std::vector<Shape> offsets(shape.size());
    for (int axis = 0; axis < source.rank(); ++axis) {
        for (std::int64_t index = 0; index < shape[axis]; ++index) {
            const std::int64_t from = sourceOf(axis, index);
            offsets[axis].push_back(from < 0 || from >= source.shape[axis] ? -1 : from * strides[axis]);
        }
    }
    const Shape outer(shape.begin(), shape.end() - 1);
    Shape index(outer.size());
    for (auto next = result.values.begin(); next != result.values.end(); advance(index, outer)) {
        std::int64_t line = 0;
        for (std::size_t axis = 0; axis < outer.size() && line >= 0; ++axis)
            line = offsets[axis][index[axis]] < 0 ? -1 : line + offsets[axis][index[axis]];
        for (const std::int64_t offset : offsets.back())
            *next++ = line < 0 || offset < 0 ? fill : source.values[line + offset];
    }
    return result;
}

OpRules fillingOps() {
    constexpr std::string_view zeros = "it pads with zeros, not with the given value";
    return {
        padding("constant_pad_nd", "self pad value")
            .with(Trait::Copies | Trait::Fills)
            .mistakenFor(zeros, withNumber("value", 0, 0)),
        padding("pad", "self pad mode value")
            .with(Trait::Copies | Trait::Fills)
            .inFamily("constant_pad_nd")
            .mistakenFor(zeros, withNumber("value", 0, 0)),
        padding("reflection_pad1d reflection_pad2d reflection_pad3d", "self padding")
            .mistakenFor("its mirror image includes the edge", paddedAs("symmetric"))
            .mistakenFor("it repeats the edge instead of reflecting", paddedAs("replicate")),
        padding("replication_pad1d replication_pad2d replication_pad3d", "self padding")
            .mistakenFor("it reflects instead of repeating the edge", paddedAs("reflect")),
        OpRule{"repeat", "self repeats", repeat}
            .with(Trait::Copies)
            .mistakenFor("it repeats each element in place, not the whole tensor", slipping("!interleaves")),
        OpRule{"tril triu", "self diagonal", triangle}.mistakenFor("it ignores diagonal", withNumber("diagonal", 0, 0)),
        filled("expand_copy expand expand_as", "self size", "self")
            .with(Trait::Copies | Trait::KeepsValues)
            .inFamily("expand_copy"),
        filled("copy", "self src", "src").with(Trait::Copies),
        filled("fill", "self value", "value").with(Trait::Fills),
        filled("full", "size fill_value", "fill_value").with(Trait::Fills),
        filled("full_like", "self fill_value", "fill_value").with(Trait::Fills),
        filled("scalar_tensor", "s", "s").with(Trait::Fills),
        filled("zeros zeros_like new_zeros", "size", "fill_value", 0),
        filled("ones ones_like new_ones", "size", "fill_value", 1),
        withNarrowIntegers({"arange", "start end step", range}),
        withNarrowIntegers({"arange.out", "end", range}),
        OpRule{"rand randn rand_like randn_like randint randperm empty empty_like empty_strided bernoulli multinomial "
               "normal uniform exponential native_dropout poisson"}
            .with(Trait::Random),
    };
}

}  // namespace etscope
