#pragma once

#include "core/base/file.h"

namespace etscope {

/// The running program, with links resolved.
Path ownProgram();
/// This machine's architecture, as `uname -m` gives it.
std::string ownArchitecture();
/// Hands this process over to another program. Returns only by throwing an Error.
[[noreturn]] void becomeProgram(const Path& program, char** arguments);
bool errorsGoToTerminal();

}  // namespace etscope
