#pragma once

#include <iosfwd>
#include <memory>

#include "core/base/bytes.h"
#include "core/tensor/tensor.h"

namespace etscope {

bool looksLikeNpy(Bytes bytes);
/// The tensor views `bytes`, which `owner` keeps alive. Throws an Error that gives the cause.
Tensor readNpy(Bytes bytes, const std::shared_ptr<const void>& owner);
/// Writes row-major. Floats that NumPy lacks become float32, which is exact; quantised tensors become their real
/// values in float64. The tensor must have data.
void writeNpy(std::ostream& out, const Tensor& tensor);

}  // namespace etscope
