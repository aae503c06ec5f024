#include "core/replay/exact_integers.h"

#include <algorithm>

namespace etscope {
namespace {

bool isInTosaCall(const Graph& graph, const Node& node) {
    return node.step >= 0 && graph.steps[node.step].followsTosa;
}

bool isByte(const Graph& graph, ValueId value) {
    return sizeOf(graph.values[value].tensor.dtype()) == 1;
}

/// Whether a quantiser's integers are handed out with no more work done on them.
bool isHandedOut(const Graph& graph, ValueId integers, std::span<const ValueId> targets) {
    for (std::vector pending = {integers}; !pending.empty();) {
        const ValueId id = pending.back();
        pending.pop_back();
        if (graph.values[id].step >= 0 || std::ranges::count(targets, id) > 0) return true;
        for (const NodeId reader : graph.values[id].consumers) {
            if (graph.nodes[reader].is(Trait::Copies | Trait::Dequantises))
                pending.push_back(graph.nodes[reader].outputs[0]);
        }
    }
    return false;
}

/// A quantiser and the nodes between it and the dequantisers before it, if they are one exact op at most. Else empty.
std::vector<NodeId> exactWayTo(const Graph& graph, NodeId quantiser) {
    std::vector way = {quantiser};
    int ops = 0;
    for (std::size_t next = 0; next < way.size(); ++next) {
        const Node& node = graph.nodes[way[next]];
        if (node.is(Trait::Dequantises)) {
            if (!graph.values[node.inputs[0]].constant && !isByte(graph, node.inputs[0])) return {};
            continue;
        }
        const bool works = next > 0 && !node.is(Trait::Copies | Trait::Clamps | Trait::Joins | Trait::Picks);
        if (works && (++ops > 1 || !node.is(Trait::Product | Trait::Elementwise))) return {};
        for (const ValueId input : node.inputs) {
            const NodeId producer = graph.values[input].producer;
            if (producer && graph.nodes[producer].step == node.step) {
                if (std::ranges::count(way, producer) == 0) way.push_back(producer);
            } else if (next > 0 && !graph.values[input].constant) {
                return {};
            }
        }
    }
    return way;
}

/// Whether a kernel quantises one of the method's inputs for a TOSA call.
bool feedsTosaCall(const Graph& graph, const Node& quantiser) {
    const auto readers = graph.flow->readersOf(quantiser.outputs[0]);
    return graph.values[graph.flow->viewSource(quantiser.inputs[0])].origin == Value::Origin::Input &&
           std::ranges::any_of(readers,
                               [&](const auto& reader) { return isInTosaCall(graph, graph.nodes[reader.first]); });
}

}  // namespace

std::vector<bool> exactNodesAmong(const Graph& graph, std::span<const NodeId> nodes, std::span<const ValueId> targets) {
    std::vector<bool> exact(graph.nodes.size());
    for (const NodeId id : nodes) {
        const Node& node = graph.nodes[id];
        if (!node.is(Trait::Quantises) || !isByte(graph, node.outputs[0])) continue;
        if (!isInTosaCall(graph, node)) {
            exact[id] = feedsTosaCall(graph, node) && std::ranges::count(targets, node.outputs[0]) == 0;
        } else if (!isHandedOut(graph, node.outputs[0], targets)) {
            for (const NodeId each : exactWayTo(graph, id)) exact[each] = true;
        }
    }
    return exact;
}

}  // namespace etscope
