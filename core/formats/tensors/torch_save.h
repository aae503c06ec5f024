#pragma once

#include "core/base/bytes.h"
#include "core/formats/executorch/tensor_data.h"

namespace etscope {

/// True for the ZIP that `torch.save` writes, for its older stream, and for any plain pickle.
bool looksLikeTorchSave(Bytes bytes);
/// Reads the tensors of a file from `torch.save` or of a plain pickle, without running anything. A tensor's name is its
/// path through dicts and lists, joined by dots. Arrays of other kinds are left out. Given an `owner` that keeps
/// `bytes` alive, the tensors view them where they can. Throws an Error that gives the cause.
NamedTensors readTorchSave(Bytes bytes, Listing* listing = nullptr, const std::shared_ptr<const void>& owner = nullptr);
/// Reads as readTorchSave() does, for a file inside another whose checksum has covered the tensors already.
NamedTensors readCheckedTorchSave(Bytes bytes, const std::shared_ptr<const void>& owner);

}  // namespace etscope
