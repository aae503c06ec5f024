#pragma once

#include "app/cli/arguments.h"

namespace etscope {

/// Opens the window, or runs `screenshot` or `report` with one that nobody sees. Returns the exit status.
/// Throws an Error for input that cannot be used.
int runDrawing(const Arguments& arguments, char* program);

}  // namespace etscope
