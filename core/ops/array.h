#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor/tensor.h"

namespace etscope {

/// A row-major tensor of float64, as replay computes it.
struct Array {
    Shape shape;
    std::vector<double> values;
    /// For each element, the standard deviation of the error that a correct kernel may make by rounding.
    /// Empty if the result is exact; infinite for an element that has no single right value.
    std::vector<double> noise;
    /// Whether different elements round independently, so that their errors cannot share a direction.
    bool independent = false;

    Array() = default;
    /// Zeros. Throws an Error if the shape is beyond what replay holds in memory.
    explicit Array(Shape sizes, bool inexact = false);

    /// Zeros, unless it has noise already.
    void addRoomForNoise();

    int rank() const { return static_cast<int>(shape.size()); }
    std::int64_t count() const { return static_cast<std::int64_t>(values.size()); }
    double noiseAt(std::size_t i) const { return noise.empty() ? 0 : noise[i]; }
};

/// Decodes a tensor that has data; quantised ones give their real values.
Array toArray(const Tensor& tensor);
Tensor toTensor(Array array);
/// A tensor over the array's memory, which must outlive it.
Tensor viewOf(const Array& array);

/// The elements at offset + sum(index x stride) for each index of `shape`, with their noise.
/// Throws an Error if any lies outside.
Array strided(const Array& source, const Shape& shape, const Shape& strides, std::int64_t offset = 0);
/// Axis i of the result is axis order[i] of the source.
Array permuted(const Array& source, const Shape& order);
Array broadcastTo(const Array& source, const Shape& shape);
Shape broadcastShape(const Shape& a, const Shape& b);

/// Steps `index` to the next position of `shape` in row-major order.
inline void advance(Shape& index, const Shape& shape) {
    for (std::size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
}

}  // namespace etscope
