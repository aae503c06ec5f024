#include <algorithm>
#include <map>
#include <numeric>

#include "core/compare/paired_run.h"
#include "core/profile/time_profile.h"

namespace etscope {
namespace {

/// Sets of steps from both sides. The reference's come first in the numbering.
class StepSets {
public:
    explicit StepSets(const PairedRun& pair)
        : offset_(static_cast<int>(pair.reference.steps.size())),
          parent_(offset_ + pair.target.steps.size()),
          tied_(parent_.size()) {
        std::iota(parent_.begin(), parent_.end(), 0);
    }

    int find(int side, int step) {
        int at = step + side * offset_;
        while (parent_[at] != at) {
            parent_[at] = parent_[parent_[at]];
            at = parent_[at];
        }
        return at;
    }
    void unite(int sideA, int a, int sideB, int b) {
        tied_[a + sideA * offset_] = true;
        tied_[b + sideB * offset_] = true;
        parent_[find(sideA, a)] = find(sideB, b);
    }
    bool isTied(int side, int step) const { return tied_[step + side * offset_]; }

private:
    int offset_;
    std::vector<int> parent_;
    std::vector<bool> tied_;
};

std::vector<TimeGroup> groupSteps(const PairedRun& pair) {
    StepSets sets(pair);
    for (const OpPair& op : pair.ops) sets.unite(Reference, op.reference.step, Target, op.target.step);
    for (const Match& match : pair.alignment.nodes) {
        if (isHidden(match, pair.reference, pair.target))
            sets.unite(Reference, pair.reference.nodes[match.reference].step, Target,
                       pair.target.nodes[match.target].step);
    }
    const std::array graphs = {&pair.reference, &pair.target};
    std::map<int, TimeGroup> bySet;
    for (const int side : {0, 1}) {
        // An op with no match, such as a cast or the inside of a partition, counts with the op that it prepares for.
        const Graph& graph = *graphs[side];
        for (int step = static_cast<int>(graph.steps.size()) - 1; step >= 0; --step) {
            if (sets.isTied(side, step) || graph.steps[step].outputs.empty()) continue;
            const std::vector<int> consumers = graph.hasDataflow
                                                   ? graph.flow->consumersOf(step)
                                                   : std::vector(step + 1 < std::ssize(graph.steps) ? 1 : 0, step + 1);
            if (!consumers.empty() && sets.isTied(side, consumers[0])) sets.unite(side, step, side, consumers[0]);
        }
        // The turns of a loop count together.
        std::map<int, int> firstStep;
        for (int step = 0; step < std::ssize(graph.steps); ++step) {
            const auto [first, isNew] = firstStep.try_emplace(graph.run->steps[step].instruction, step);
            if (!isNew && sets.isTied(side, step)) sets.unite(side, step, side, first->second);
        }
    }
    for (const int side : {0, 1}) {
        for (int step = 0; step < std::ssize(graphs[side]->steps); ++step) {
            if (!sets.isTied(side, step) || graphs[side]->run->steps[step].occurrence > 0) continue;
            TimeGroup& group = bySet[sets.find(side, step)];
            (side == 0 ? group.reference : group.target)
                .push_back({side == 0 ? pair.runs.reference : pair.runs.target, step});
        }
    }
    std::vector<TimeGroup> groups;
    for (auto& entry : bySet) {
        if (!entry.second.reference.empty() && !entry.second.target.empty()) groups.push_back(std::move(entry.second));
    }
    std::sort(groups.begin(), groups.end(),
              [](const TimeGroup& a, const TimeGroup& b) { return a.target[0] < b.target[0]; });
    return groups;
}

/// Each group's time in each of those runs of `timed` that ran it, and last that of the whole runs.
std::vector<SpillVector<double>> samplesOf(const Capture& capture, const Capture& timed, const std::vector<int>& runs,
                                           const std::vector<TimeGroup>& groups, std::vector<OpRef> TimeGroup::*side,
                                           double scale) {
    std::unordered_map<int, std::size_t> groupOf;
    for (std::size_t group = 0; group < groups.size(); ++group) {
        for (const OpRef op : groups[group].*side) groupOf[op.in(capture).instruction] = group;
    }
    std::vector<SpillVector<double>> samples(groups.size() + 1);
    std::vector<int> lastRun(groups.size(), -1);
    for (const int index : runs) {
        const Run& run = timed.runs[index];
        samples.back().push_back(scale * static_cast<double>(run.duration()));
        for (const Step& step : run.steps) {
            const auto found = groupOf.find(step.instruction);
            if (found == groupOf.end() || step.event < 0) continue;
            if (std::exchange(lastRun[found->second], index) != index) samples[found->second].push_back(0);
            samples[found->second].back() += scale * static_cast<double>(run.events[step.event].duration());
        }
    }
    return samples;
}

}  // namespace

TimeComparison compareTime(const PairedRun& pair) {
    const CompareOptions& options = pair.comparison.options;
    const Capture& reference = options.referenceRun ? *pair.reference.capture : pair.reference.capture->timed();
    const Capture& target = options.targetRun ? *pair.target.capture : pair.target.capture->timed();
    const std::vector<int> left = options.referenceRun
                                      ? std::vector<int>{pair.runs.reference}
                                      : typicalRuns(reference, *pair.reference.run, pair.comparison.reference.get());
    const std::vector<int> right = options.targetRun
                                       ? std::vector<int>{pair.runs.target}
                                       : typicalRuns(target, *pair.target.run, pair.comparison.target.get());
    TimeComparison result{pair.target.run->method,
                          {},
                          {splitTime(reference, left), splitTime(target, right)},
                          groupSteps(pair),
                          pair.reference.capture->timesIncludeLogging(*pair.reference.run) ||
                              pair.target.capture->timesIncludeLogging(*pair.target.run)};
    // Everything is given in the target's ticks.
    const double scale = *tickRatio(reference.timeUnit, target.timeUnit);
    for (double& part : result.splits[Reference].parts) part *= scale;
    result.splits[Reference].total *= scale;
    const auto before =
        samplesOf(*pair.reference.capture, reference, left, result.groups, &TimeGroup::reference, scale);
    const auto after = samplesOf(*pair.target.capture, target, right, result.groups, &TimeGroup::target, 1);
    result.whole = compareTimes(before.back(), after.back());
    const double averageOp =
        std::min(result.whole.reference, result.whole.target) / static_cast<double>(result.groups.size());
    for (std::size_t i = 0; i < result.groups.size(); ++i)
        result.groups[i].time = compareTimes(before[i], after[i], result.groups.size(), averageOp);
    return result;
}

}  // namespace etscope
