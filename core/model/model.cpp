#include "core/model/model.h"
#include <algorithm>

#include "core/base/error.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/build_dataflow.h"

namespace etscope {

const ExportGraph& graphOf(const Capture& capture, OpId op) {
    const MethodInfo& method = capture.methods[op.method];
    return op.inner < method.recordedCount() ? *method.graph : method.compiled.at(op.instruction).graph;
}

const ExportNode* nodeOf(const Capture& capture, OpId op) {
    if (!op.inner) return nullptr;
    const int recorded = capture.methods[op.method].recordedCount();
    return &graphOf(capture, op).nodes[op.inner < recorded ? op.inner : op.inner - recorded];
}

const std::string& nameOf(const Capture& capture, OpRef op) {
    return op.inner ? nodeOf(capture, op.id(capture))->op : capture.nameOf(op.in(capture));
}

const Source* sourceOf(const Capture& capture, OpId op) {
    if (op.inner && capture.methods[op.method].graph) return &nodeOf(capture, op)->source;
    return op.inner ? nullptr : capture.sourceOf(op.method, op.instruction);
}

std::vector<InnerId> opsInside(const Capture& capture, OpId call) {
    if (call.method < 0 || call.inner) return {};
    const MethodInfo& method = capture.methods[call.method];
    const auto origin = method.origins.find(call.instruction);
    std::vector<InnerId> ops;
    if (origin != method.origins.end() && origin->second.isPartition) {
        for (const int node : origin->second.nodes) {
            if (!method.graph->nodes[node].outputs.empty()) ops.emplace_back(node);
        }
    }
    if (const CompiledPartition* compiled = method.compiledAt(call.instruction))
        std::ranges::copy_if(compiled->ids, std::back_inserter(ops),
                             [&](InnerId id) { return id >= method.recordedCount(); });
    return ops;
}

std::vector<std::string> workInside(const Capture& capture, OpId call) {
    std::vector<std::string> names;
    for (const InnerId inner : opsInside(capture, call)) {
        const std::string& op = nodeOf(capture, {call.method, call.instruction, inner})->op;
        if (!ruleOf(op).is(Trait::KeepsValues)) names.push_back(op);
    }
    return names;
}

std::shared_ptr<const Dataflow> Model::dataflow(const Run& run, Partitions partitions) const {
    const Method* plan = capture_.planOf(run);
    const MethodInfo* method = capture_.methodOf(run);
    if (!plan || plan->delegates.empty() || (!method->graph && method->compiled.empty()))
        partitions = Partitions::Folded;
    std::uint64_t path = run.complete ? 1 : 0;
    for (const Step& step : run.steps)
        path = mixHash(path, plan ? step.instruction : mixHash(mixHash(step.instruction, step.name), step.outputCount));
    const std::scoped_lock lock(mutex_);
    // Loops of many lengths make as many paths.
    constexpr std::size_t mostPaths = 64;
    if (paths_.size() >= mostPaths && !paths_.contains({path, partitions})) paths_.clear();
    if (const auto known = paths_.find({path, partitions}); known != paths_.end()) return known->second;
    const auto restsOnRecord = [&](const Step& step) {
        return step.kind == OpKind::Delegate &&
               (partitions == Partitions::Recorded || !method->compiledAt(step.instruction));
    };
    const bool needsRecord =
        partitions != Partitions::Folded && method->graph && std::ranges::any_of(run.steps, restsOnRecord);
    const auto calls = needsRecord ? dataflow(run, Partitions::Folded) : nullptr;
    auto built = std::make_shared<const Dataflow>(buildDataflow(capture_, run, partitions, calls.get()));
    paths_[{path, partitions}] = built;
    return built;
}

const Run& Model::plannedRun() const {
    const std::scoped_lock lock(mutex_);
    if (planned_) return *planned_;
    if (!capture_.program) fail("{}: there is no program here to take ops from.", capture_.request.path.string());
    if (capture_.methods[method_].plan->hasControlFlow())
        fail("{}: the method has control flow, so its ops cannot be laid out without a dump.",
             capture_.files.program.string());
    return planned_.emplace(capture_.plannedRun(method_));
}

}  // namespace etscope
