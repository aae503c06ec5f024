#pragma once

#include "core/capture/capture.h"

namespace etscope {

/// Gives a capture with no dump a run for each set of the request's outputs. Call it once the inputs are read: those
/// that a tapped program returns take the place of the given ones. docs/programs.md lists the forms that they may have.
/// Throws an Error if they are not what the method gives.
void loadGivenOutputs(Capture& capture);

/// Adds to a request the files that lie in its folder and are named as inputs and outputs. Returns nothing unless it
/// names a folder that has such inputs or outputs, and names none itself.
std::optional<CaptureRequest> withTensorsBeside(const CaptureRequest& request);

}  // namespace etscope
