#include <algorithm>
#include <cmath>

#include "core/analysis/replay/ops/ops.h"
#include "core/base/error.h"

namespace etscope {
namespace {

/// An index that may count from the end.
std::int64_t position(double index, std::int64_t size) {
    if (!(index >= -static_cast<double>(size) && index < static_cast<double>(size)))
        fail("it uses the index {} on an axis of size {}", index, size);
    return (static_cast<std::int64_t>(index) + size) % size;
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
    require(!indexed.empty());
    Array starts(chosen);
    for (const int axis : indexed) {
        const Array spread = broadcastTo(*indices[axis], chosen);
        for (std::int64_t i = 0; i < starts.count(); ++i)
            starts.values[i] += static_cast<double>(position(spread.values[i], shape[axis]) * strides[axis]);
    }
    // Adjacent indexed axes are replaced where they stand; scattered ones move to the front.
    const int place = indexed.back() - indexed.front() + 1 == std::ssize(indexed) ? indexed.front() : 0;
    Shape kept;
    Shape keptStrides;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (!indices[axis]) kept.push_back(shape[axis]), keptStrides.push_back(strides[axis]);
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

Results take(const Array& source, const std::vector<const Array*>& indices) {
    Array result = selection(source.shape, indices);
    for (double& value : result.values) value = source.values[static_cast<std::size_t>(value)];
    return one(std::move(result));
}

std::vector<const Array*> integerIndices(const Call& call) {
    for (const DType dtype : call.dtypesOf("indices")) {
        if (dtype == DType::Bool || dtype == DType::UInt8) fail("it indexes with a mask");
    }
    return call.tensors("indices");
}

Results indexSelect(const Call& call) {
    const Array& source = call.tensor("self");
    std::vector<const Array*> indices(call.axis("dim", source.rank()) + 1);
    indices.back() = &call.tensor("index");
    return take(source, indices);
}

Results indexPut(const Call& call) {
    Array result = call.tensor("self");
    const Array places = selection(result.shape, integerIndices(call));
    Array given = call.tensor("values");
    while (given.rank() > places.rank() && given.shape[0] == 1) given.shape.erase(given.shape.begin());
    given = broadcastTo(given, places.shape);
    const bool accumulate = call.flag("accumulate");
    std::vector<bool> written(result.values.size());
    result.noise.resize(result.values.size());
    for (std::int64_t i = 0; i < places.count(); ++i) {
        const auto at = static_cast<std::size_t>(places.values[i]);
        // Which of two writes to one place wins is not defined.
        result.noise[at] = accumulate    ? combined(result.noise[at], call.rounding.sigma * result.values[at])
                           : written[at] ? INFINITY
                                         : 0;
        result.values[at] = given.values[i] + (accumulate ? result.values[at] : 0);
        written[at] = true;
    }
    return one(std::move(result));
}

Results gather(const Call& call) {
    const Array& source = call.tensor("self");
    Array result = call.tensor("index");
    const int axis = call.axis("dim", source.rank());
    require(result.rank() == source.rank() && source.rank() > 0);
    const Shape strides = rowMajorStrides(source.shape);
    Shape index(result.shape.size());
    for (double& value : result.values) {
        std::int64_t at = 0;
        for (int i = 0; i < source.rank(); ++i)
            at += strides[i] * position(i == axis ? value : static_cast<double>(index[i]), source.shape[i]);
        value = source.values[at];
        advance(index, result.shape);
    }
    return one(std::move(result));
}

}  // namespace

OpRules indexingOps() {
    return {
        {"embedding", "weight indices", [](const Call& c) { return take(c.tensor("weight"), {&c.tensor("indices")}); }},
        {"index", "self indices", [](const Call& c) { return take(c.tensor("self"), integerIndices(c)); }},
        {"index_select", "self dim index", indexSelect},
        {"index_put", "self indices values accumulate", indexPut},
        {"gather", "self dim index", gather},
    };
}

}  // namespace etscope
