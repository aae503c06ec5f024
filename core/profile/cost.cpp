#include <algorithm>

#include "core/formats/executorch/export_graph.h"
#include "core/profile/stages.h"

namespace etscope {
namespace {

/// The bytes of a value as a node really reads it. A backend never makes the floats of a dequantise op that it fuses.
double bytesRead(const Graph& graph, const Node& reader, ValueId id) {
    const Value& value = graph.values[id];
    const auto whole = static_cast<double>(value.tensor.count()) * static_cast<double>(sizeOf(value.tensor.dtype()));
    if (reader.role != Node::Role::Inner || !value.producer) return whole;
    const Node& producer = graph.nodes[value.producer];
    if (producer.step != reader.step || !producer.is(Trait::Dequantises) || producer.inputs.empty()) return whole;
    const auto bound = [&](std::string_view name) {
        const Argument* argument = producer.argument(name);
        return argument ? numberIn(graph.literalOf(*argument)) : std::nullopt;
    };
    const auto low = bound("quant_min");
    const auto high = bound("quant_max");
    // A record keeps each weight of four bits in a byte, and backends pack them.
    constexpr double fourBitLevels = 16;
    const double packing = value.constant && low && high && *high - *low < fourBitLevels ? 0.5 : 1;
    return packing * bytesRead(graph, producer, producer.inputs[0]);
}

}  // namespace

bool hidesSizes(const Graph& graph) {
    const Method* plan = graph.capture->planOf(*graph.run);
    return plan && graph.run->tensors.empty() && std::ranges::any_of(plan->inputs, [&](int id) {
               return plan->values[id].kind == ProgramValue::Kind::Tensor &&
                      plan->values[id].sizes != ProgramValue::Sizes::Fixed;
           });
}

OpCost costOf(const Graph& graph, const Node& node, ValueId result, bool sizesHidden) {
    if (node.role == Node::Role::View) return {0, 0};
    const auto known = [&](ValueId id) { return graph.values[id].tensor.isKnown(); };
    if (!graph.hasDataflow || node.role == Node::Role::Partition || !result) return {};
    const bool multiplies = node.rule->macs && !node.is(Trait::NoOutput | Trait::Elementwise | Trait::Copies);
    OpCost cost;
    if (!multiplies && !node.rule->names.empty()) cost.macs = 0;
    if (sizesHidden || !known(result) || !std::ranges::all_of(node.inputs, known)) {
        for (const ValueId input : node.is(Trait::Product) ? std::span(node.inputs) : std::span<const ValueId>()) {
            if (graph.values[input].constant && known(input))
                cost.bytes = cost.bytes.value_or(0) + bytesRead(graph, node, input);
        }
        cost.weightsOnly = cost.bytes.has_value();
        return cost;
    }
    if (multiplies) cost.macs = arithmeticOf(graph, node);
    double written = 0;
    for (const ValueId output : node.outputs) {
        const Tensor& tensor = graph.values[output == node.outputs[0] ? result : output].tensor;
        if (tensor.isKnown())
            written += static_cast<double>(tensor.count()) * static_cast<double>(sizeOf(tensor.dtype()));
    }
    // An op that writes into a cache touches only as much of it as it is given.
    const bool updates = !node.rule->writes.empty() && node.is(Trait::NoOutput);
    double read = 0;
    for (const ValueId input : node.inputs) {
        const Value& value = graph.values[input];
        if (updates && value.origin == Value::Origin::State) continue;
        // Slices and look-ups in a table take only what they give.
        const bool picks = node.is(Trait::Copies) ? !node.is(Trait::Casts)
                                                  : value.origin == Value::Origin::Constant && !node.is(Trait::Product);
        read += picks ? std::min(written, bytesRead(graph, node, input)) : bytesRead(graph, node, input);
    }
    cost.bytes = read + (updates ? read : written);
    return cost;
}

}  // namespace etscope
