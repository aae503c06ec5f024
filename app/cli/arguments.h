#pragma once

#include <optional>
#include <string>
#include <vector>

#include <functional>
#include "core/gate/matrix.h"

namespace etscope {

constexpr int exitPassed = 0;
constexpr int exitFailed = 1;
constexpr int exitUnusable = 2;

/// The command line, parsed.
struct Arguments {
    enum class Command { Window, Info, Ops, Compare, Verify, Replay, Screenshot, Report, Artifacts, Score, Matrix };

    Command command = Command::Window;
    std::optional<CaptureRequest> reference;
    std::optional<CaptureRequest> target;
    CompareOptions options;
    bool json = false;
    bool csv = false;
    bool all = false;
    Path saveTensors;
    Path trace;
    bool swapped = false;  ///< for a failed Arm test's folder
    Path checkout;

    // For the gate.
    Path rules;
    Subject subject;
    MatrixOptions matrix;
    Path junit;
    Path markdown;
    Path saveBaseline;

    // For the commands that draw.
    bool againstReplay = false;
    Path output;
    std::string view = "window";
    std::optional<int> op;
    int width = 1440;
    int height = 900;
    double scale = 1;
    std::string theme;
    bool reproducer = false;
    bool anonymous = false;
    bool sample = false;

    bool draws() const {
        return command == Command::Window || command == Command::Screenshot || command == Command::Report;
    }
};

constexpr const char* cutShortMessage =
    "etscope: a file was cut short while it was being read. Is the runner still writing?\n";

/// Parses the command line and calls `run`. Prints help, a usage error, or whatever `run` throws. Returns the exit
/// status.
int runProgram(int argc, char** argv, const std::function<int(const Arguments&)>& run);

}  // namespace etscope
