#include "core/session/op_times.h"

#include <algorithm>
#include <set>

#include "core/profile/time_profile.h"

namespace etscope {

OpTimes::OpTimes(const Study& study, const BackendWork* work, std::optional<int> run)
    : capture_(*study.capture), work_(work) {
    const bool isTimed = !capture_.isEmulated() && std::ranges::any_of(capture_.runs, &Run::isTimed);
    const RunList all = isTimed ? runsNamed(capture_, run) : RunList();
    if (isTimed)
        typical_ = run ? std::map<RunKind, RunList>{{kindOf(*all[0]), all}} : typicalRunsByKind(capture_, &study);
    std::set<const Run*> typical;
    for (const auto& entry : typical_) typical.insert(entry.second.begin(), entry.second.end());
    RunList usual;
    RunList others;
    for (const Run* each : all) (typical.contains(each) ? usual : others).push_back(each);
    addTimes(usual);
    // An op may have run only during warm-up, or in a run that stopped.
    addTimes(others);
    if (work_) addCycles(usual);
}

void OpTimes::addTimes(const RunList& runs) {
    if (runs.empty()) return;
    for (const OpTiming& op : opTimings(capture_, runs)) {
        if (op.time.count > 0) times_.try_emplace({op.method, op.instruction}, op.time);
    }
    if (!work_) return;
    for (const auto& [op, timing] : innerTimings(capture_, *work_, runs)) {
        if (timing.basis == TimeBasis::Measured && timing.time.count > 0) times_.try_emplace(op, timing.time);
    }
}

void OpTimes::addCycles(const RunList& runs) {
    const auto hasCycles = [](const WorkItem& item) {
        return item.basis != TimeBasis::Measured && item.unit == TimeUnit::Cycles;
    };
    const bool anyCycles = std::ranges::any_of(
        work_->calls(), [&](const auto& call) { return std::ranges::any_of(call.second, hasCycles); });
    if (!anyCycles) return;
    std::map<const WorkItem*, std::vector<double>> counts;
    for (const Run* run : runs) {
        for (int event = 0; event < std::ssize(run->events); ++event) {
            if (const WorkItem* item = work_->of(*run, event); item && hasCycles(*item))
                counts[item].push_back(durationOf(capture_, *item, run->events[event]));
        }
    }
    for (const auto& [call, items] : work_->calls()) {
        const OpId whole{call.first, call.second};
        for (const WorkItem& item : items) {
            const double cycles = item.event ? median(counts[&item]) : item.estimate;
            if (!hasCycles(item) || std::isnan(cycles)) continue;
            estimated_ = estimated_ || item.basis == TimeBasis::Estimated;
            cycles_[whole] += cycles;
            if (item.op) {
                cycles_[{whole.method, whole.instruction, item.op}] += cycles;
            } else {
                loose_.push_back({whole, item.source.module, cycles});
            }
        }
    }
}

Distribution OpTimes::of(OpId op) const {
    const auto found = times_.find(op);
    return found == times_.end() ? Distribution() : found->second;
}

double OpTimes::cyclesOf(OpId op) const {
    const auto found = cycles_.find(op);
    return found == cycles_.end() ? NAN : found->second;
}

const RunList& OpTimes::runsLike(RunId like) const {
    static const RunList none;
    const auto found = typical_.find(kindOf(capture_.runs[like]));
    return found == typical_.end() ? none : found->second;
}

std::vector<double> OpTimes::runTimes(RunId like) const {
    std::vector<double> durations;
    for (const Run* run : runsLike(like)) durations.push_back(static_cast<double>(run->duration()));
    return durations;
}

double OpTimes::runTime(RunId like) const {
    return median(runTimes(like));
}

std::map<int, double> OpTimes::stepTimes(const Run& run, std::span<const OpId> ops) const {
    const std::set<OpId> wanted(ops.begin(), ops.end());
    std::map<int, double> times;
    for (int index = 0; index < std::ssize(run.events); ++index) {
        const Event& event = run.events[index];
        if (event.step < 0) continue;
        const Step& step = run.steps[event.step];
        const WorkItem* item = work_ && step.event != index ? work_->of(run, index) : nullptr;
        const bool isInner = item && item->op && item->basis == TimeBasis::Measured;
        if (step.event == index && wanted.contains({run.method, step.instruction}))
            times[event.step] += static_cast<double>(event.duration());
        if (isInner && wanted.contains({run.method, step.instruction, item->op}))
            times[event.step] += durationOf(capture_, *item, event);
    }
    return times;
}

std::vector<double> OpTimes::executionsOf(RunId like, OpId op) const {
    std::vector<double> durations;
    for (const Run* run : runsLike(like)) {
        for (const auto& entry : stepTimes(*run, {&op, 1})) durations.push_back(entry.second);
    }
    return durations;
}

std::vector<double> OpTimes::sumsOf(RunId like, std::span<const OpId> ops) const {
    std::vector<double> sums;
    for (const Run* run : runsLike(like)) {
        const std::map<int, double> times = stepTimes(*run, ops);
        if (!times.empty()) sums.push_back(0);
        for (const auto& entry : times) sums.back() += entry.second;
    }
    return sums;
}

}  // namespace etscope
