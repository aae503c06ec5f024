#pragma once

#include <string>
#include <vector>
#include "core/base/file.h"
#include "core/base/progress.h"

namespace etscope {

struct ProcessResult {
    enum class End { Exited, Killed, TimedOut };

    End end = End::Exited;
    int code = 0;  ///< the exit status, or the signal
};

/// Runs a program in `folder`, with no shell and no input, and with all its output going to `log`. When the time is up,
/// or the job is cancelled, or this process is interrupted, it is killed with all that it started.
/// Throws an Error if it cannot be started.
ProcessResult runProcess(const std::vector<std::string>& arguments, const Path& folder, const Path& log, double seconds,
                         const Progress& progress = Progress::ignored());

/// The running program, with links resolved.
Path ownProgram();
/// Hands this process over to another program. Returns only by throwing an Error.
[[noreturn]] void becomeProgram(const Path& program, char** arguments);
bool errorsGoToTerminal();

// Replay takes and frees many large arrays, and the system is slow to hand out fresh memory page by page.

/// Has the allocator keep what is freed, for the next request.
void keepFreedMemory();
/// A hint for memory that is about to be filled.
void useLargePages(void* start, std::size_t bytes);

}  // namespace etscope
