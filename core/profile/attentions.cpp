#include <algorithm>

#include "core/profile/stages.h"

namespace etscope {
namespace {

/// Scaling, masking and reshaping take no more nodes than this on either side of the softmax.
constexpr std::size_t longestWay = 12;

bool isProductOfActivations(const Graph& graph, const Node& node) {
    return node.is(Trait::Product) &&
           std::ranges::count_if(node.inputs, [&](ValueId input) { return !graph.values[input].constant; }) > 1;
}

/// The shortest way from a node to a product of two activations, through ops that only scale, mask or move; or nothing.
/// `next` gives the nodes before or after one.
template <typename Next>
std::vector<NodeId> wayToProduct(const Graph& graph, NodeId start, Next next) {
    std::vector<std::vector<NodeId>> ways = {{start}};
    std::vector<bool> seen(graph.nodes.size());
    for (std::size_t i = 0; i < ways.size() && ways[i].size() < longestWay; ++i) {
        for (const NodeId id : next(graph.nodes[ways[i].back()])) {
            if (!id || seen[id]) continue;
            seen[id] = true;
            std::vector<NodeId> way = ways[i];
            way.push_back(id);
            const Node& node = graph.nodes[id];
            if (isProductOfActivations(graph, node)) return way;
            if (node.is(Trait::Elementwise | Trait::Copies | Trait::KeepsValues)) ways.push_back(std::move(way));
        }
    }
    return {};
}

}  // namespace

std::vector<std::vector<NodeId>> spelledAttentions(const Graph& graph) {
    const auto before = [&](const Node& node) {
        std::vector<NodeId> producers;
        producers.reserve(node.inputs.size());
        for (const ValueId input : node.inputs) producers.push_back(graph.values[input].producer);
        return producers;
    };
    const auto after = [&](const Node& node) { return graph.values[node.outputs[0]].consumers; };
    std::vector<std::vector<NodeId>> attentions;
    for (NodeId id(0); id < std::ssize(graph.nodes); ++id) {
        if (!graph.nodes[id].is(Trait::Softmax)) continue;
        std::vector<NodeId> nodes = wayToProduct(graph, id, before);
        const std::vector<NodeId> onward = wayToProduct(graph, id, after);
        if (nodes.empty() || onward.empty()) continue;
        std::ranges::reverse(nodes);
        nodes.insert(nodes.end(), onward.begin() + 1, onward.end());
        attentions.push_back(std::move(nodes));
    }
    return attentions;
}

}  // namespace etscope
