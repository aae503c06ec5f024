#pragma once

#include "core/capture/capture.h"
#include "core/devices/thinning.h"

namespace etscope {

/// What to run, where, and what to keep of it. docs/recording.md explains the choices.
struct RunRequest {
    static constexpr double usualSeconds = 600;
    static constexpr int usualNewTokens = 16;
    static constexpr int mostNewTokens = 100'000;
    static constexpr int mostThreads = 1024;

    CaptureRequest program;  ///< with its inputs, of which a lone one may be a capture that etscope ran
    Path folder;
    std::string device = "local";
    Path runner;                     ///< the user's own
    std::vector<std::string> order;  ///< of the bundled cases: a method for each run; with none, as they are stored
    std::vector<int> prompt;
    int newTokens = usualNewTokens;
    bool outputsOnly = false;                                ///< and inputs, but no tensors of ops
    std::vector<int> loggedOps;                              ///< instructions; with none, all
    std::vector<int> loggedRuns;                             ///< with none, all
    std::int64_t derivableBytes = Thinning::usualAllowance;  ///< to keep of results that can be worked out again
    std::optional<int> repeats;  ///< how many runs to time; by default enough for a median, unless that takes long
    std::vector<int> threads;    ///< the first is for all passes, and each is timed; with none, the runtime chooses
    double seconds = usualSeconds;

    static bool areThreadCounts(const std::vector<int>& counts) {
        return std::ranges::all_of(counts, [](int count) { return count >= 1 && count <= mostThreads; });
    }
    bool logsOpsOf(int run) const {
        return !outputsOnly && (loggedRuns.empty() || std::ranges::count(loggedRuns, run) > 0);
    }
    bool operator==(const RunRequest&) const = default;
};

}  // namespace etscope
