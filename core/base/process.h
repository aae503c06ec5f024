#pragma once

#include "core/base/file.h"

namespace etscope {

/// The running program, with links resolved.
Path ownProgram();
/// As `uname -m` says it.
std::string ownArchitecture();
/// Hands this process over to another program. Returns only by throwing an Error.
[[noreturn]] void becomeProgram(const Path& program, char** arguments);
bool errorsGoToTerminal();

// Replay takes and frees many large arrays, and the system is slow to hand out fresh memory page by page.

/// Has the allocator keep what is freed, for the next request.
void keepFreedMemory();
/// A hint for memory that is about to be filled.
void useLargePages(void* start, std::size_t bytes);

}  // namespace etscope
