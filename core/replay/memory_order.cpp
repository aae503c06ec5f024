#include "core/replay/memory_order.h"

#include <algorithm>
#include <numeric>

namespace etscope {

std::optional<Shape> otherStrides(const Tensor& tensor) {
    if (!tensor.isRowMajor()) return rowMajorStrides(tensor.shape());
    if (tensor.rank() < 2) return std::nullopt;
    std::vector<std::uint8_t> order(tensor.rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + (tensor.rank() > 2 ? 1 : 0), order.begin() + (tensor.rank() > 2 ? 2 : 1), order.end());
    const Shape strides = stridesForOrder(tensor.shape(), order);
    return Tensor(tensor.dtype(), tensor.shape(), strides).isRowMajor() ? std::nullopt : std::optional(strides);
}

Array reread(const Array& array, const Shape& shape, const Shape& written, const Shape& read) {
    Shape order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return written[axis]; });
    Array source = array;
    source.shape = shape;
    return strided(permuted(source, order), shape, read);
}

Array misread(const Array& array, const Tensor& stored) {
    const auto other = otherStrides(stored);
    return other ? reread(array, stored.shape(), stored.strides(), *other) : array;
}

Array miswritten(const Array& array, const Tensor& stored) {
    const auto other = otherStrides(stored);
    return other && array.count() == stored.count() ? reread(array, stored.shape(), *other, stored.strides()) : array;
}

}  // namespace etscope
