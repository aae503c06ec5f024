#pragma once

#include "core/base/bytes.h"
#include "core/formats/tensor_data.h"

namespace etscope {

/// True for the ZIP that `torch.save` writes, for its older stream, and for any plain pickle.
bool looksLikeTorchSave(Bytes bytes);
/// Reads the tensors of any of those, without running anything. A tensor's name is its path through dicts and lists,
/// joined by dots. Arrays of other kinds are left out. Throws an Error that gives the cause.
NamedTensors readTorchSave(Bytes bytes, Listing* listing = nullptr);

}  // namespace etscope
