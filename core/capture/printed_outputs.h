#pragma once

#include "core/capture/capture.h"

// The outputs that a runner printed as text, in a log with no dump.
namespace etscope {

/// A list of outputs for each time that they were printed; empty if the file is no such log. The text gives no shapes,
/// so each output takes the layout of the same number in `layouts`, if that has its dtype and size.
/// Throws an Error that gives the cause.
std::vector<std::vector<Tensor>> readPrintedOutputs(Bytes bytes, const std::function<std::vector<Tensor>()>& layouts);

bool holdsPrintedOutputs(const Capture& capture);
/// What the runner can have held that is nearest to `other`: each float moves by up to half of its last digit.
Tensor withinPrintedDigits(const Tensor& printed, const Tensor& other);

}  // namespace etscope
