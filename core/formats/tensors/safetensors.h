#pragma once

#include <map>
#include <memory>
#include <string>
#include "core/formats/executorch/tensor_data.h"

namespace etscope {

struct Safetensors {
    NamedTensors tensors;
    std::map<std::string, std::string, std::less<>> metadata;
};

bool looksLikeSafetensors(Bytes bytes);
/// The tensors view `bytes`, which `owner` keeps alive. Throws an Error that gives the cause.
Safetensors readSafetensors(Bytes bytes, const std::shared_ptr<const void>& owner);

}  // namespace etscope
