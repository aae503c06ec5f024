#pragma once

#include "core/capture/capture.h"
#include "core/model/dataflow.h"

namespace etscope {

/// The dataflow of the path that `run` took. Only its order of instructions counts, and without a program, how many
/// results each has. Given `calls`, which is the result without it, delegate calls are replaced by the ops inside them
/// wherever the ETRecord allows.
Dataflow buildDataflow(const Capture& capture, const Run& run, const Dataflow* calls = nullptr);

}  // namespace etscope
