#pragma once

#include "core/capture/capture.h"

namespace etscope {

/// Reads the request's inputs into `capture.givenInputs`: those of the first run, then any of the following runs.
/// Throws an Error if they are not what those runs' methods take.
void loadGivenInputs(Capture& capture);

}  // namespace etscope
