#include "core/replay/case_finder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "core/base/error.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/export_graph.h"
#include "core/replay/step_replay.h"
#include "core/tensor/encode.h"
#include "core/tensor/tolerance.h"

namespace etscope {
namespace {

/// The relative distance of two numbers that were each stored in that dtype.
double roundedTwice(DType dtype) {
    return 2 * storageTolerance(dtype).rtol;
}

using CaseBasis = CaseChoice::Basis;

/// Three distances between what a run logged and what a case predicts, relative to the spread of the values. A local
/// fault leaves the median small, and one that only moves values leaves the sorted distance small.
struct Distance {
    enum Kind { Mean, Median, Sorted };
    std::array<double, 3> of = {0, 0, 0};
    std::array<double, 3> plausible = {0.2, 0.2, INFINITY};
    double exact = 1e-5;       ///< the mean distance that rounding explains
    bool informative = false;  ///< many different values were compared
    bool complete = true;      ///< every input was

    bool isExact() const { return informative && of[Mean] < exact; }

    void add(const Tensor& predicted, const Tensor& logged) {
        if (!predicted.hasData() || predicted.count() != logged.count()) return of.fill(INFINITY);
        const std::int64_t count = std::min(logged.count(), comparedElements);
        if (isFloat(logged.dtype())) exact = std::max(exact, roundedTwice(logged.dtype()));
        std::vector<double> a(count);
        std::vector<double> b(count);
        predicted.read(0, a);
        logged.read(0, b);
        std::vector<double> gaps;
        std::size_t kept = 0;
        for (std::int64_t i = 0; i < count; ++i) {
            if (!std::isfinite(a[i]) || !std::isfinite(b[i])) continue;
            if (a[i] != 0 || b[i] != 0) gaps.push_back(std::abs(a[i] - b[i]));
            a[kept] = a[i];
            b[kept++] = b[i];
        }
        if (kept == 0 && count > 0 && !identical(predicted, logged)) of.fill(INFINITY);
        if (gaps.empty()) return;
        a.resize(kept);
        b.resize(kept);
        const auto size = static_cast<double>(kept);
        const double spread = spreadOf(a);
        for (auto* values : {&a, &b, &gaps}) std::sort(values->begin(), values->end());
        constexpr std::size_t fewestValues = 8;
        informative = informative || (kept >= fewestValues && a.front() < a[kept / 2] && a[kept / 2] < a.back());
        of[Mean] += std::accumulate(gaps.begin(), gaps.end(), 0.0) / size / spread;
        of[Median] += gaps[gaps.size() / 2] / spread;
        for (std::size_t i = 0; i < kept; ++i) of[Sorted] += std::abs(a[i] - b[i]) / size / spread;
        // Two unrelated samples of one distribution are about 1 / sqrt(size) apart once they are sorted.
        constexpr double shareOfChance = 0.25;
        plausible[Sorted] = std::min(plausible[Sorted], shareOfChance / std::sqrt(size));
    }
};

/// Whether so many different values are right that no other input would have given them.
bool sharesValues(const Tensor& expected, const Tensor& logged) {
    constexpr std::size_t enough = 12;
    constexpr int oneRightIn = 5;
    const std::int64_t count = std::min(logged.count(), comparedElements);
    std::set<double> shared;
    std::int64_t equal = 0;
    for (std::int64_t i = 0; i < count; ++i) {
        const double wanted = expected.at(i);
        if (wanted == 0 || !(std::abs(logged.at(i) - wanted) <= roundedTwice(logged.dtype()) * std::abs(wanted)))
            continue;
        ++equal;
        shared.insert(logged.at(i));
    }
    return shared.size() >= enough && oneRightIn * equal >= count;
}

class CaseFinder {
public:
    CaseFinder(const Study& study, const Run& run, int ordinal)
        : capture_(*study.capture),
          run_(run),
          cases_(capture_.suiteOf(run)->cases),
          ordinal_(ordinal),
          graph_(study.model(run.method).dataflow(run, Partitions::Folded), &capture_, &run) {}

    CaseChoice find(bool oneRunPerCase, const CaseSketches& sketches) const {
        // Runners nearly always take the cases in order. Where that one fits to rounding, or else the one with the
        // nearest output does, no other need be tried.
        const int likeliest = ordinal_ % static_cast<int>(cases_.size());
        const auto hadInputs = [&](int index) {
            const std::optional<Distance> distance =
                run_.tensors.empty() ? std::nullopt : inputDistance(index, /*ownOrder=*/false);
            return distance && distance->isExact() && distance->complete;
        };
        if (hadInputs(likeliest)) return {likeliest, CaseBasis::Inputs};
        if (run_.tensors.empty() && cases_.size() > 1 && outputDistance(likeliest).isExact())
            return {likeliest, CaseBasis::Outputs};
        const int nearest = sketches.nearest(run_);
        if (nearest != likeliest && !sameInputs(nearest, likeliest) && hadInputs(nearest))
            return {nearest, CaseBasis::Inputs};

        std::vector<Distance> byInputs;
        std::vector<bool> ownOrders;
        bool measured = false;
        for (int index = 0; index < std::ssize(cases_) && !run_.tensors.empty(); ++index) {
            ownOrders.push_back(hadOwnOrder(index));
            const std::optional<Distance> distance = inputDistance(index, ownOrders.back());
            byInputs.push_back(distance.value_or(Distance{{INFINITY, INFINITY, INFINITY}}));
            measured = measured || distance;
        }
        for (const auto kind : {Distance::Mean, Distance::Median, Distance::Sorted}) {
            const auto index = measured ? clearlyNearest(byInputs, kind, inputMargin) : std::nullopt;
            if (index && byInputs[*index].of[kind] < byInputs[*index].plausible[kind])
                return {index, CaseBasis::Inputs, ownOrders[*index]};
        }
        if (const auto index = measured ? onlyBorneOut(ownOrders) : std::nullopt)
            return {index, CaseBasis::Inputs, ownOrders[*index]};
        if (cases_.size() == 1) return {0, CaseBasis::OnlyCase};
        if (const auto index = clearlyNearest(outputDistances(sketches, nearest), Distance::Mean, outputMargin))
            return {index, CaseBasis::Outputs};
        return oneRunPerCase ? CaseChoice{ordinal_, CaseBasis::Order} : CaseChoice();
    }

    bool hadOwnOrder(int index) const {
        const Method& plan = *capture_.planOf(run_);
        if (run_.tensors.empty() || std::ranges::equal(inputsOfCase(cases_[index], plan, /*ownOrder=*/false),
                                                       inputsOfCase(cases_[index], plan, /*ownOrder=*/true), identical))
            return false;
        // An op that is wrong fits neither order, and must not outweigh one that fits an order to rounding.
        const std::array distances = {inputDistances(index, /*ownOrder=*/false),
                                      inputDistances(index, /*ownOrder=*/true)};
        std::array<bool, 2> fitsAlone{};
        std::array<double, 2> sums{};
        for (std::size_t i = 0; i < distances[0].size() && distances[0].size() == distances[1].size(); ++i) {
            for (const int order : {0, 1}) {
                fitsAlone[order] =
                    fitsAlone[order] || (distances[order][i].isExact() && !distances[1 - order][i].isExact());
                sums[order] += distances[order][i].of[Distance::Mean];
            }
        }
        constexpr double clearlyNearer = 0.3;
        return fitsAlone[0] == fitsAlone[1] ? sums[1] < clearlyNearer * sums[0] : fitsAlone[1];
    }

private:
    // A case is clearly nearest if its distance is below this share of every other's.
    static constexpr double inputMargin = 0.3;
    static constexpr double outputMargin = 0.5;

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

    Distance outputDistance(int index) const {
        const auto& expected = cases_[index].expected;
        Distance distance;
        if (expected.size() != run_.outputs.size()) distance.of.fill(INFINITY);
        for (std::size_t i = 0; i < expected.size() && i < run_.outputs.size(); ++i) {
            if (run_.outputs[i].hasData()) distance.add(expected[i].tensor, run_.outputs[i]);
        }
        return distance;
    }

    /// Each case's distance from the run's outputs. One that is much further than the `nearest` counts as infinite.
    std::vector<Distance> outputDistances(const CaseSketches& sketches, int nearest) const {
        if (run_.outputs.empty()) return {};
        std::vector<Distance> distances(cases_.size(), {{INFINITY, INFINITY, INFINITY}});
        for (const int index : sketches.within(run_, outputDistance(nearest).of[Distance::Mean] / outputMargin))
            distances[index] = outputDistance(index);
        return distances;
    }

    /// The first few kernels that read an input and logged their result.
    std::vector<NodeId> readersOf(ValueId input) const {
        constexpr std::ptrdiff_t mostReaders = 4;
        std::set<NodeId> readers;
        for (const auto& reader : graph_.flow->readersOf(input)) {
            const Node& node = graph_.nodes[reader.first];
            if (node.role == Node::Role::Kernel && graph_.isLogged(node.outputs[0])) readers.insert(reader.first);
        }
        return {readers.begin(),
                std::next(readers.begin(), std::min<std::ptrdiff_t>(mostReaders, std::ssize(readers)))};
    }

    /// Adds the distance at the first op that reads `input` and can be replayed. Returns whether there is one.
    bool measureFirstReader(ValueId input, const Bindings& bindings, Distance& distance) const {
        return std::ranges::any_of(readersOf(input), [&](NodeId reader) {
            const ValueId output = graph_.nodes[reader].outputs[0];
            try {
                distance.add(toTensor(std::move(evaluate(graph_, {output}, {&bindings})[0])),
                             graph_.values[output].tensor.withQuantisation(nullptr));
                return true;
            } catch (const Error&) {  // it reads state, say, or the case has other sizes
                return false;
            }
        });
    }

    /// Compares an input if a delegate logged it, and else replays the first op that reads it. Returns whether either
    /// can be done.
    bool measureInput(ValueId input, const Bindings& bindings, Distance& distance) const {
        const Tensor& logged = graph_.values[input].tensor;
        if (!logged.hasData()) return measureFirstReader(input, bindings, distance);
        distance.add(bindings.at(input), logged.withQuantisation(nullptr));
        return true;
    }

    Bindings bindingsOf(int index, bool ownOrder) const {
        const std::vector<Tensor> inputs = inputsOfCase(cases_[index], *capture_.planOf(run_), ownOrder);
        Bindings bindings;
        for (std::size_t i = 0; i < inputs.size(); ++i) bindings[graph_.inputs[i]] = inputs[i];
        return bindings;
    }

    /// A case's distance from the run, for each input that can be measured.
    std::vector<Distance> inputDistances(int index, bool ownOrder) const {
        const Bindings bindings = bindingsOf(index, ownOrder);
        std::vector<Distance> distances;
        for (const ValueId input : graph_.inputs.first(bindings.size())) {
            Distance distance;
            if (graph_.values[input].tensor.count() > 0 && measureInput(input, bindings, distance))
                distances.push_back(distance);
        }
        return distances;
    }

    /// A case's distance from the run over all inputs; nothing if none can be measured.
    std::optional<Distance> inputDistance(int index, bool ownOrder) const {
        const Bindings bindings = bindingsOf(index, ownOrder);
        Distance distance;
        bool any = false;
        for (const ValueId input : graph_.inputs.first(bindings.size())) {
            if (graph_.values[input].tensor.count() == 0) continue;
            const bool measured = measureInput(input, bindings, distance);
            any = any || measured;
            distance.complete = distance.complete && measured;
        }
        return any ? std::optional(distance) : std::nullopt;
    }

    /// A badly wrong first op hides its input. That still shows if another op reads it rightly, if a known mistake
    /// gives the op's very result, or if part of its result is right.
    bool isBorneOut(const Graph& graph, ValueId input) const {
        return std::ranges::any_of(readersOf(input), [&](NodeId reader) {
            const Tensor logged = graph.values[graph.nodes[reader].outputs[0]].tensor.withQuantisation(nullptr);
            const StepReplay replayed = replayStep(graph, graph.nodes[reader].step, {.keepExpected = true});
            if (replayed.verdict == StepReplay::Verdict::NotReplayed || !replayed.expected[0].hasData()) return false;
            const CauseKind cause = replayed.faults.empty() ? CauseKind::Unknown : replayed.faults[0].cause.kind;
            return cause == CauseKind::Variant || cause == CauseKind::Layout || cause == CauseKind::Unstable ||
                   sharesValues(replayed.expected[0].withQuantisation(nullptr), logged);
        });
    }

    /// A case's inputs come as a set, so one vouches for the others. That does not hold for a few numbers, such as a
    /// position, which a driver often makes up itself.
    bool isBorneOut(int index, bool ownOrder) const {
        constexpr std::int64_t fewNumbers = 16;
        const std::vector<Tensor> inputs = inputsOfCase(cases_[index], *capture_.planOf(run_), ownOrder);
        const Graph graph(graph_.flow, &capture_, &run_, {inputs});
        bool any = false;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            const ValueId input = graph.inputs[i];
            const Tensor& logged = graph_.values[input].tensor;
            const bool shown = logged.hasData() ? identical(logged, inputs[i]) : isBorneOut(graph, input);
            const auto fits = [&](NodeId reader) {
                return replayStep(graph, graph.nodes[reader].step).verdict == StepReplay::Verdict::Healthy;
            };
            if (!shown && !graph.values[input].consumers.empty() &&
                (logged.hasData() || (inputs[i].count() < fewNumbers && std::ranges::none_of(readersOf(input), fits))))
                return false;
            any = any || shown;
        }
        return any;
    }

    std::optional<int> onlyBorneOut(const std::vector<bool>& ownOrders) const {
        constexpr int mostTried = 16;
        std::optional<int> found;
        for (int index = 0; index < std::ssize(cases_) && std::ssize(cases_) <= mostTried; ++index) {
            if (!isBorneOut(index, ownOrders[index])) continue;
            if (found && !sameInputs(*found, index)) return std::nullopt;
            if (!found) found = index;
        }
        return found;
    }

    const Capture& capture_;
    const Run& run_;
    const SpillVector<TestCase>& cases_;
    int ordinal_;
    Graph graph_;
};

}  // namespace

std::vector<Tensor> inputsOfCase(const TestCase& testCase, const Method& plan, bool ownOrder) {
    std::vector<Tensor> inputs;
    for (std::size_t i = 0; i < testCase.inputs.size() && i < plan.inputs.size(); ++i) {
        const Tensor& given = testCase.inputs[i].tensor;
        const Tensor& planned = plan.values[plan.inputs[i]].tensor;
        if (!planned.isKnown() || !given.hasData() || planned.shape() != given.shape() ||
            planned.dtype() != given.dtype()) {
            inputs.push_back(given);
        } else if (!ownOrder || planned.isRowMajor()) {
            inputs.push_back(planned.overMemoryOf(given));
        } else {
            // The bundler writes every tensor row-major, whatever order it names.
            inputs.push_back(inOrderOf(planned, given));
        }
    }
    return inputs;
}

CaseChoice findCase(const Study& study, const Run& run, int ordinal, bool oneRunPerCase, const CaseSketches& sketches) {
    return run.hasValues() ? CaseFinder(study, run, ordinal).find(oneRunPerCase, sketches) : CaseChoice();
}

bool hadOwnOrder(const Study& study, const Run& run, int index) {
    return run.hasValues() && CaseFinder(study, run, 0).hadOwnOrder(index);
}

}  // namespace etscope
