#pragma once

#include "core/capture/discovery.h"

// What `etscope run` adds to a dump.
namespace etscope {

/// Gives the dump's runs their methods and inputs, and tells of a run that did not finish. Call it before the program
/// is joined. Facts that cannot be used are left out, with a finding. Throws an Error if the capture is outdated.
void joinRunFacts(Capture& capture, const Candidates& candidates, const FileHandle& buffer);

/// Moves the runs that were made only to be timed into Capture::timingPass. Call it once all else is joined.
void setTimingPassAside(Capture& capture);

}  // namespace etscope
