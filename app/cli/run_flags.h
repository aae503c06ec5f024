#pragma once

#include "app/cli/flags.h"
#include "core/devices/run_request.h"

namespace etscope {

/// Declares the flags for the program, its inputs and the device, which `run` and `bisect` share.
void declareProgramAndDevice(const Flags& flags, RunRequest& request);
/// Declares the flags that say which tensors a run keeps, and how it is timed.
void declareRecording(const Flags& flags, RunRequest& request);

}  // namespace etscope
