#pragma once

#include <optional>
#include "core/capture/capture.h"
#include "core/formats/gpu/gpu_trace.h"

namespace etscope {

/// Reads a GPU profiler's file. Returns nothing if the bytes are none. Throws an Error that gives the cause.
std::optional<GpuTrace> readGpuTrace(Bytes bytes, Progress& progress = Progress::ignored());

/// Opens a GPU profiler's file by itself, as one run. Its ops are PyTorch's outermost ones if it has any, and else its
/// kernels. Returns nothing if the request is for something else. Throws an Error that names the file and the cause.
std::optional<Capture> loadTraceCapture(const CaptureRequest& request, Progress& progress);

/// The first megabytes of a long Kineto trace, to show while all of it is read. Null for any other file, and if those
/// bytes hold nothing to show or are damaged.
CaptureHandle previewTrace(const CaptureRequest& request, Progress& progress);

}  // namespace etscope
