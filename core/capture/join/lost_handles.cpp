#include "core/capture/join/lost_handles.h"

#include <algorithm>

#include "core/formats/executorch/export_graph.h"
#include "core/ops/op_table.h"

namespace etscope {
namespace {

bool looksRowsUp(const OpRule& rule) {
    return rule.parameters.starts_with("weight ") && rule.parameters.ends_with(" indices");
}

void placeWithoutHandles(MethodInfo& method, bool embeddings) {
    const auto isOfKind = [=](const OpRule& rule) { return embeddings ? looksRowsUp(rule) : rule.is(Trait::Product); };
    const Method& plan = *method.plan;
    const ExportGraph& graph = *method.graph;
    std::vector<bool> taken(graph.nodes.size());
    for (const auto& entry : method.origins) {
        for (const int node : entry.second.nodes) taken[node] = true;
    }
    std::vector<const ExportNode*> nodes;
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
        const ExportNode& node = graph.nodes[i];
        if (!taken[i] && !node.outputs.empty() && isOfKind(ruleOf(node.op))) nodes.push_back(&node);
    }
    std::vector<int> calls;
    for (int id = 0; id < std::ssize(plan.instructions); ++id) {
        const Instruction& call = plan.instructions[id];
        if (!method.origins.contains(id) && !call.outputs.empty() && isOfKind(ruleOf(call.name))) calls.push_back(id);
    }
    // The other axes may be dynamic, or folded into one.
    const auto sameWidth = [&](int id, const ExportNode* node) {
        const Shape& planned = plan.values[plan.instructions[id].outputs[0]].tensor.shape();
        const auto recorded = graph.tensors.find(node->outputs[0]);
        return recorded != graph.tensors.end() && !planned.empty() && recorded->second.rank() > 0 &&
               planned.back() == recorded->second.shape().back();
    };
    // A model's tables are all equally wide, so their lengths must tell them apart.
    const auto sameRows = [&](int id, const ExportNode* node) {
        const std::vector<int>& inputs = plan.instructions[id].inputs;
        if (inputs.empty() || node->arguments.empty() || node->arguments[0].tensors.empty()) return false;
        const Tensor& table = plan.values[inputs[0]].tensor;
        const auto recorded = graph.tensors.find(node->arguments[0].tensors[0]);
        return recorded != graph.tensors.end() && table.rank() == 2 && recorded->second.rank() == 2 &&
               table.shape()[0] == recorded->second.shape()[0];
    };
    if (!std::ranges::equal(calls, nodes, sameWidth) || (embeddings && !std::ranges::equal(calls, nodes, sameRows)))
        return;
    for (std::size_t i = 0; i < calls.size(); ++i) method.origins[calls[i]].source = nodes[i]->source;
}

}  // namespace

void placeProductsWithoutHandles(MethodInfo& method) {
    if (!method.plan || !method.graph) return;
    for (const bool embeddings : {false, true}) placeWithoutHandles(method, embeddings);
}

}  // namespace etscope
