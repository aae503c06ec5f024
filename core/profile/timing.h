#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "core/capture/capture.h"
#include "core/profile/statistics.h"

namespace etscope {

/// One instruction's durations over every run and every occurrence, in ticks.
struct OpTiming {
    int method = -1;
    int instruction = 0;
    std::string name;
    OpKind kind = OpKind::Kernel;
    Distribution time;
    double total = 0;
};

/// The time of each op, by method and instruction. With no dump, the program's instructions, untimed.
std::vector<OpTiming> opTimings(const Capture& capture);

/// The complete runs that did the same as `like`, without those at the start that were warming up.
std::vector<int> steadyRuns(const Capture& capture, const Run& like);

struct RunBar {
    double duration = 0;
    bool outlier = false;  ///< far slower or faster than its method's other runs
    bool failed = false;
};

std::vector<RunBar> runBars(const Capture& capture);

/// Where the time of an average run goes, in ticks. The parts add up to the total.
struct TimeSplit {
    static constexpr std::array<std::string_view, 5> names = {"delegates", "kernels", "quantise", "copies",
                                                              "unattributed"};
    std::array<double, 5> parts{};
    double total = 0;
    int runs = 0;
};

TimeSplit splitTime(const Capture& capture, const std::vector<int>& runs);

/// The split of the steady runs that did the same as `like`, in the timing pass if there is one.
TimeSplit usualSplit(const Capture& capture, const Run& like);

/// Each method that ran, with the split of its steady runs.
std::vector<std::pair<int, TimeSplit>> timeSplits(const Capture& capture);

}  // namespace etscope
