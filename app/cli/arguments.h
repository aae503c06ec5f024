#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/analysis/compare/comparison.h"

namespace etscope {

constexpr int exitPassed = 0;
constexpr int exitFailed = 1;
constexpr int exitUnusable = 2;

/// The command line, parsed.
struct Arguments {
    enum class Command { Window, Info, Ops, Compare, Verify, Replay, Screenshot, Report };

    Command command = Command::Window;
    std::optional<CaptureRequest> reference;
    std::optional<CaptureRequest> target;
    CompareOptions options;
    bool json = false;
    bool csv = false;
    bool all = false;
    Path saveTensors;
    Path trace;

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
};

/// Returns nothing if it has printed help or a usage error; `status` is then the exit status.
std::optional<Arguments> parseArguments(int argc, char** argv, int& status);

}  // namespace etscope
