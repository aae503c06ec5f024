#pragma once

#include "core/replay/study.h"

// A program with no dump is given one run for each method, in which nothing is timed or logged.
namespace etscope {

/// Adds a planned run of a method: each instruction once, with both branches of a condition. Without a program, the
/// whole graph is one call.
void planRun(Capture& capture, int index);
/// Adds a planned run for each of a method's given or bundled inputs, which can then be simulated.
void planRunsWithInputs(Capture& capture, int index);
/// The study of a capture whose runs are all planned ones.
StudyHandle plannedStudy(Capture capture);

}  // namespace etscope
