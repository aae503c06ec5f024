#pragma once

#include "core/capture/capture.h"

namespace etscope {

/// Reads the request's inputs and labels into the capture. docs/quantisation.md lists the forms that they may have.
/// Throws an Error if they are not what those runs' methods take.
void loadGivenInputs(Capture& capture);

}  // namespace etscope
