#pragma once

#include "core/devices/run_request.h"

namespace etscope {

/// Runs a program on a device, and returns the capture that it wrote into the request's folder. That replaces the one
/// of an earlier run, and is marked as outdated until then. If a run fails once an op has started, what arrived is
/// kept, and the capture's run facts say what happened. Any other trouble throws an Error.
CaptureHandle runOnDevice(const RunRequest& request, Progress& progress = Progress::ignored());

}  // namespace etscope
