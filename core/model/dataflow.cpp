#include "core/model/dataflow.h"

#include <algorithm>

#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

std::vector<int> distinctSteps(std::vector<int> steps, int except) {
    std::erase_if(steps, [&](int step) { return step < 0 || step == except; });
    std::sort(steps.begin(), steps.end());
    steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
    return steps;
}

bool givesDerivable(const Node& node, const std::vector<Value>& values) {
    if (!node.rule->run || node.inputs.empty() || node.is(Trait::Random | Trait::Product)) return false;
    const auto isAtHand = [&](ValueId input) {
        return values[input].constant || values[input].derivable || values[input].origin == Value::Origin::State;
    };
    if (std::ranges::all_of(node.inputs, isAtHand)) return true;
    return node.rule->writes.empty() && isAtHand(node.inputs[0]) && writesPartOf(node, node.inputs[0]);
}

}  // namespace

bool movesValues(const Node& node) {
    return node.role == Node::Role::View || (node.is(Trait::Copies) && !node.is(Trait::Casts));
}

bool writesPartOf(const Node& node, ValueId tensor) {
    if (!node.rule->writes.empty()) return true;
    const Argument* self = node.argument("self");
    return node.argument("indices") && node.argument("values") && self && self->values == std::vector{tensor};
}

Node::Node(Role kind, const std::string& fullName, int atStep)
    : Operation{fullName, kind == Role::Partition ? "delegate" : std::string(baseName(fullName)), &ruleOf(fullName)},
      role(kind),
      step(atStep) {}

ValueId Dataflow::addValue(Value value) {
    value.constant = value.origin == Value::Origin::Constant;
    values.push_back(std::move(value));
    return ValueId(std::ssize(values) - 1);
}

int Dataflow::addScalar(Scalar scalar) {
    scalars.push_back(std::move(scalar));
    return static_cast<int>(scalars.size()) - 1;
}

NodeId Dataflow::addNode(Node node) {
    const NodeId id(std::ssize(nodes));
    bool constant = hasEdges && node.role != Node::Role::Partition;
    for (const Argument& argument : node.arguments) {
        for (const ValueId value : argument.values) {
            if (!value) continue;
            node.inputs.push_back(value);
            values[value].consumers.push_back(id);
            constant = constant && values[value].constant;
        }
    }
    const bool derivable = hasEdges && givesDerivable(node, values);
    for (const ValueId value : node.outputs) {
        values[value].producer = id;
        values[value].derivable = derivable;
        values[value].constant = constant;
    }
    const bool keepsSize = node.inputs.size() > 1 && !node.outputs.empty() &&
                           values[node.inputs[0]].tensor.count() == values[node.outputs[0]].tensor.count();
    node.actsAsNorm = actsAsBatchNorm(*node.rule, keepsSize ? values[node.inputs[1]].tensor : Tensor());
    nodes.push_back(std::move(node));
    return id;
}

ValueId Dataflow::viewSource(ValueId value) const {
    while (values[value].producer && nodes[values[value].producer].role == Node::Role::View)
        value = nodes[values[value].producer].inputs[0];
    return value;
}

std::vector<std::pair<NodeId, ValueId>> Dataflow::readersOf(ValueId value) const {
    std::vector<std::pair<NodeId, ValueId>> readers;
    for (std::vector pending = {value}; !pending.empty();) {
        const ValueId seen = pending.back();
        pending.pop_back();
        for (const NodeId consumer : values[seen].consumers) {
            if (nodes[consumer].role == Node::Role::View) {
                pending.push_back(nodes[consumer].outputs[0]);
            } else {
                readers.emplace_back(consumer, seen);
            }
        }
    }
    return readers;
}

std::vector<int> Dataflow::producersOf(int step) const {
    std::vector<int> found;
    for (const ValueId input : steps[step].inputs) found.push_back(values[viewSource(input)].step);
    return distinctSteps(std::move(found), step);
}

std::vector<int> Dataflow::consumersOf(int step) const {
    std::vector<int> found;
    for (const ValueId output : steps[step].outputs) {
        for (const auto& reader : readersOf(output)) found.push_back(nodes[reader.first].step);
    }
    return distinctSteps(std::move(found), step);
}

NodeId Dataflow::find(int step, InnerId inner) const {
    if (!inner) return steps[step].node;
    const auto found = std::ranges::find(steps[step].inside, inner, [&](NodeId node) { return nodes[node].inner; });
    return found == steps[step].inside.end() ? NodeId() : *found;
}

}  // namespace etscope
