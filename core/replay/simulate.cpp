#include "core/replay/simulate.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/quantisation.h"

namespace etscope {
namespace {

template <typename T>
Tensor converted(const Array& array, DType dtype) {
    std::vector<T> elements(array.values.size());
    std::ranges::transform(array.values, elements.begin(), [](double value) {
        if constexpr (std::is_integral_v<T>)
            return static_cast<T>(std::abs(value) < 0x1p63 ? static_cast<std::int64_t>(value) : 0);
        else
            return static_cast<T>(value);
    });
    return Tensor::owning(dtype, array.shape, std::move(elements)).asSimulated();
}

/// The size up to which tensors can all be kept.
std::uint64_t largestKept(const Graph& graph, std::uint64_t keptBytes) {
    std::vector<std::uint64_t> sizes;
    for (const Value& value : graph.values) {
        if (value.producer && !value.constant && !value.tensor.hasData()) sizes.push_back(value.tensor.extent());
    }
    std::ranges::sort(sizes);
    std::uint64_t total = 0;
    for (const std::uint64_t size : sizes) {
        total += size;
        if (total > keptBytes) return size - 1;
    }
    return UINT64_MAX;
}

}  // namespace

std::vector<bool> reachedBy(const Graph& graph, const std::vector<NodeId>& nodes, const std::vector<NodeId>& changed) {
    std::vector<bool> reached(graph.nodes.size());
    for (const NodeId id : changed) reached[id] = true;
    for (const NodeId id : nodes) {
        for (const ValueId input : graph.nodes[id].inputs) {
            const NodeId producer = graph.values[input].producer;
            if (producer && reached[producer]) reached[id] = true;
        }
    }
    return reached;
}

Tensor simulatedTensor(const Array& array, DType dtype) {
    if (dtype == DType::Float64) return converted<double>(array, dtype);
    if (isFloat(dtype)) return converted<float>(array, DType::Float32);
    switch (sizeOf(dtype)) {
    case 1: return converted<std::uint8_t>(array, dtype);
    case 2: return converted<std::uint16_t>(array, dtype);
    case 4: return converted<std::uint32_t>(array, dtype);
    default: return converted<std::uint64_t>(array, dtype);
    }
}

void simulate(Graph& graph, const Budget& budget, const Progress& progress, const std::vector<ValueId>& wanted) {
    const std::uint64_t largest = largestKept(graph, budget.keptBytes());
    Bindings live;
    std::vector<bool> lost(graph.values.size());
    for (NodeId id(0); id < std::ssize(graph.nodes); ++id) {
        const Node& node = graph.nodes[id];
        const bool isUnlogged = node.role == Node::Role::Inner || graph.run->tensors.empty();
        if (!isUnlogged || graph.values[node.outputs[0]].constant) continue;
        const bool logged = std::ranges::all_of(node.outputs, [&](ValueId output) { return graph.isLogged(output); });
        std::vector<Array> results;
        try {
            if (!logged && std::ranges::none_of(node.inputs, [&](ValueId input) -> bool { return lost[input]; }))
                results = evaluate(graph, node.outputs, {.bindings = &live, .progress = &progress});
        } catch (const Error&) {  // replay gives the reason
            results.clear();
        }
        for (std::size_t i = 0; i < node.outputs.size(); ++i) {
            const ValueId output = node.outputs[i];
            Tensor& tensor = graph.values[output].tensor;
            if (graph.isLogged(output)) continue;
            lost[output] = i >= results.size() || results[i].count() != tensor.count();
            if (lost[output]) continue;
            live[output] = simulatedTensor(results[i], tensor.dtype());
            if (tensor.extent() <= largest || std::ranges::count(wanted, output) > 0)
                tensor = live[output].withQuantisation(tensor.quantisation());
        }
        for (const ValueId input : node.inputs) {
            if (graph.values[input].consumers.back() == id) live.erase(input);
        }
    }
    // Scales that are chosen at run time are known only now.
    attachQuantisation(graph);
}

Simulation::Simulation(const Graph& graph, std::vector<NodeId> nodes, const EvaluationOptions& options,
                       const std::function<bool(ValueId)>& keeps)
    : graph_(graph),
      nodes_(std::move(nodes)),
      restarts_(options.restartsAtTargets),
      given_(options.bindings ? *options.bindings : Bindings()) {
    std::vector<ValueId> ends;
    for (const NodeId id : nodes_) {
        for (const ValueId output : graph.nodes[id].outputs) {
            const std::vector<NodeId>& readers = graph.values[output].consumers;
            const bool read =
                std::ranges::any_of(readers, [&](NodeId reader) { return std::ranges::binary_search(nodes_, reader); });
            if (!graph.values[output].constant &&
                (!read || (restarts_ && graph.isLogged(output) && graph.values[output].step >= 0)))
                ends.push_back(output);
        }
    }
    EvaluationOptions keeping = options;
    keeping.keep = [&](ValueId value, const Array& result) {
        const Value& own = graph.values[value];
        if (own.constant || (keeps && !keeps(value))) return;
        const bool isUnrounded = options.unrounded && (*options.unrounded)[value];
        const bool staysReal = isUnrounded || !graph.nodes[own.producer].rule->writes.empty();
        results_[value] = simulatedTensor(result, staysReal ? DType::Float32 : own.tensor.dtype());
    };
    evaluate(graph, ends, keeping);
}

const Tensor* Simulation::find(ValueId value) const {
    const auto found = results_.find(value);
    return found == results_.end() ? nullptr : &found->second;
}

Bindings Simulation::unchangedBy(const std::vector<NodeId>& changed) const {
    const std::vector<bool> reached = reachedBy(graph_, nodes_, changed);
    Bindings bindings = given_;
    for (const auto& [value, tensor] : results_) {
        if (!reached[graph_.values[value].producer] && !(restarts_ && graph_.isLogged(value)))
            bindings.emplace(value, tensor);
    }
    return bindings;
}

double arithmeticAfter(const Graph& graph, const std::vector<NodeId>& nodes, const std::vector<NodeId>& changed) {
    const std::vector<bool> reached = reachedBy(graph, nodes, changed);
    double work = 0;
    for (const NodeId id : nodes) {
        const Node& node = graph.nodes[id];
        if (reached[id] && !graph.values[node.outputs[0]].constant) work += arithmeticOf(graph, node);
    }
    return work;
}

}  // namespace etscope
