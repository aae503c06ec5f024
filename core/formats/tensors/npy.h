#pragma once

#include <iosfwd>
#include <memory>

#include "core/base/bytes.h"
#include "core/formats/executorch/tensor_data.h"

namespace etscope {

bool looksLikeNpy(Bytes bytes);
/// The tensor views `bytes`, which `owner` keeps alive. Throws an Error that gives the cause.
Tensor readNpy(Bytes bytes, const std::shared_ptr<const void>& owner);
/// How many more arrays follow the first, as they do when `np.save` is called again on an open file.
int countFurtherArrays(Bytes bytes);
bool looksLikeNpz(Bytes bytes);
/// Members that hold objects or text are left out; one string of bytes becomes uint8. Given an `owner` that
/// keeps `bytes` alive, the tensors view them where they can. Throws an Error that gives the cause.
NamedTensors readNpz(Bytes bytes, Listing* listing = nullptr, const std::shared_ptr<const void>& owner = nullptr);
/// Writes row-major. Floats that NumPy lacks become float32, which is exact; quantised tensors become their real
/// values in float64. The tensor must have data.
void writeNpy(std::ostream& out, const Tensor& tensor);

}  // namespace etscope
