#include "core/analysis/replay/array.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {

Array::Array(Shape sizes, bool inexact) : shape(std::move(sizes)) {
    const std::int64_t count = elementCount(shape);
    if (count > limits::replayElements) fail("a tensor of {} elements is too large to replay", grouped(count));
    values.resize(count);
    if (inexact) noise.resize(count);
}

Array toArray(const Tensor& tensor) {
    Array array(tensor.shape());
    tensor.read(0, array.values);
    return array;
}

Tensor toTensor(Array array) {
    return Tensor::owning(DType::Float64, std::move(array.shape), std::move(array.values));
}

Array strided(const Array& source, const Shape& shape, const Shape& strides, std::int64_t offset) {
    Array result(shape, !source.noise.empty());
    if (result.values.empty()) return result;
    auto lowest = static_cast<double>(offset);
    double highest = lowest;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        (strides[axis] < 0 ? lowest : highest) +=
            static_cast<double>(shape[axis] - 1) * static_cast<double>(strides[axis]);
    }
    if (lowest < 0 || highest >= static_cast<double>(source.count()))
        fail("its arguments reach outside a tensor of shape {}", formatList(source.shape));
    const std::int64_t length = shape.empty() ? 1 : shape.back();
    const std::int64_t step = shape.empty() ? 0 : strides.back();
    const Shape outer(shape.begin(), shape.end() - (shape.empty() ? 0 : 1));
    Shape index(outer.size());
    for (std::int64_t to = 0; to < result.count(); to += length, advance(index, outer)) {
        std::int64_t from = offset;
        for (std::size_t axis = 0; axis < outer.size(); ++axis) from += index[axis] * strides[axis];
        for (std::int64_t i = 0; i < length; ++i) result.values[to + i] = source.values[from + i * step];
        for (std::int64_t i = 0; i < length && !source.noise.empty(); ++i)
            result.noise[to + i] = source.noise[from + i * step];
    }
    return result;
}

Array permuted(const Array& source, const Shape& order) {
    const Shape own = rowMajorStrides(source.shape);
    Shape shape;
    Shape strides;
    for (const std::int64_t axis : order) {
        shape.push_back(source.shape[axis]);
        strides.push_back(own[axis]);
    }
    return strided(source, shape, strides);
}

Shape broadcastShape(const Shape& a, const Shape& b) {
    Shape result = a.size() >= b.size() ? a : b;
    const Shape& shorter = a.size() >= b.size() ? b : a;
    for (std::size_t i = 1; i <= shorter.size(); ++i) {
        std::int64_t& size = result[result.size() - i];
        const std::int64_t other = shorter[shorter.size() - i];
        if (size != other && size != 1 && other != 1)
            fail("the shapes {} and {} do not broadcast", formatList(a), formatList(b));
        if (size == 1) size = other;
    }
    return result;
}

Array broadcastTo(const Array& source, const Shape& shape) {
    if (source.shape == shape) return source;
    if (broadcastShape(source.shape, shape) != shape)
        fail("the shape {} does not broadcast to {}", formatList(source.shape), formatList(shape));
    Shape strides = rowMajorStrides(source.shape);
    for (std::size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= source.shape[axis] == 1 ? 0 : 1;
    strides.insert(strides.begin(), shape.size() - strides.size(), 0);
    return strided(source, shape, strides);
}

}  // namespace etscope
