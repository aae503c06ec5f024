#include "core/model/quantisation.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {
namespace {

/// Decodes the scales and zero points that were stored or logged.
class KnownOperands : public Descriptions {
public:
    using Descriptions::Descriptions;

    const Array& array(ValueId value) const override {
        // A pass may cast the zero points to another type of integers first.
        const NodeId producer = graph_.values[value].producer;
        if (!described(value).hasData() && producer && graph_.nodes[producer].is(Trait::Casts) &&
            graph_.nodes[producer].inputs.size() == 1)
            return array(graph_.nodes[producer].inputs[0]);
        if (!described(value).hasData()) fail("its parameters have no data");
        const auto [entry, isNew] = arrays_.try_emplace(value);
        if (isNew) entry->second = toArray(described(value));
        return entry->second;
    }

private:
    mutable std::map<ValueId, Array> arrays_;
};

std::shared_ptr<const Quantisation> parametersOf(const Graph& graph, const Node& node) {
    // An op that quantises starts with the same arguments as the one that undoes it.
    Operation undoing = node;
    if (node.is(Trait::Quantises)) undoing.rule = &ruleOf("de" + node.op);
    try {
        const auto view = undoing.rule->view
                              ? undoing.rule->view(Call(undoing, KnownOperands(graph), Rounding(DType::Float32)))
                              : std::nullopt;
        const bool usable = view && view->quantisation() &&
                            std::ranges::all_of(view->quantisation()->scales,
                                                [](double scale) { return scale > 0 && std::isfinite(scale); });
        return usable ? view->quantisation() : nullptr;
    } catch (const Error&) {  // they are not known, or do not fit the tensor
        return nullptr;
    }
}

bool readsOnlyStored(const Graph& graph, const Node& node) {
    const auto isStored = [&](ValueId input) {
        return graph.values[input].origin == Value::Origin::Constant && graph.values[input].tensor.hasData();
    };
    const auto isFixed = [](const Argument& argument) { return argument.scalar < 0; };
    return std::ranges::all_of(node.inputs, isStored) && std::ranges::all_of(node.arguments, isFixed);
}

WeightGrids::Grid gridOf(const Graph& graph, NodeId id) {
    const auto decode = [&] {
        auto parameters = parametersOf(graph, graph.nodes[id]);
        const double step = parameters ? parameters->largestScale() : 0;
        return WeightGrids::Grid{std::move(parameters), step};
    };
    if (!readsOnlyStored(graph, graph.nodes[id])) return decode();
    WeightGrids& grids = *graph.flow->grids;
    const std::scoped_lock lock(grids.mutex);
    const auto known = grids.byNode.find(id);
    if (known != grids.byNode.end()) return known->second;
    return grids.byNode.emplace(id, decode()).first->second;
}

}  // namespace

std::optional<Tensor> dequantisedWeight(const Graph& graph, NodeId id) {
    const Node& node = graph.nodes[id];
    if (!node.is(Trait::Dequantises) || node.inputs.empty() || !readsOnlyStored(graph, node)) return std::nullopt;
    const auto parameters = gridOf(graph, id).parameters;
    if (!parameters) return std::nullopt;
    return graph.values[node.inputs[0]].tensor.withQuantisation(parameters);
}

void attachQuantisation(Graph& graph) {
    for (NodeId id(0); id < std::ssize(graph.nodes); ++id) {
        const Node& node = graph.nodes[id];
        if (node.inputs.empty() || node.outputs.size() != 1) continue;
        Value& input = graph.values[node.inputs[0]];
        Value& output = graph.values[node.outputs[0]];
        if (!node.is(Trait::Quantises) && !node.is(Trait::Dequantises)) {
            // Moving data leaves it on its grid.
            if (node.inputs.size() == 1 && node.is(Trait::Copies) && input.tensor.dtype() == output.tensor.dtype())
                output.quantisationStep = input.quantisationStep;
            continue;
        }
        Value& integers = node.is(Trait::Quantises) ? output : input;
        if (isFloat(integers.tensor.dtype())) continue;
        const auto [parameters, step] = gridOf(graph, id);
        if (!parameters) continue;
        if (!integers.tensor.quantisation()) integers.tensor = integers.tensor.withQuantisation(parameters);
        integers.quantisationStep = step;
        output.quantisationStep = step;
    }
}

}  // namespace etscope
