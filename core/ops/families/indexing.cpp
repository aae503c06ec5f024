#include <algorithm>
#include <cmath>
#include <deque>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/ops/families/families.h"

namespace etscope {
namespace {

/// An index that may count from the end.
std::int64_t position(double index, std::int64_t size) {
    if (!(index >= -static_cast<double>(size) && index < static_cast<double>(size)))
        fail("it uses the index {} on an axis of size {}", index, size);
    return static_cast<std::int64_t>(index) + (index < 0 ? size : 0);
}

/// For each element that `indices` select from a tensor of `shape`, its row-major position there. Null keeps an axis.
Array selection(const Shape& shape, std::vector<const Array*> indices) {
    require(indices.size() <= shape.size());
    indices.resize(shape.size());
    const Shape strides = rowMajorStrides(shape);
    Shape chosen;
    std::vector<int> indexed;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (!indices[axis]) continue;
        chosen = broadcastShape(chosen, indices[axis]->shape);
        indexed.push_back(axis);
    }
    Array starts(chosen);
    for (const int axis : indexed) {
        const Array spread = broadcastTo(*indices[axis], chosen);
        for (std::int64_t i = 0; i < starts.count(); ++i)
            starts.values[i] += static_cast<double>(position(spread.values[i], shape[axis]) * strides[axis]);
    }
    // Adjacent indexed axes are replaced where they stand; scattered ones move to the front.
    const int place =
        !indexed.empty() && indexed.back() - indexed.front() + 1 == std::ssize(indexed) ? indexed.front() : 0;
    Shape kept;
    Shape keptStrides;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (!indices[axis]) {
            kept.push_back(shape[axis]);
            keptStrides.push_back(strides[axis]);
        }
    }
    kept.insert(kept.begin() + place, starts.count());
    keptStrides.insert(keptStrides.begin() + place, 0);
    Array result(kept);
    Shape index(kept.size());
    for (double& at : result.values) {
        at = starts.values[index[place]];
        for (std::size_t axis = 0; axis < kept.size(); ++axis)
            at += static_cast<double>(index[axis] * keptStrides[axis]);
        advance(index, kept);
    }
    result.shape.insert(result.shape.erase(result.shape.begin() + place), chosen.begin(), chosen.end());
    return result;
}

/// The row-major positions of the elements that are not zero.
Array placesOf(const Array& mask) {
    Array places;
    for (std::int64_t at = 0; at < mask.count(); ++at) {
        if (mask.values[at] != 0) places.values.push_back(static_cast<double>(at));
    }
    places.shape = {places.count()};
    return places;
}

/// The indices of the elements that are not zero, one row for each.
Array nonZero(const Array& mask) {
    const Array places = placesOf(mask);
    Array indices(Shape{places.count(), mask.rank()});
    for (std::int64_t i = 0; i < places.count(); ++i)
        std::ranges::copy(unravel(static_cast<std::int64_t>(places.values[i]), mask.shape),
                          indices.values.begin() + i * mask.rank());
    return indices;
}

/// The selection of a call's `indices`. A mask among them stands for the indices of its true elements.
Array indexedPlaces(const Call& call, const Shape& shape) {
    const std::vector<DType> dtypes = call.dtypesOf("indices");
    auto dtype = dtypes.begin();
    std::deque<Array> ofMasks;
    std::vector<const Array*> indices;
    for (const Array* given : call.tensors("indices")) {
        const DType own = given ? *dtype++ : DType::Int64;
        if (own != DType::Bool && own != DType::UInt8) {
            indices.push_back(given);
            continue;
        }
        require(given->rank() > 0);
        const Array found = nonZero(*given);
        for (int axis = 0; axis < given->rank(); ++axis)
            indices.push_back(&ofMasks.emplace_back(strided(found, {found.shape[0]}, {given->rank()}, axis)));
    }
    return selection(shape, indices);
}

Results take(const Array& source, Array places) {
    for (double& value : places.values) value = source.values[static_cast<std::size_t>(value)];
    return one(std::move(places));
}

/// Reads whole rows, and so decodes no more of a large table than it needs.
Results lookUp(const Tensor& table, const Array& indices) {
    require(table.rank() > 0);
    const std::int64_t width = elementCount(std::span(table.shape()).subspan(1));
    Array result(Shape{indices.count(), width});
    for (std::int64_t i = 0; i < indices.count(); ++i)
        table.read(position(indices.values[i], table.shape()[0]) * width,
                   std::span(result.values).subspan(i * width, width));
    result.shape = indices.shape;
    result.shape.insert(result.shape.end(), table.shape().begin() + 1, table.shape().end());
    return one(std::move(result));
}

Results indexWithTensors(const Call& call) {
    const std::vector<const Array*> indices = call.tensors("indices");
    if (indices.size() == 1 && indices[0] && sizeOf(call.dtypesOf("indices")[0]) > 1)
        return lookUp(call.stored("self"), *indices[0]);
    const Array source = toArray(call.stored("self"));
    return take(source, indexedPlaces(call, source.shape));
}

Results indexSelect(const Call& call) {
    const Tensor source = storedReals(call, "self");
    const int axis = call.axis("dim", source.rank());
    if (axis == 0) return lookUp(source.rank() == 0 ? source.reshaped({1}) : source, call.tensor("index"));
    std::vector<const Array*> indices(axis + 1);
    indices.back() = &call.tensor("index");
    return take(call.tensor("self"), selection(source.shape(), indices));
}

/// Writes or adds each of the values, which are as many as the places.
Results store(const Call& call, const Array& places, const Array& values, bool adds) {
    Array result = call.tensor("self");
    if (adds) {
        accumulate(result, places.values, values.values, call.rounding);
        return one(std::move(result));
    }
    // Which of two writes to one place wins is not defined. A variant has made its choice.
    const bool inOrder = call.flag("!overwrites");
    std::vector<bool> written(result.values.size());
    for (std::int64_t i = 0; i < places.count(); ++i) {
        const auto at = static_cast<std::int64_t>(places.values[i]);
        if (written[at] && result.values[at] != values.values[i] && !inOrder) leaveOpen(result, at);
        result.values[at] = values.values[i];
        written[at] = true;
    }
    return one(std::move(result));
}

Results indexPut(const Call& call) {
    const Array places = indexedPlaces(call, call.described("self").shape());
    Array given = call.tensor("values");
    while (given.rank() > places.rank() && given.shape[0] == 1) given.shape.erase(given.shape.begin());
    require(call.flag("accumulate") || !call.flag("!overwrites"));
    return store(call, places, broadcastTo(given, places.shape), call.flag("accumulate") && !call.flag("!overwrites"));
}

/// The positions in `self` that `index` names along `dim`; along the other axes, each element keeps its own index.
Array gatheredPlaces(const Call& call) {
    Shape shape = call.described("self").shape();
    Array places = call.tensor("index");
    if (places.values.empty()) return places;
    if (shape.empty()) shape = {1};
    if (places.rank() == 0) places.shape = {1};
    const int axis = call.axis("dim", places.rank());
    require(places.shape.size() == shape.size());
    const Shape strides = rowMajorStrides(shape);
    Shape index(shape.size());
    for (double& value : places.values) {
        std::int64_t at = 0;
        for (int i = 0; i < places.rank(); ++i)
            at += strides[i] * position(i == axis ? value : static_cast<double>(index[i]), shape[i]);
        value = static_cast<double>(at);
        advance(index, places.shape);
    }
    return places;
}

Results scatter(const Call& call) {
    const Array places = gatheredPlaces(call);
    const std::string_view name = call.has("src") ? "src" : "value";
    Array given = call.operand(name);
    convert(given, isFloat(call.operandDtype(name)), call.dtype());
    require(call.text("reduce").empty() || call.text("reduce") == "add");
    const bool adds = (call.op() == "scatter_add" || call.has("reduce")) && !call.flag("!overwrites");
    if (places.values.empty()) return store(call, places, places, adds);
    if (given.rank() == 0) return store(call, places, broadcastTo(given, places.shape), adds);
    // The source may be larger than the index.
    require(std::ranges::equal(places.shape, given.shape, std::less_equal()));
    return store(call, places, strided(given, places.shape, rowMajorStrides(given.shape)), adds);
}

Results maskedScatter(const Call& call) {
    Array result = broadcastTo(call.tensor("self"), call.shape());
    const Array places = placesOf(broadcastTo(call.tensor("mask"), result.shape));
    const Array& source = call.tensor("source");
    require(places.count() <= source.count());
    for (std::int64_t i = 0; i < places.count(); ++i)
        result.values[static_cast<std::size_t>(places.values[i])] = source.values[i];
    return one(std::move(result));
}

Results maskedSelect(const Call& call) {
    const Shape shape = broadcastShape(call.described("self").shape(), call.described("mask").shape());
    return take(broadcastTo(call.tensor("self"), shape), placesOf(broadcastTo(call.tensor("mask"), shape)));
}

/// Each index below the number of `repeats`, that many times.
Array repeatedIndices(const Array& repeats) {
    double total = 0;
    for (const double count : repeats.values) {
        require(count >= 0 && count < 0x1p31);
        total += std::trunc(count);
    }
    Array result(Shape{static_cast<std::int64_t>(total)});
    auto next = result.values.begin();
    for (std::int64_t i = 0; i < repeats.count(); ++i)
        next = std::fill_n(next, static_cast<std::int64_t>(repeats.values[i]), static_cast<double>(i));
    return result;
}

Results repeatElements(const Call& call) {
    Array source = call.tensor("self");
    if (!call.has("dim") || source.rank() == 0) source.shape = {source.count()};
    const int axis = call.axis("dim", source.rank(), 0);
    const Array repeated = repeatedIndices(broadcastTo(call.operand("repeats"), {source.shape[axis]}));
    std::vector<const Array*> indices(axis + 1);
    indices.back() = &repeated;
    return take(source, selection(source.shape, indices));
}

}  // namespace

OpRules indexingOps() {
    constexpr std::string_view overwrites = "it overwrites where it should add";
    return {
        {"embedding", "weight indices", [](const Call& c) { return lookUp(c.stored("weight"), c.tensor("indices")); }},
        {"index", "self indices", indexWithTensors},
        {"index_select", "self dim index", indexSelect},
        {"gather", "self dim index", [](const Call& c) { return take(c.tensor("self"), gatheredPlaces(c)); }},
        OpRule{"index_put", "self indices values accumulate", indexPut}.mistakenFor(overwrites,
                                                                                    slipping("!overwrites")),
        {"scatter", "self dim index src reduce", scatter},
        OpRule{"scatter_add", "self dim index src", scatter}.mistakenFor(overwrites, slipping("!overwrites")),
        {"masked_scatter", "self mask source", maskedScatter},
        {"masked_select", "self mask", maskedSelect},
        {"nonzero", "self", [](const Call& c) { return one(nonZero(c.tensor("self"))); }},
        {"repeat_interleave.Tensor repeat_interleave.Tensor_out", "repeats",
         [](const Call& c) { return one(repeatedIndices(c.tensor("repeats"))); }},
        {"repeat_interleave.self_int repeat_interleave.self_Tensor", "self repeats dim", repeatElements},
    };
}

}  // namespace etscope
