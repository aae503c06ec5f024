#include "core/profile/timing.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "core/formats/executorch/op_name.h"
#include "core/profile/time_profile.h"

namespace etscope {

std::vector<OpTiming> opTimings(const Capture& capture) {
    return opTimings(capture, runsNamed(capture, std::nullopt));
}

std::vector<OpTiming> opTimings(const Capture& capture, const RunList& runs) {
    struct Samples {
        OpKind kind = OpKind::Kernel;
        SpillVector<double> durations;
    };
    // With no program, the name keeps the ops of different methods apart.
    std::map<std::tuple<int, int, std::uint32_t>, Samples> ops;
    std::vector<Samples*> layout;
    const Run* previous = nullptr;
    for (const Run* each : runs) {
        const Run& run = *each;
        if (!previous || run.structure != previous->structure || run.method != previous->method ||
            run.steps.size() != layout.size()) {
            layout.clear();
            for (const Step& step : run.steps) {
                layout.push_back(&ops[{run.method, step.instruction, step.name}]);
                layout.back()->kind = step.kind;
            }
        }
        previous = &run;
        for (std::size_t i = 0; i < run.steps.size(); ++i) {
            if (run.steps[i].event >= 0)
                layout[i]->durations.push_back(static_cast<double>(run.events[run.steps[i].event].duration()));
        }
    }
    std::vector<OpTiming> result;
    for (auto& [key, samples] : ops) {
        const double total = std::accumulate(samples.durations.begin(), samples.durations.end(), 0.0);
        result.push_back({std::get<0>(key), std::get<1>(key), capture.names[std::get<2>(key)], samples.kind,
                          distributionOf(samples.durations), total});
    }
    for (int method = 0; capture.files.dump.empty() && method < std::ssize(capture.methods); ++method) {
        const Method* plan = capture.methods[method].plan;
        for (int i = 0; plan && i < std::ssize(plan->instructions); ++i)
            result.push_back({method, i, plan->instructions[i].name, plan->instructions[i].kind});
    }
    return result;
}

std::vector<int> steadyRuns(const Capture& capture, const Run& like) {
    constexpr double fenceRanges = 1.5;        // interquartile ranges above the upper quartile
    constexpr std::ptrdiff_t warmUpOneIn = 4;  // at most a quarter of the runs are warm-up
    std::vector<int> runs;
    std::vector<double> durations;
    for (int i = 0; i < std::ssize(capture.runs); ++i) {
        const Run& run = capture.runs[i];
        if (!run.complete || run.method != like.method || (run.method < 0 && run.structure != like.structure)) continue;
        runs.push_back(i);
        durations.push_back(static_cast<double>(run.duration()));
    }
    if (runs.size() < 2) return runs;
    // The first run always pays for cold caches; later ones are dropped for as long as they stand out.
    std::vector<double> sorted = durations;
    const double upper = quantile(sorted, 0.75);
    const double fence = upper + fenceRanges * (upper - quantile(sorted, 0.25));
    std::ptrdiff_t warmUp = 1;
    while (warmUp < std::ssize(runs) / warmUpOneIn && durations[warmUp] > fence) ++warmUp;
    return {runs.begin() + warmUp, runs.end()};
}

std::vector<RunBar> runBars(const Capture& capture) {
    // An outlier lies beyond the quartiles by this many interquartile ranges, and by this share of the upper one.
    constexpr double outlierRanges = 3;
    constexpr double outlierShare = 0.1;
    std::map<int, std::vector<double>> byMethod;
    for (const Run& run : capture.runs) byMethod[run.method].push_back(static_cast<double>(run.duration()));
    std::map<int, std::array<double, 2>> fences;
    for (auto& [method, durations] : byMethod) {
        const double low = quantile(durations, 0.25);
        const double high = quantile(durations, 0.75);
        const double margin = std::max(outlierRanges * (high - low), outlierShare * high);
        fences[method] = {low - margin, high + margin};
    }
    std::vector<RunBar> bars;
    for (const Run& run : capture.runs) {
        const auto duration = static_cast<double>(run.duration());
        bars.push_back({duration, duration < fences[run.method][0] || duration > fences[run.method][1], !run.complete});
    }
    return bars;
}

TimeSplit splitTime(const Capture& capture, const std::vector<int>& runs) {
    enum Part { Delegates, Kernels, Quantise, Copies, Unattributed, NotYetKnown };
    constexpr std::int64_t longestPart = INT64_MAX / 8;  // so that the sum of the parts cannot overflow
    std::vector<Part> partOfName(capture.names.size(), NotYetKnown);
    TimeSplit split{.runs = static_cast<int>(runs.size())};
    for (const int index : runs) {
        const Run& run = capture.runs[index];
        std::array<std::int64_t, 5> parts{};
        for (const Step& step : run.steps) {
            if (step.event < 0 || !step.isOp()) continue;
            Part& part = partOfName[step.name];
            if (part == NotYetKnown) {
                const OpRule& op = ruleOf(capture.nameOf(step));
                if (step.kind == OpKind::Delegate) {
                    part = Delegates;
                } else if (op.is(Trait::Quantises | Trait::Dequantises | Trait::ChoosesScale)) {
                    part = Quantise;
                } else {
                    part = op.is(Trait::Copies) ? Copies : Kernels;
                }
            }
            parts[part] += std::min<std::int64_t>(run.events[step.event].duration(), longestPart - parts[part]);
        }
        parts[Unattributed] =
            std::max<std::int64_t>(0, run.duration() - std::accumulate(parts.begin(), parts.end(), std::int64_t{0}));
        for (std::size_t i = 0; i < parts.size(); ++i) split.parts[i] += static_cast<double>(parts[i]) / split.runs;
    }
    split.total = std::accumulate(split.parts.begin(), split.parts.end(), 0.0);
    return split;
}

TimeSplit usualSplit(const Capture& capture, const Run& like) {
    return splitTime(capture.timed(), steadyRuns(capture.timed(), like));
}

std::vector<std::pair<int, TimeSplit>> timeSplits(const Capture& capture) {
    constexpr std::size_t mostKinds = 64;  // with control flow and no program, every run could be a kind of its own
    std::set<RunKind> seen;
    std::vector<std::pair<int, TimeSplit>> splits;
    for (int index = 0; index < std::ssize(capture.runs) && splits.size() < mostKinds; ++index) {
        const Run& run = capture.runs[index];
        if (run.complete && run.isTimed() && seen.insert(kindOf(run)).second)
            splits.emplace_back(run.method, usualSplit(capture, run));
    }
    return splits;
}

}  // namespace etscope
