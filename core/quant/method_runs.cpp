#include "core/quant/method_runs.h"

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/bundle.h"
#include "core/quant/quantisers.h"
#include "core/replay/case_finder.h"

namespace etscope {
namespace {

std::vector<MethodRun> runsInDump(const Study& study, int method) {
    const Capture& capture = *study.capture;
    std::vector<MethodRun> runs;
    for (RunId id(0); id < std::ssize(capture.runs); ++id) {
        const Run& run = capture.runs[id];
        if (!run.complete || run.method != method) continue;
        if (run.tensors.empty() && study.inputs(id).empty() && !study.testCase(id)) continue;
        MethodRun& added = runs.emplace_back(MethodRun{id, id, static_cast<int>(runs.size())});
        // With only its outputs logged, a run is known by its test case.
        if (run.tensors.empty() && !run.hasLoggedInputs() && study.testCase(id))
            added.inputs = inputsOfCase(*study.testCase(id), *capture.planOf(run), /*ownOrder=*/false);
    }
    return runs;
}

/// The given inputs, or else the bundled ones.
std::vector<MethodRun> runsOfInputs(const MethodInfo& method, std::span<const Tensor> given) {
    std::vector<MethodRun> runs;
    const auto add = [&](std::vector<Tensor> inputs) {
        const auto number = static_cast<int>(runs.size());
        runs.push_back({{}, number, number, std::move(inputs)});
    };
    const std::size_t count = method.plan->inputs.size();
    for (std::span rest = given; count > 0 && rest.size() >= count; rest = rest.subspan(count))
        add({rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(count)});
    if (!given.empty() || !method.suite) return runs;
    for (const TestCase& each : method.suite->cases) add(inputsOfCase(each, *method.plan, /*ownOrder=*/false));
    return runs;
}

/// A hash of a run's inputs; nothing if one of them is not known.
std::optional<std::uint64_t> hashOfInputs(const Graph& graph) {
    std::uint64_t hash = 0;
    for (const ValueId input : graph.inputs) {
        if (!input || !graph.values[input].tensor.hasData()) return std::nullopt;
        hash = mixHash(hash, contentHash(graph.values[input].tensor));
    }
    return hash;
}

}  // namespace

MethodRuns chooseRuns(const Study& study, int method, const RunChoice& choice, const Budget& budget) {
    const Capture& capture = *study.capture;
    const bool ofFurtherInputs = !capture.furtherInputs.empty() && !choice.ofDump;
    std::vector<MethodRun> offered = ofFurtherInputs ? std::vector<MethodRun>() : runsInDump(study, method);
    if (offered.empty())
        offered = runsOfInputs(capture.methods[method], ofFurtherInputs ? capture.furtherInputs : capture.givenInputs);
    if (offered.empty())
        fail(
            "{}: no input of the model is known. Record with intermediate tensors, bundle a test case, or give "
            "--input.",
            capture.request.path.string());

    MethodRuns chosen{.offered = static_cast<int>(offered.size())};
    const std::string_view noun = offered[0].id ? "run" : "input";
    std::erase_if(offered, [&](const MethodRun& run) { return choice.only && run.number != *choice.only; });
    if (offered.empty())
        fail("{}: there is no {} {} to simulate; it has {}, counted from 0.", capture.request.path.string(), noun,
             *choice.only, counted(chosen.offered, noun));

    const Graph first = graphOf(study, method, offered[0]);
    const bool hasState = !first.flow->state.empty();
    const bool isLimited = hasState || findQuantisers(first).empty();
    // Each run is simulated with its quantisers, with none, and with sound ones.
    constexpr double passes = 3;
    double work = 0;
    std::set<std::uint64_t> seen;
    for (MethodRun& run : offered) {
        if (chosen.leftOut > 0) {
            ++chosen.leftOut;
            continue;
        }
        const Graph graph = graphOf(study, method, run);
        const std::optional<std::uint64_t> hash = hasState ? std::nullopt : hashOfInputs(graph);
        if (graph.flow != first.flow || (hash && !seen.insert(*hash).second)) continue;
        work += isLimited ? passes * arithmeticOf(graph) : 0;
        if (chosen.runs.empty() || work <= budget.work()) {
            chosen.runs.push_back(std::move(run));
        } else {
            chosen.leftOut = 1;
        }
    }
    return chosen;
}

Graph graphOf(const Study& study, int method, const MethodRun& run) {
    if (run.id && run.inputs.empty()) return study.graph(run.id);
    const Model& model = study.model(method);
    const Run& source = run.id ? study.capture->runs[run.id] : model.plannedRun();
    return {model.dataflow(source), study.capture.get(), &source, {run.inputs}};
}

}  // namespace etscope
