#pragma once

#include <optional>

#include "core/tensor/tensor.h"

// Copies of a tensor in another form.
namespace etscope {

/// The same values, rounded to a dtype. Nothing for a dtype that models do not return, or for a value beyond the
/// integers.
std::optional<Tensor> encodedAs(DType dtype, const Tensor& tensor);
/// The same, but nothing if any value would change.
std::optional<Tensor> exactlyAs(DType dtype, const Tensor& tensor);

/// The axes from outermost to innermost in memory.
std::vector<std::uint8_t> memoryOrderOf(const Tensor& tensor);
/// The same elements, laid out in the memory order of `model`, which must have the same rank.
Tensor inOrderOf(const Tensor& model, const Tensor& tensor);

}  // namespace etscope
