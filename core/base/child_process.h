#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "core/base/file.h"
#include "core/base/progress.h"

namespace etscope {

struct ProcessResult {
    enum class End { Exited, Killed, TimedOut, FellSilent };

    End end = End::Exited;
    int code = 0;  ///< the exit status, or the signal

    bool succeeded() const { return end == End::Exited && code == 0; }
};

/// A program to run, with no shell.
struct ProcessCall {
    std::vector<std::string> arguments;
    Path folder;
    Path log;    ///< gets its errors, and its output unless `output` takes that
    Path input;  ///< a file for it to read; if empty, it reads nothing
    std::function<void(Bytes)> output;
    std::function<void(std::uint64_t)> tookInput;  ///< is told each further number of bytes that it has read
    double seconds = INFINITY;
    double silentSeconds = INFINITY;  ///< for which it may go without reading its input or writing to `output`
};

/// Runs a program and waits for it. When the time is up, or the job is cancelled, or a callback throws, or this process
/// is interrupted, the program is killed with all that it started. Throws an Error if it cannot be started.
ProcessResult runProcess(const ProcessCall& call, const Progress& progress = Progress::ignored());
/// "exited with 3", "was killed by signal 9" or "was stopped after 60 s".
std::string describeEnd(const ProcessResult& result, double seconds);
/// "signal 11 (Segmentation fault)".
std::string describeSignal(int signal);
/// The last line of a log that has any text, made safe to print. Empty if there is none.
std::string lastLineOf(const Path& log);
/// Searches PATH for a program. The result is empty if there is none of that name.
Path findProgram(const std::string& name);

}  // namespace etscope
