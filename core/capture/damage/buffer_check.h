#pragma once

#include <optional>

#include "core/capture/capture.h"

namespace etscope {

/// A `buffer-mismatch` if the buffer that the capture's tensors view cannot be the one that the dump's runtime wrote.
/// It goes only by what holds however wrong a kernel is; docs/methods.md gives the rules.
std::optional<Finding> checkBuffer(const Capture& capture, const MappedFile& buffer);

/// A `buffer-mismatch` if the buffer's line ends were changed. Nothing else gives away one whose layout is not known.
std::optional<Finding> checkLineEnds(const MappedFile& buffer);

/// Takes the data from every tensor that views the buffer.
void dropValues(Capture& capture, const MappedFile& buffer);

}  // namespace etscope
