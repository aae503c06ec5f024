#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "core/base/bytes.h"

namespace etscope {

/// What the Arm runner prints over a serial line or in the FVP. It has the form of a shell script, and is never run.
struct RunnerLog {
    /// A file that was printed as base64.
    struct Payload {
        std::vector<std::uint8_t> bytes;
        bool complete = false;
        int interruptions = 0;  ///< how often other text came in between
        bool garbled = false;   ///< some of that could not be told from it, so `bytes` ends there
    };

    /// The values of one output, in the order of its memory.
    struct Output {
        std::string type;  ///< "float", "int", "long", "char" or "bool"; empty for one that was not printed
        std::vector<double> values;
    };

    std::optional<Payload> dump;  ///< of several, the last that is complete, or else the last
    std::optional<Payload> buffer;
    int dumpCount = 0;
    /// PMU counts and the other figures of the whole run, as printed, each counter under its own name.
    std::vector<std::pair<std::string, std::string>> totals;
    std::vector<std::vector<Output>> outputs;  ///< for each time that they were printed
    bool outputsAreLists = false;              ///< each was one list with six significant digits, not a line to a value
    std::string whyNoOutputs;                  ///< a clause, if they were printed and cannot be read whole
};

/// Whether it holds a dump, a debug buffer, totals or printed outputs.
bool looksLikeRunnerLog(Bytes bytes);
RunnerLog readRunnerLog(std::string_view text);

/// What Arm's test harness logs when outputs differ.
struct MismatchLog {
    std::string folder;           ///< the last part of the test's path
    std::optional<double> scale;  ///< these two are of the output, if there is just one
    double zeroPoint = 0;
    std::optional<double> atol;
    std::optional<double> rtol;
    std::optional<double> qtol;

    bool operator==(const MismatchLog&) const = default;
};

std::vector<MismatchLog> readMismatchLogs(std::string_view text);

}  // namespace etscope
