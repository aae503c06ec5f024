#pragma once

#include "app/cli/arguments.h"

namespace etscope {

/// Runs one of the commands that print, and returns the exit status. Throws an Error for input that cannot be used.
int runCommand(const Arguments& arguments);

}  // namespace etscope
