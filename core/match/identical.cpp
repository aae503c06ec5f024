#include "core/match/identical.h"

#include <algorithm>

namespace etscope {

std::optional<Alignment> alignIdentical(const Graph& reference, const Graph& target) {
    const auto ops = [](const Graph& graph) {
        std::vector<int> nodes;
        for (int i = 0; i < std::ssize(graph.nodes); ++i) {
            if (graph.nodes[i].role != Node::Role::View) nodes.push_back(i);
        }
        return nodes;
    };
    const std::vector<int> left = ops(reference);
    const std::vector<int> right = ops(target);
    const auto same = [&](int i, int j) {
        const Node& a = reference.nodes[i];
        const Node& b = target.nodes[j];
        const bool sameCall =
            a.role != Node::Role::Partition || !reference.hasDataflow || !target.hasDataflow || a.name == b.name;
        return a.op == b.op && a.role == b.role && sameCall &&
               reference.run->steps[a.step].instruction == target.run->steps[b.step].instruction;
    };
    if (!std::equal(left.begin(), left.end(), right.begin(), right.end(), same)) return std::nullopt;
    Alignment result;
    result.counterparts.assign(target.values.size(), ValueId());
    for (std::size_t i = 0; i < left.size(); ++i) {
        const Node& a = reference.nodes[left[i]];
        const Node& b = target.nodes[right[i]];
        result.nodes.push_back({left[i], right[i], MatchBasis::Instruction});
        for (std::size_t k = 0; k < a.inputs.size() && a.inputs.size() == b.inputs.size(); ++k) {
            const bool weights = reference.values[a.inputs[k]].origin == Value::Origin::Constant &&
                                 target.values[b.inputs[k]].origin == Value::Origin::Constant;
            if (weights && result.counterparts[b.inputs[k]] < 0)
                result.weights.push_back({a.inputs[k], b.inputs[k], MatchBasis::Instruction});
            result.counterparts[b.inputs[k]] = a.inputs[k];
        }
        // Without a program a delegate may seem to have fewer outputs; the last ones are always outputs.
        const std::size_t count = std::min(a.outputs.size(), b.outputs.size());
        for (std::size_t k = 0; k < count; ++k) {
            const ValueId x = a.outputs[a.role == Node::Role::Partition ? a.outputs.size() - count + k : k];
            const ValueId y = b.outputs[a.role == Node::Role::Partition ? b.outputs.size() - count + k : k];
            result.counterparts[y] = x;
            if (b.role == Node::Role::Inner) result.inner.push_back({x, y, MatchBasis::Instruction});
            if (reference.values[x].step >= 0 && target.values[y].step >= 0)
                result.values.push_back({x, y, MatchBasis::Instruction});
        }
    }
    return result;
}

}  // namespace etscope
