#pragma once

#include <optional>

#include "core/base/bytes.h"
#include "core/tensor/dtype.h"

namespace etscope {

/// What float32 tensors are computed in, by the options in a QNN delegate's compile spec. Nothing if they cannot be
/// read, or name a processor that is not known.
std::optional<DType> floatsOfQnnOptions(Bytes options);

}  // namespace etscope
