#include "core/analysis/compare/runs.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {
namespace {

std::string methodName(const Capture& capture, int run) {
    const MethodInfo* method = capture.methodOf(capture.runs[run]);
    return method ? method->name : "";
}

/// Runs by method, or all together if either side does not know its methods or the names have nothing in common.
std::map<std::string, std::array<std::vector<int>, 2>> runsByMethod(const Capture& reference, const Capture& target) {
    std::map<std::string, std::array<std::vector<int>, 2>> groups;
    for (const int run : chosenRuns(reference, {})) groups[methodName(reference, run)][0].push_back(run);
    for (const int run : chosenRuns(target, {})) groups[methodName(target, run)][1].push_back(run);
    if (std::any_of(groups.begin(), groups.end(),
                    [](const auto& group) { return !group.second[0].empty() && !group.second[1].empty(); }))
        return groups;
    return {{"", {chosenRuns(reference, {}), chosenRuns(target, {})}}};
}

std::vector<std::pair<int, int>> pairWithin(const Study& reference, const Study& target, const std::vector<int>& left,
                                            const std::vector<int>& right) {
    const auto knowsCases = [](const Study& study, const std::vector<int>& runs) {
        return std::any_of(runs.begin(), runs.end(), [&](int run) { return study.cases[run].index.has_value(); });
    };
    const bool byCase = knowsCases(reference, left) && knowsCases(target, right);
    std::map<std::optional<int>, std::vector<int>> ofCase;
    for (const int run : left) ofCase[reference.cases[run].index].push_back(run);
    std::map<std::optional<int>, std::size_t> used;
    std::vector<std::pair<int, int>> pairs;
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

std::vector<int> chosenRuns(const Capture& capture, std::optional<int> choice) {
    capture.requireRuns();
    if (choice && (*choice < 0 || *choice >= std::ssize(capture.runs))) {
        fail("{}: there is no run {}; it has {}, counted from 0.", capture.files.dump.string(), *choice,
             counted(std::ssize(capture.runs), "run"));
    }
    std::vector<int> runs(choice ? 1 : capture.runs.size());
    std::iota(runs.begin(), runs.end(), choice.value_or(0));
    return runs;
}

void pairRuns(Comparison& comparison) {
    const Study& reference = *comparison.reference;
    const Study& target = *comparison.target;
    const std::optional<int> left = comparison.options.referenceRun;
    const std::optional<int> right = comparison.options.targetRun;
    const std::array sides = {chosenRuns(*reference.capture, left), chosenRuns(*target.capture, right)};
    std::vector<std::pair<int, int>> pairs;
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
        for (const int run : left || right ? std::vector<int>() : sides[side]) {
            if (!paired[side].contains(run)) comparison.unpairedRuns[side].push_back(run);
        }
    }
}

OpKey keyOf(const Capture& capture, OpRef op) {
    const Step& step = op.in(capture);
    return {capture.runs[op.run].method, step.instruction, step.occurrence, step.name};
}

void rankSuspects(const Capture& target, std::vector<Suspect>& suspects) {
    const auto tier = [](const Suspect& suspect) {
        return suspect.basis == Suspect::Basis::Stopped ? 0 : suspect.basis == Suspect::Basis::Growth ? 2 : 1;
    };
    std::stable_sort(suspects.begin(), suspects.end(), [&](const Suspect& a, const Suspect& b) {
        return std::pair(tier(a), -a.error) < std::pair(tier(b), -b.error);
    });
    std::set<std::pair<int, int>> seen;
    std::erase_if(suspects, [&](const Suspect& suspect) {
        return !seen.emplace(target.runs[suspect.op.run].method, suspect.op.in(target).instruction).second;
    });
}

Suspect stoppedSuspect(OpRef op) {
    return {op, Suspect::Basis::Stopped, false, {"failed", "the run stopped at this op"}, INFINITY};
}

Suspect suspectFrom(StepReplay replayed, const Graph& graph, OpRef op, Suspect::Basis basis,
                    const TolerancePolicy& tolerance) {
    const Value& output = graph.values[graph.steps[op.step].outputs[replayed.slot]];
    const double error = replayed.judgement.relativeError;
    Suspect suspect{op,
                    basis,
                    false,
                    std::move(replayed.cause),
                    std::isnan(error) ? INFINITY : error,
                    {replayed.expected[replayed.slot], output.tensor, output.quantisationStep, replayed.slot},
                    replayed.precision};
    suspect.tensors.measure(tolerance);
    return suspect;
}

}  // namespace etscope
