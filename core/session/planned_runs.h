#pragma once

#include "core/replay/study.h"

// A program with no dump is given one run for each method, in which nothing is timed or logged.
namespace etscope {

/// Adds that run: each instruction once, with both branches of a condition. Without a program, the whole graph is one
/// call.
void planRun(Capture& capture, int index);
/// The same once for each of its given or bundled inputs, which can then be simulated.
void planRunsWithInputs(Capture& capture, int index);
/// For a capture that has been given those runs.
StudyHandle plannedStudy(Capture capture);

}  // namespace etscope
