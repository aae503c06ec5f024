#pragma once

#include <map>

#include "core/profile/work.h"
#include "core/replay/study.h"

namespace etscope {

/// What each op of one capture costs: its time in the runs that `profile` and `compare` use too, and its cycles.
class OpTimes {
public:
    /// A backend's layer that is tied to no op.
    struct LooseCycles {
        OpId call;
        std::string module;  ///< that its records name; may be empty
        double cycles = 0;
    };

    /// `study` and `work` must outlive it, and `work` may be null. With `run`, that run alone counts.
    OpTimes(const Study& study, const BackendWork* work, std::optional<int> run);

    /// The times of the op's executions, in the capture's ticks. Its count is 0 if the op was not timed.
    Distribution of(OpId op) const;
    /// The durations of the runs that did the same as `like`.
    std::vector<double> runTimes(RunId like) const;
    /// The median duration of the runs that did the same as `like`; NaN if none came to its end.
    double runTime(RunId like) const;
    /// Each execution of the op, in the runs that did the same as `like`.
    std::vector<double> executionsOf(RunId like, OpId op) const;
    /// What the ops took together, in each of the runs that did the same as `like`.
    std::vector<double> sumsOf(RunId like, std::span<const OpId> ops) const;

    /// What a compiler estimated or an NPU counted for an op, or for all of a delegate call. NaN if there is nothing.
    double cyclesOf(OpId op) const;
    std::span<const LooseCycles> looseCycles() const { return loose_; }
    bool cyclesAreEstimates() const { return estimated_; }
    const BackendWork* work() const { return work_; }

private:
    const RunList& runsLike(RunId like) const;
    void addTimes(const RunList& runs);
    void addCycles(const RunList& runs);
    /// By step: the time of those of the ops that it ran.
    std::map<int, double> stepTimes(const Run& run, std::span<const OpId> ops) const;

    const Capture& capture_;
    const BackendWork* work_;
    std::map<std::pair<int, std::uint64_t>, RunList> typical_;  ///< by RunKind
    std::map<OpId, Distribution> times_;
    std::map<OpId, double> cycles_;
    std::vector<LooseCycles> loose_;
    bool estimated_ = false;
};

}  // namespace etscope
