#include "core/analysis/graph/graph.h"

#include <algorithm>

namespace etscope {
namespace {

std::vector<int> distinctSteps(std::vector<int> steps, int except) {
    std::erase_if(steps, [&](int step) { return step < 0 || step == except; });
    std::sort(steps.begin(), steps.end());
    steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
    return steps;
}

}  // namespace

int Graph::addValue(Value value) {
    value.constant = value.origin == Value::Origin::Constant;
    values.push_back(std::move(value));
    return static_cast<int>(values.size()) - 1;
}

int Graph::addNode(Node node) {
    const int index = static_cast<int>(nodes.size());
    bool constant = hasDataflow && node.role != Node::Role::Partition;
    for (const Argument& argument : node.arguments) {
        for (const int value : argument.values) {
            if (value < 0) continue;
            node.inputs.push_back(value);
            values[value].consumers.push_back(index);
            constant = constant && values[value].constant;
        }
    }
    for (const int value : node.outputs) {
        values[value].producer = index;
        values[value].constant = constant;
    }
    nodes.push_back(std::move(node));
    return index;
}

int Graph::viewSource(int value) const {
    while (values[value].producer >= 0 && nodes[values[value].producer].role == Node::Role::View)
        value = nodes[values[value].producer].inputs[0];
    return value;
}

std::vector<int> Graph::producersOf(int step) const {
    std::vector<int> found;
    for (const int value : steps[step].inputs) found.push_back(values[viewSource(value)].step);
    return distinctSteps(std::move(found), step);
}

std::vector<int> Graph::consumersOf(int step) const {
    std::vector<int> found;
    for (std::vector<int> pending = steps[step].outputs; !pending.empty();) {
        const int value = pending.back();
        pending.pop_back();
        for (const int consumer : values[value].consumers) {
            const Node& node = nodes[consumer];
            if (node.role == Node::Role::View) {
                pending.push_back(node.outputs[0]);
            } else {
                found.push_back(node.step);
            }
        }
    }
    return distinctSteps(std::move(found), step);
}

}  // namespace etscope
