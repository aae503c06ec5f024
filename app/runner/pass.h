#pragma once

#include "app/runner/channel.h"

namespace etscope::runner {

/// Loads the program and makes the calls of one of the job's passes. Returns false if the runtime refused to.
bool runPass(const wire::Job& job, int index, Channel& channel, Whereabouts& whereabouts);

}  // namespace etscope::runner
