#include "core/session/planned_runs.h"

#include <numeric>

#include "core/formats/executorch/export_graph.h"

namespace etscope {

void planRun(Capture& capture, int index) {
    MethodInfo& method = capture.methods[index];
    if (!method.plan && !method.graph) return;
    Run run;
    run.method = index;
    run.structure = index + 1;
    // The instructions' own names must stay at the end of the list.
    std::size_t name = capture.names.size();
    for (std::size_t i = index; i < capture.methods.size(); ++i)
        name -= capture.methods[i].plan ? capture.methods[i].plan->instructions.size() : 0;
    for (std::size_t i = 0; method.plan && i < method.plan->instructions.size(); ++i)
        run.steps.push_back({.instruction = static_cast<int>(i),
                             .name = static_cast<std::uint32_t>(name + i),
                             .kind = method.plan->instructions[i].kind});
    if (!method.plan) {
        InstructionOrigin whole{.nodes = std::vector<int>(method.graph->nodes.size()), .isPartition = true};
        std::iota(whole.nodes.begin(), whole.nodes.end(), 0);
        method.origins = {{0, whole}};
        run.steps.push_back({.name = static_cast<std::uint32_t>(capture.names.size()), .kind = OpKind::Delegate});
        capture.names.push_back(method.name);
    }
    capture.runs.push_back(std::move(run));
}

StudyHandle plannedStudy(Capture capture) {
    capture.isPlanned = true;
    if (capture.runs.empty()) capture.runs.emplace_back();
    const auto study = std::make_shared<Study>(std::make_shared<const Capture>(std::move(capture)));
    study->cases.resize(study->capture->runs.size());
    return study;
}

}  // namespace etscope
