#include "core/compare/runs.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {
namespace {

std::string methodName(const Capture& capture, RunId run) {
    const MethodInfo* method = capture.methodOf(capture.runs[run]);
    return method ? method->name : "";
}

/// Runs by method, or all together if either side does not know its methods or the names have nothing in common.
std::map<std::string, std::array<std::vector<RunId>, 2>> runsByMethod(const Capture& reference, const Capture& target) {
    std::map<std::string, std::array<std::vector<RunId>, 2>> groups;
    for (const RunId run : chosenRuns(reference, {})) groups[methodName(reference, run)][0].push_back(run);
    for (const RunId run : chosenRuns(target, {})) groups[methodName(target, run)][1].push_back(run);
    if (std::any_of(groups.begin(), groups.end(),
                    [](const auto& group) { return !group.second[0].empty() && !group.second[1].empty(); }))
        return groups;
    return {{"", {chosenRuns(reference, {}), chosenRuns(target, {})}}};
}

std::vector<std::pair<RunId, RunId>> pairWithin(const Study& reference, const Study& target,
                                                const std::vector<RunId>& left, const std::vector<RunId>& right) {
    const auto knowsCases = [](const Study& study, const std::vector<RunId>& runs) {
        return std::any_of(runs.begin(), runs.end(), [&](RunId run) { return study.cases[run].index.has_value(); });
    };
    const bool byCase = knowsCases(reference, left) && knowsCases(target, right);
    std::map<std::optional<int>, std::vector<RunId>> ofCase;
    for (const RunId run : left) ofCase[reference.cases[run].index].push_back(run);
    std::map<std::optional<int>, std::size_t> used;
    std::vector<std::pair<RunId, RunId>> pairs;
    for (std::size_t i = 0; i < right.size(); ++i) {
        const std::optional<int> index = target.cases[right[i]].index;
        if (byCase && index && ofCase.contains(index)) {
            // Every repeat of a case is compared, with the reference's last one if it has fewer.
            pairs.emplace_back(ofCase[index][std::min(used[index]++, ofCase[index].size() - 1)], right[i]);
        } else if (i < left.size() && (!index || !reference.cases[left[i]].index)) {
            pairs.emplace_back(left[i], right[i]);
        }
    }
    return pairs;
}

}  // namespace

std::vector<RunId> chosenRuns(const Capture& capture, std::optional<int> choice) {
    capture.requireRuns();
    if (choice && (*choice < 0 || *choice >= std::ssize(capture.runs))) {
        fail("{}: there is no run {}; it has {}, counted from 0.", capture.files.dump.string(), *choice,
             counted(std::ssize(capture.runs), "run"));
    }
    std::vector<RunId> runs(choice ? 1 : capture.runs.size());
    std::iota(runs.begin(), runs.end(), RunId(choice.value_or(0)));
    return runs;
}

void pairRuns(Comparison& comparison) {
    const Study& reference = *comparison.reference;
    const Study& target = *comparison.target;
    const std::optional<int> left = comparison.options.referenceRun;
    const std::optional<int> right = comparison.options.targetRun;
    const std::array sides = {chosenRuns(*reference.capture, left), chosenRuns(*target.capture, right)};
    std::vector<std::pair<RunId, RunId>> pairs;
    for (const auto& group : runsByMethod(*reference.capture, *target.capture)) {
        for (const auto& pair : pairWithin(reference, target, group.second[0], group.second[1])) {
            if (pair.first == left.value_or(pair.first) && pair.second == right.value_or(pair.second))
                pairs.push_back(pair);
        }
    }
    if ((left && right) || (pairs.empty() && (left || right) && sides[0].size() == 1 && sides[1].size() == 1))
        pairs = {{sides[0][0], sides[1][0]}};
    std::sort(pairs.begin(), pairs.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
    std::array<std::set<int>, 2> paired;
    for (const auto& [a, b] : pairs) {
        comparison.runs.push_back({a, b});
        paired[0].insert(a);
        paired[1].insert(b);
    }
    for (const int side : {0, 1}) {
        for (const RunId run : left || right ? std::vector<RunId>() : sides[side]) {
            if (!paired[side].contains(run)) comparison.unpairedRuns[side].push_back(run);
        }
    }
}

OpKey keyOf(const Capture& capture, OpRef op) {
    const Step& step = op.in(capture);
    return {capture.runs[op.run].method, step.instruction, step.occurrence, step.name, op.inner};
}

void rankSuspects(const Capture& target, std::vector<Suspect>& suspects) {
    const auto tier = [](const Suspect& suspect) {
        return suspect.basis == Suspect::Basis::Stopped ? 0 : suspect.basis == Suspect::Basis::Growth ? 2 : 1;
    };
    std::stable_sort(suspects.begin(), suspects.end(), [&](const Suspect& a, const Suspect& b) {
        return std::pair(tier(a), -a.error) < std::pair(tier(b), -b.error);
    });
    // What one run could not narrow down, another may have.
    std::set<OpId> named;
    for (const Suspect& suspect : suspects) named.insert(suspect.op.id(target));
    for (Suspect& suspect : suspects) {
        const auto found = std::ranges::find_if(suspect.candidates, [&](InnerId inner) {
            return named.contains(OpRef{suspect.op.run, suspect.op.step, inner}.id(target));
        });
        if (found != suspect.candidates.end()) suspect.op.inner = *found;
    }
    std::stable_partition(suspects.begin(), suspects.end(),
                          [](const Suspect& suspect) { return !suspect.op.inner || suspect.candidates.empty(); });
    std::map<OpId, RunId> firstRuns;
    for (const Suspect& suspect : suspects) {
        RunId& first = firstRuns.try_emplace(suspect.op.id(target), suspect.op.run).first->second;
        first = std::min(first, suspect.op.run);
    }
    for (Suspect& suspect : suspects) suspect.firstRun = firstRuns[suspect.op.id(target)];
    std::erase_if(suspects, [&](const Suspect& suspect) { return firstRuns.erase(suspect.op.id(target)) == 0; });
}

Suspect stoppedSuspect(OpRef op) {
    return {op, Suspect::Basis::Stopped, false, {CauseKind::Failed, "the run stopped at this op"}, INFINITY};
}

std::vector<Suspect> suspectsFrom(const StepReplay& replayed, const Graph& graph, OpRef op, Suspect::Basis basis,
                                  const TolerancePolicy& tolerance) {
    std::vector<Suspect> suspects;
    for (const StepFault& fault : replayed.faults) {
        const Value& output = graph.values[graph.steps[fault.step].outputs[fault.slot]];
        // An op that wrote over another's tensor gave the right result itself.
        const Tensor& expected =
            fault.cause.kind == CauseKind::Overwritten ? output.tensor : replayed.expected[fault.slot];
        Suspect& suspect =
            suspects.emplace_back(Suspect{{op.run, fault.step, fault.inner},
                                          basis,
                                          false,
                                          fault.cause,
                                          std::isnan(fault.relativeError) ? INFINITY : fault.relativeError,
                                          {expected, output.tensor, output.quantisationStep, fault.slot},
                                          replayed.precision});
        suspect.candidates = fault.candidates;
        suspect.tensors.measure(tolerance);
    }
    return suspects;
}

void notePartition(std::vector<PartitionCheck>& checks, const Capture& capture, OpRef op, const StepReplay& replayed) {
    PartitionCheck check{op, std::nullopt, NAN, replayed.reason};
    if (replayed.verdict != StepReplay::Verdict::NotReplayed)
        check.agrees = replayed.verdict == StepReplay::Verdict::Healthy, check.relativeError = replayed.relativeError;
    const auto rank = [](const PartitionCheck& each) {
        return std::pair(each.agrees ? (*each.agrees ? 0 : 2) : 1, each.relativeError);
    };
    const auto known =
        std::ranges::find(checks, op.id(capture), [&](const PartitionCheck& each) { return each.op.id(capture); });
    if (known == checks.end()) return checks.push_back(std::move(check));
    if (rank(check) > rank(*known)) *known = std::move(check);
}

std::size_t ownOutputs(const Capture& capture, const Run& run) {
    const MethodInfo* method = capture.methodOf(run);
    return method && method->ownOutputs ? std::min<std::size_t>(*method->ownOutputs, run.outputs.size())
                                        : run.outputs.size();
}

}  // namespace etscope
