#include "core/session/planned_runs.h"

#include <numeric>

#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/export_graph.h"
#include "core/replay/case_finder.h"

namespace etscope {

namespace {

/// The given inputs, or else the bundled ones, run by run.
std::vector<std::vector<Tensor>> inputSetsOf(const Capture& capture, int index) {
    const MethodInfo& method = capture.methods[index];
    std::vector<std::vector<Tensor>> sets;
    const auto count = std::ssize(method.plan->inputs);
    for (auto first = capture.givenInputs.begin(); index == capture.mainMethod() && first != capture.givenInputs.end();
         first += count)
        sets.emplace_back(first, first + count);
    if (!capture.givenInputs.empty() || !method.suite) return sets;
    for (const TestCase& each : method.suite->cases)
        sets.push_back(inputsOfCase(each, *method.plan, /*ownOrder=*/false));
    return sets;
}

}  // namespace

void planRun(Capture& capture, int index) {
    MethodInfo& method = capture.methods[index];
    if (method.plan) return capture.runs.push_back(capture.plannedRun(index));
    if (!method.graph) return;
    InstructionOrigin whole{.nodes = std::vector<int>(method.graph->nodes.size()), .isPartition = true};
    std::iota(whole.nodes.begin(), whole.nodes.end(), 0);
    method.origins = {{0, whole}};
    Run& run = capture.runs.emplace_back();
    run.method = index;
    run.structure = index + 1;
    run.steps.push_back({.name = static_cast<std::uint32_t>(capture.names.size()), .kind = OpKind::Delegate});
    capture.names.push_back(method.name);
}

void planRunsWithInputs(Capture& capture, int index) {
    const std::vector<std::vector<Tensor>> sets =
        capture.methods[index].plan ? inputSetsOf(capture, index) : std::vector<std::vector<Tensor>>();
    if (sets.empty()) return planRun(capture, index);
    for (const std::vector<Tensor>& inputs : sets)
        capture.runs.emplace_back(capture.plannedRun(index)).inputs.assign(inputs.begin(), inputs.end());
}

StudyHandle plannedStudy(Capture capture) {
    capture.isPlanned = true;
    if (capture.runs.empty()) capture.runs.emplace_back();
    const auto study = std::make_shared<Study>(std::make_shared<const Capture>(std::move(capture)));
    study->cases.resize(study->capture->runs.size());
    return study;
}

}  // namespace etscope
