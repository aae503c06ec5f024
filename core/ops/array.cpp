#include "core/ops/array.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/base/system.h"
#include "core/base/text.h"

namespace etscope {

namespace {

void resizeLarge(std::vector<double>& values, std::size_t count) {
    values.reserve(count);
    useLargePages(values.data(), count * sizeof(double));
    values.resize(count);
}

}  // namespace

Array::Array(Shape sizes, bool inexact) : shape(std::move(sizes)) {
    const std::int64_t count = elementCount(shape);
    if (count > limits::replayElements) fail("a tensor of {} elements is too large to replay", grouped(count));
    resizeLarge(values, count);
    if (inexact) addRoomForNoise();
}

void Array::addRoomForNoise() {
    resizeLarge(noise, values.size());
}

Array toArray(const Tensor& tensor) {
    Array array(tensor.shape());
    forEachShare(array.values.size(), [&](std::size_t first, std::size_t count) {
        tensor.read(static_cast<std::int64_t>(first), std::span(array.values).subspan(first, count));
    });
    return array;
}

Tensor toTensor(Array array) {
    return Tensor::owning(DType::Float64, std::move(array.shape), std::move(array.values));
}

Tensor viewOf(const Array& array) {
    const Bytes bytes(reinterpret_cast<const std::uint8_t*>(array.values.data()), array.values.size() * sizeof(double));
    // An Array that was never filled, such as a result that an op does not give, has no shape either.
    return Tensor(DType::Float64, array.values.empty() && array.shape.empty() ? Shape{0} : array.shape)
        .over(bytes, nullptr);
}

Array strided(const Array& source, const Shape& shape, const Shape& strides, std::int64_t offset) {
    Array result(shape, !source.noise.empty());
    if (result.values.empty()) return result;
    auto lowest = static_cast<double>(offset);
    double highest = lowest;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        double& bound = strides[axis] < 0 ? lowest : highest;
        bound += static_cast<double>(shape[axis] - 1) * static_cast<double>(strides[axis]);
    }
    if (lowest < 0 || highest >= static_cast<double>(source.count()))
        fail("its arguments reach outside a tensor of shape {}", formatList(source.shape));
    // Axes that continue each other in the source are walked as one.
    Shape sizes = {1};
    Shape steps = {0};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == 1) continue;
        if (sizes.back() > 1 && steps.back() != strides[axis] * shape[axis]) {
            sizes.push_back(1);
            steps.push_back(0);
        }
        sizes.back() *= shape[axis];
        steps.back() = strides[axis];
    }
    const std::int64_t length = sizes.back();
    const std::int64_t step = steps.back();
    sizes.pop_back();
    Shape index(sizes.size());
    const auto copyLine = [=](const double* from, double* to) {
        for (std::int64_t i = 0; i < length; ++i) to[i] = from[i * step];
    };
    for (std::int64_t to = 0; to < result.count(); to += length) {
        const std::int64_t from = std::inner_product(index.begin(), index.end(), steps.begin(), offset);
        copyLine(&source.values[from], &result.values[to]);
        if (!source.noise.empty()) copyLine(&source.noise[from], &result.noise[to]);
        advance(index, sizes);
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
    if (source.shape == shape) {
        Array copy(shape, !source.noise.empty());
        std::ranges::copy(source.values, copy.values.begin());
        std::ranges::copy(source.noise, copy.noise.begin());
        copy.independent = source.independent;
        return copy;
    }
    if (broadcastShape(source.shape, shape) != shape)
        fail("the shape {} does not broadcast to {}", formatList(source.shape), formatList(shape));
    if (source.count() == 1 && source.noise.empty() && std::bit_cast<std::uint64_t>(source.values[0]) == 0)
        return Array(shape);
    Shape strides = rowMajorStrides(source.shape);
    for (std::size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= source.shape[axis] == 1 ? 0 : 1;
    strides.insert(strides.begin(), shape.size() - strides.size(), 0);
    return strided(source, shape, strides);
}

}  // namespace etscope
