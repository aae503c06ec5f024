#pragma once

#include <optional>

#include "core/ops/array.h"

// What becomes of a tensor whose writer and reader disagree on its order in memory.
namespace etscope {

/// The strides of the one other order that kernels know for a tensor; nothing if it makes no difference.
std::optional<Shape> otherStrides(const Tensor& tensor);

/// What is seen when an array is stored with one set of dense strides and read with another.
Array reread(const Array& array, const Shape& shape, const Shape& written, const Shape& read);

/// An array that is stored as that tensor is, and read in the other order; and the reverse.
Array misread(const Array& array, const Tensor& stored);
Array miswritten(const Array& array, const Tensor& stored);

}  // namespace etscope
