#include "core/compare/runs.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/bundle.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

std::string methodName(const Capture& capture, RunId run) {
    const MethodInfo* method = capture.methodOf(capture.runs[run]);
    return method ? method->name : "";
}

/// Runs by method, or all together if either side does not know its methods or the names have nothing in common.
std::map<std::string, std::array<std::vector<RunId>, 2>> runsByMethod(const Capture& reference, const Capture& target) {
    std::map<std::string, std::array<std::vector<RunId>, 2>> groups;
    for (const RunId run : chosenRuns(reference, {})) groups[methodName(reference, run)][Reference].push_back(run);
    for (const RunId run : chosenRuns(target, {})) groups[methodName(target, run)][Target].push_back(run);
    if (std::any_of(groups.begin(), groups.end(), [](const auto& group) {
            return !group.second[Reference].empty() && !group.second[Target].empty();
        }))
        return groups;
    return {{"", {chosenRuns(reference, {}), chosenRuns(target, {})}}};
}

/// Tells which runs of one capture had the same inputs. It looks at each run once.
class RepeatFinder {
public:
    explicit RepeatFinder(const Study& study) : study_(study) {}

    /// The reference's run for a run of the target that neither its test case nor its place pairs; none if no run had
    /// its inputs. `pairs` are those of the target's earlier runs, one for each run of the reference.
    RunId partnerOf(RunId run, std::span<const std::pair<RunId, RunId>> pairs) {
        if (!study_.capture->runs[run].hasValues()) return {};
        const auto same = std::ranges::find_if(pairs, [&](const auto& pair) { return repeats(pair.second, run); });
        return same == pairs.end() ? RunId() : same->first;
    }

private:
    /// Both are empty for a method with state, whose same inputs need not give the same outputs twice.
    struct Start {
        std::vector<Tensor> inputs;         ///< empty if any is not known
        std::optional<Tensor> firstResult;  ///< the first tensor that depends on a lone input, which stands for it
    };

    static bool tellsInput(const Value& value) {
        if (!value.producer || value.constant || !value.tensor.hasData() || !isFloat(value.tensor.dtype()))
            return false;
        const TensorSummary summary = summarise(value.tensor);
        return summary.min < summary.max;
    }

    const Start& startOf(RunId run) {
        const auto [entry, isNew] = starts_.try_emplace(run);
        Start& start = entry->second;
        if (!isNew) return start;
        const Graph graph = study_.graph(run, Study::Detail::Calls);
        if (!graph.flow->state.empty()) return start;
        start.inputs = likelyInputs(study_, run, graph);
        if (!std::ranges::all_of(start.inputs, &Tensor::hasData)) start.inputs.clear();
        if (graph.inputs.size() > 1) return start;
        const auto first = std::ranges::find_if(graph.values, tellsInput);
        if (first != graph.values.end()) start.firstResult = first->tensor;
        return start;
    }

    bool repeats(RunId earlier, RunId later) {
        const Start& a = startOf(earlier);
        const Start& b = startOf(later);
        if (!a.inputs.empty() && !b.inputs.empty()) return std::ranges::equal(a.inputs, b.inputs, identical);
        return a.firstResult && b.firstResult && identical(*a.firstResult, *b.firstResult);
    }

    const Study& study_;
    std::map<RunId, Start> starts_;
};

std::vector<std::pair<RunId, RunId>> pairWithin(const Study& reference, const Study& target,
                                                const std::vector<RunId>& left, const std::vector<RunId>& right) {
    const auto knowsCases = [](const Study& study, const std::vector<RunId>& runs) {
        return std::any_of(runs.begin(), runs.end(), [&](RunId run) { return study.cases[run].index.has_value(); });
    };
    const bool byCase = knowsCases(reference, left) && knowsCases(target, right);
    std::map<std::optional<int>, std::vector<RunId>> ofCase;
    for (const RunId run : left) ofCase[reference.cases[run].index].push_back(run);
    std::map<std::optional<int>, std::size_t> used;
    RepeatFinder repeats(target);
    std::vector<std::pair<RunId, RunId>> pairs;
    for (std::size_t i = 0; i < right.size(); ++i) {
        const std::optional<int> index = target.cases[right[i]].index;
        if (byCase && index && ofCase.contains(index)) {
            // Every repeat of a case is compared, with the reference's last one if it has fewer.
            pairs.emplace_back(ofCase[index][std::min(used[index]++, ofCase[index].size() - 1)], right[i]);
        } else if (i < left.size() && (!index || !reference.cases[left[i]].index)) {
            pairs.emplace_back(left[i], right[i]);
        } else if (const RunId partner =
                       repeats.partnerOf(right[i], std::span(pairs).first(std::min(pairs.size(), left.size())))) {
            pairs.emplace_back(partner, right[i]);
        }
    }
    return pairs;
}

}  // namespace

std::vector<Tensor> likelyInputs(const Study& study, RunId run, const Graph& graph) {
    std::vector<Tensor> inputs;
    const TestCase* testCase = study.testCase(run);
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
        const Tensor& seen = graph.values[graph.inputs[i]].tensor;
        const bool bundled = !seen.hasData() && testCase && i < testCase->inputs.size();
        inputs.push_back(bundled ? testCase->inputs[i].tensor : seen);
    }
    return inputs;
}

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
        for (const auto& pair : pairWithin(reference, target, group.second[Reference], group.second[Target])) {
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
        paired[Reference].insert(a);
        paired[Target].insert(b);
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

}  // namespace etscope
