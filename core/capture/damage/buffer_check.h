#pragma once

#include <optional>

#include "core/capture/capture.h"

namespace etscope {

/// A `buffer-mismatch` if the buffer that the capture's tensors view cannot be the one that the dump's runtime wrote.
/// It goes only by what holds however wrong a kernel is; docs/methods.md gives the rules.
std::optional<Finding> checkBuffer(const Capture& capture, const MappedFile& buffer);

/// The same for a buffer whose layout is not known, which only a change of its line ends gives away.
std::optional<Finding> checkLineEnds(const MappedFile& buffer);

/// Takes the data from every tensor that views the buffer.
void dropValues(Capture& capture, const MappedFile& buffer);

}  // namespace etscope
