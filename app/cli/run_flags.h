#pragma once

#include "app/cli/flags.h"
#include "core/devices/run_request.h"

namespace etscope {

/// The program, its inputs and the device, which `run` and `bisect` share.
void declareProgramAndDevice(const Flags& flags, RunRequest& request);
/// What to keep, and how to time it.
void declareRecording(const Flags& flags, RunRequest& request);

}  // namespace etscope
