#pragma once

#include "core/capture/capture.h"

// The right class for each input. Both functions throw an Error that names the file and the cause.
namespace etscope {

/// Appends the labels in an array that came out of `file`.
void addLabels(Capture& capture, const Tensor& array, const Path& file);
/// Takes the labels in a .npy file, or in a text with one on each line, in place of any others.
void loadLabels(Capture& capture, const Path& path);

}  // namespace etscope
