#pragma once

#include <optional>

#include "core/tensor/tensor.h"

// Copies of a tensor in another form.
namespace etscope {

/// A tensor's values, rounded to a dtype. Nothing for a dtype that models do not return, or for a value beyond the
/// range of an integer dtype.
std::optional<Tensor> encodedAs(DType dtype, const Tensor& tensor);
/// A tensor's values in another dtype, as encodedAs() gives them. Nothing if any value would change.
std::optional<Tensor> exactlyAs(DType dtype, const Tensor& tensor);

/// The axes from outermost to innermost in memory.
std::vector<std::uint8_t> memoryOrderOf(const Tensor& tensor);
/// The elements of `tensor`, laid out in the memory order of `model`, which must have the same rank.
Tensor inOrderOf(const Tensor& model, const Tensor& tensor);

}  // namespace etscope
