#pragma once

#include "core/base/bytes.h"
#include "core/formats/tensor_data.h"

namespace etscope {

/// Reads the tensors that `torch.save` wrote into a ZIP, without running anything. A tensor's name is its path
/// through dicts and lists, joined by dots. Other objects are left out. Throws an Error that gives the cause.
NamedTensors readTorchSave(Bytes bytes);

}  // namespace etscope
