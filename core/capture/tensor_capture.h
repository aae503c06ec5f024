#pragma once

#include <optional>
#include "core/capture/capture.h"

namespace etscope {

/// Opens loose tensors, an ETRecord's reference outputs, or what PyTorch computed. Nothing if the request is for none
/// of those. Throws an Error that names the file and the cause.
std::optional<Capture> loadTensorCapture(const CaptureRequest& request);

/// Tells of the arrays that follow the first in a .npy file.
std::optional<Finding> furtherArraysIn(const MappedFile& file);

/// Which output a file is named after: 1 for "out-1.bin".
std::optional<std::int64_t> outputNumberOf(const Path& file);

}  // namespace etscope
