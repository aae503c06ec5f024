#include "core/analysis/study.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "core/analysis/replay/evaluate.h"
#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {
namespace {

using Basis = CaseChoice::Basis;

/// The runtime copies a bundled input's bytes as they are, whatever memory order the method wants.
std::vector<Tensor> inputsAsCopied(const TestCase& testCase, const Method& plan) {
    std::vector<Tensor> inputs;
    for (std::size_t i = 0; i < testCase.inputs.size() && i < plan.inputs.size(); ++i) {
        const Tensor& given = testCase.inputs[i].tensor;
        const Tensor& planned = plan.values[plan.inputs[i]].tensor;
        const bool copied = planned.isKnown() && planned.shape() == given.shape() && planned.dtype() == given.dtype();
        inputs.push_back(copied ? planned.overMemoryOf(given) : given);
    }
    return inputs;
}

/// Three distances between what a run logged and what a case predicts, relative to the spread of the values. A local
/// fault leaves the median small, and one that only moves values leaves the sorted distance small.
struct Distance {
    enum Kind { Mean, Median, Sorted };
    std::array<double, 3> of = {0, 0, 0};
    std::array<double, 3> plausible = {0.2, 0.2, INFINITY};

    void add(const Tensor& predicted, const Tensor& logged) {
        if (!predicted.hasData() || predicted.count() != logged.count()) return of.fill(INFINITY);
        const std::int64_t count = std::min<std::int64_t>(logged.count(), 1 << 14);
        std::vector<double> a(count);
        std::vector<double> b(count);
        predicted.read(0, a);
        logged.read(0, b);
        std::vector<double> gaps;
        std::size_t kept = 0;
        for (std::int64_t i = 0; i < count; ++i) {
            if (!std::isfinite(a[i]) || !std::isfinite(b[i])) continue;
            if (a[i] != 0 || b[i] != 0) gaps.push_back(std::abs(a[i] - b[i]));
            a[kept] = a[i], b[kept++] = b[i];
        }
        if (kept == 0 && count > 0 && !identical(predicted, logged)) of.fill(INFINITY);
        if (gaps.empty()) return;
        a.resize(kept), b.resize(kept);
        const auto size = static_cast<double>(kept);
        const double mean = std::accumulate(a.begin(), a.end(), 0.0) / size;
        double spread = 0;
        for (const double value : a) spread += std::abs(value - mean) / size;
        spread = std::max({spread, 0.02 * std::abs(mean), 1e-300});
        for (auto* values : {&a, &b, &gaps}) std::sort(values->begin(), values->end());
        of[Mean] += std::accumulate(gaps.begin(), gaps.end(), 0.0) / size / spread;
        of[Median] += gaps[gaps.size() / 2] / spread;
        for (std::size_t i = 0; i < kept; ++i) of[Sorted] += std::abs(a[i] - b[i]) / size / spread;
        // Two unrelated samples of one distribution come about four times this close.
        plausible[Sorted] = std::min(plausible[Sorted], 0.25 / std::sqrt(size));
    }
};

class CaseFinder {
public:
    CaseFinder(const Capture& capture, const Run& run, int ordinal)
        : capture_(capture), run_(run), cases_(capture.suiteOf(run)->cases), ordinal_(ordinal) {}

    CaseChoice find(bool oneRunPerCase) const {
        if (!run_.hasValues()) return {};
        const std::vector<Distance> byInputs = inputDistances();
        for (const auto kind : {Distance::Mean, Distance::Median, Distance::Sorted}) {
            const auto index = clearlyNearest(byInputs, kind, 0.3);
            if (index && byInputs[*index].of[kind] < byInputs[*index].plausible[kind]) return {index, Basis::Inputs};
        }
        if (cases_.size() == 1) return {0, Basis::OnlyCase};
        if (const auto index = clearlyNearest(outputDistances(), Distance::Mean, 0.5)) return {index, Basis::Outputs};
        return oneRunPerCase ? CaseChoice{ordinal_, Basis::Order} : CaseChoice();
    }

private:
    bool sameInputs(int a, int b) const {
        return std::equal(cases_[a].inputs.begin(), cases_[a].inputs.end(), cases_[b].inputs.begin(),
                          cases_[b].inputs.end(),
                          [](const BundledValue& x, const BundledValue& y) { return identical(x.tensor, y.tensor); });
    }

    std::optional<int> clearlyNearest(const std::vector<Distance>& distances, Distance::Kind kind,
                                      double margin) const {
        if (distances.empty()) return std::nullopt;
        int best = ordinal_ < std::ssize(distances) ? ordinal_ : 0;
        for (int i = 0; i < std::ssize(distances); ++i)
            best = distances[i].of[kind] < distances[best].of[kind] ? i : best;
        for (int i = 0; i < std::ssize(distances); ++i) {
            if (i != best && !(distances[best].of[kind] < margin * distances[i].of[kind]) && !sameInputs(i, best))
                return std::nullopt;
        }
        return std::isfinite(distances[best].of[kind]) ? std::optional(best) : std::nullopt;
    }

    std::vector<Distance> outputDistances() const {
        std::vector<Distance> distances(run_.outputs.empty() ? 0 : cases_.size());
        for (std::size_t index = 0; index < distances.size(); ++index) {
            const auto& expected = cases_[index].expected;
            if (expected.size() != run_.outputs.size()) distances[index].of.fill(INFINITY);
            for (std::size_t i = 0; i < expected.size() && i < run_.outputs.size(); ++i) {
                if (run_.outputs[i].hasData()) distances[index].add(expected[i].tensor, run_.outputs[i]);
            }
        }
        return distances;
    }

    /// Adds the distance at the first op that reads `input` and can be replayed. Returns whether there is one.
    static bool measureFirstReader(const Graph& graph, int input, const std::unordered_map<int, Tensor>& bindings,
                                   Distance& distance) {
        int tries = 0;
        for (const Node& node : graph.nodes) {
            if (node.role != Node::Role::Kernel || node.outputs.empty() ||
                !graph.values[node.outputs[0]].tensor.hasData())
                continue;
            if (std::none_of(node.inputs.begin(), node.inputs.end(),
                             [&](int value) { return graph.viewSource(value) == input; }))
                continue;
            try {
                distance.add(toTensor(std::move(evaluate(graph, {node.outputs[0]}, {&bindings})[0])),
                             graph.values[node.outputs[0]].tensor.withQuantisation(nullptr));
                return true;
            } catch (const Error&) {  // it reads state, say, or the case has other sizes
                if (++tries == 4) break;
            }
        }
        return false;
    }

    /// Compares each input that a delegate logged, and replays the first op that reads each of the others.
    std::vector<Distance> inputDistances() const {
        if (run_.tensors.empty()) return {};
        const Graph graph = buildGraph(capture_, run_);
        std::vector<Distance> distances(cases_.size());
        bool measured = false;
        for (std::size_t index = 0; index < cases_.size(); ++index) {
            const std::vector<Tensor> inputs = inputsAsCopied(cases_[index], *capture_.planOf(run_));
            std::unordered_map<int, Tensor> bindings;
            for (std::size_t i = 0; i < inputs.size(); ++i) bindings[graph.inputs[i]] = inputs[i];
            bool any = false;
            for (std::size_t i = 0; i < inputs.size(); ++i) {
                const Tensor& logged = graph.values[graph.inputs[i]].tensor;
                if (logged.count() == 0) continue;
                if (logged.hasData()) distances[index].add(inputs[i], logged.withQuantisation(nullptr));
                any = logged.hasData() || measureFirstReader(graph, graph.inputs[i], bindings, distances[index]) || any;
            }
            if (!any) distances[index].of.fill(INFINITY);
            measured = measured || any;
        }
        return measured ? distances : std::vector<Distance>();
    }

    const Capture& capture_;
    const Run& run_;
    const std::vector<TestCase>& cases_;
    int ordinal_;
};

constexpr std::array<std::pair<std::string_view, std::string_view>, 7> basisWords = {
    {{"unknown", "not known"},
     {"recorded", "recorded in the dump"},
     {"chosen", "chosen by you"},
     {"inputs", "inferred from its inputs"},
     {"outputs", "inferred from its outputs"},
     {"only-case", "assumed: there is no other"},
     {"order", "guessed from the order of the runs"}}};

}  // namespace

std::string_view describe(Basis basis) {
    return basisWords[static_cast<std::size_t>(basis)].second;
}

std::string_view nameOf(Basis basis) {
    return basisWords[static_cast<std::size_t>(basis)].first;
}

const TestCase* Study::testCase(int run) const {
    const std::optional<int>& index = cases[run].index;
    return index ? &capture->suiteOf(capture->runs[run])->cases[*index] : nullptr;
}

std::vector<Tensor> Study::inputs(int run) const {
    if (!capture->givenInputs.empty()) return capture->givenInputs;
    if (!testCase(run) || !cases[run].confirmsInputs()) return {};
    return inputsAsCopied(*testCase(run), *capture->planOf(capture->runs[run]));
}

Graph Study::graph(int run, bool expandPartitions) const {
    const std::vector<Tensor> known = inputs(run);
    return buildGraph(*capture, capture->runs[run], {known, expandPartitions});
}

StudyHandle makeStudy(CaptureHandle capture, Progress& progress) {
    Study study{std::move(capture)};
    const std::vector<Run>& runs = study.capture->runs;
    const std::optional<int> chosen = study.capture->request.testCase;
    if (chosen && !study.capture->bundle && !runs.empty())
        fail("{}: a test case was chosen, but there is no bundled program.", study.capture->request.path.string());
    std::map<int, std::size_t> runsOfMethod;
    std::map<int, int> seen;
    for (const Run& run : runs) ++runsOfMethod[run.method];
    progress.begin("Finding each run's test case", runs.size());
    for (const Run& run : runs) {
        progress.advance();
        const TestSuite* suite = study.capture->suiteOf(run);
        const auto count = suite ? std::ssize(suite->cases) : 0;
        CaseChoice& choice = study.cases.emplace_back();
        if (count == 0) continue;
        if (chosen && (*chosen < 0 || *chosen >= count))
            fail("{}: it has no test case {}; the method {} has {}.", study.capture->files.program.string(), *chosen,
                 suite->method, count);
        if (chosen) {
            choice = {chosen, Basis::Chosen};
        } else if (run.recordedCase >= 0 && run.recordedCase < count) {
            choice = {run.recordedCase, Basis::Recorded};
        } else {
            choice =
                CaseFinder(*study.capture, run, seen[run.method]).find(runsOfMethod[run.method] == suite->cases.size());
        }
        ++seen[run.method];
    }
    return std::make_shared<const Study>(std::move(study));
}

StudyHandle openSide(CaptureRequest request, const Path& otherSide, Progress& progress) {
    request.tensors.otherSide = otherSide;
    CaptureHandle capture = loadCapture(request, progress);
    // A folder with no dump is that of a run that failed, whose place the record must not take.
    if (capture->files.dump.empty() && capture->record && capture->record->hasReferenceOutputs() &&
        capture->files.record == request.path) {
        request.tensors.recordedOutputs = true;
        capture = loadCapture(request, progress);
    }
    return makeStudy(std::move(capture), progress);
}

}  // namespace etscope
