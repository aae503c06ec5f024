#pragma once

#include "app/runner/channel.h"

namespace etscope::runner {

/// Loads the program and makes the calls of one of the job's passes. The whereabouts then say how that went.
void runPass(const wire::Job& job, int index, Channel& channel, Whereabouts& whereabouts);

}  // namespace etscope::runner
