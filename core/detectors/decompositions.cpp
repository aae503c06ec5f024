#include "core/detectors/decompositions.h"

#include <algorithm>
#include <map>

#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/graph_edges.h"

namespace etscope {
namespace {

class ExportedOperands : public Operands {
public:
    ExportedOperands(const std::vector<Tensor>& described, std::vector<Tensor> inputs)
        : described_(described), inputs_(std::move(inputs)) {}

    const Tensor& described(ValueId value) const override { return described_[value]; }
    const Literal& literal(const Argument& argument) const override { return argument.literal; }
    Tensor stored(ValueId value) const override { return inputs_[value]; }
    const Array& array(ValueId value) const override {
        const auto [entry, isNew] = arrays_.try_emplace(value);
        if (isNew) entry->second = toArray(inputs_[value]);
        return entry->second;
    }

private:
    const std::vector<Tensor>& described_;
    std::vector<Tensor> inputs_;
    mutable std::map<ValueId, Array> arrays_;
};

class DecompositionFinder {
public:
    DecompositionFinder(const Graph& graph, const ExportGraph& exported)
        : graph_(graph),
          exported_(exported),
          edge_(*graph.capture->methodOf(*graph.run)->graph),
          edges_(edge_),
          exportedEdges_(exported) {
        for (const ExportNode& node : edge_.nodes) {
            const std::string origin = graph.capture->record->exportedNodeOf(node);
            if (!origin.empty() && !node.outputs.empty()) descendants_[origin].push_back(&node);
        }
        for (NodeId id(0); id < std::ssize(graph.nodes); ++id) {
            if (graph.nodes[id].recorded) nodes_.emplace(graph.nodes[id].recorded, id);
        }
        for (std::size_t i = 0; i < graph.inputs.size() && graph.inputs.size() == edge_.inputs.size(); ++i)
            inputs_[edge_.inputs[i]] = graph.inputs[i];
    }

    std::optional<Decomposition> decompositionOf(const ExportNode& node) const {
        Decomposition found{&node, Node(Node::Role::Inner, node.op, -1)};
        Operation& operation = found.operation;
        if (!operation.rule->run || !operation.rule->writes.empty() || node.outputs.size() != 1 ||
            operation.is(Trait::Random | Trait::Quantises | Trait::Dequantises | Trait::ChoosesScale))
            return std::nullopt;
        found.result = valueOf(node.outputs[0]);
        if (!found.result || !graph_.values[found.result].producer) return std::nullopt;
        for (const ExportNode* descendant : descendants_.at(node.name)) {
            if (nodes_.contains(descendant)) found.nodes.push_back(nodes_.at(descendant));
        }
        std::ranges::sort(found.nodes);
        if (!std::ranges::binary_search(found.nodes, graph_.values[found.result].producer)) return std::nullopt;
        for (const ExportArgument& source : node.arguments) {
            Argument& argument =
                operation.arguments.emplace_back(Argument{source.name, source.literal, {}, source.isTensorList});
            for (const std::string& name : source.tensors) {
                argument.values.emplace_back(name.empty() ? -1 : std::ssize(found.inputs));
                if (name.empty()) continue;
                found.inputs.push_back(exported_.weights.contains(name)
                                           ? weightOf(found.nodes, exported_.weights.at(name))
                                           : valueOf(name));
                found.tensors.push_back(describe(name, found.inputs.back()));
            }
        }
        operation.outputs = {ValueId(std::ssize(found.tensors))};
        found.tensors.push_back(describe(node.outputs[0], found.result));
        if (!std::ranges::all_of(found.tensors, &Tensor::isKnown) || !readsOnlyItsInputs(found)) return std::nullopt;
        return found;
    }

private:
    /// The value of one of the edge graph's tensors. A view has no instruction, so its source stands for it.
    ValueId valueOfEdge(const std::string& tensor) const {
        for (std::string name = tensor;;) {
            if (inputs_.contains(name)) return inputs_.at(name);
            const int index = edges_.producerOf(name);
            if (index < 0) return {};
            const ExportNode& node = edge_.nodes[index];
            if (nodes_.contains(&node)) {
                const std::vector<ValueId>& outputs = graph_.nodes[nodes_.at(&node)].outputs;
                const std::size_t slot = std::ranges::find(node.outputs, name) - node.outputs.begin();
                return slot < outputs.size() ? outputs[slot] : ValueId();
            }
            if (!ruleOf(node.op).is(Trait::Reshapes) || node.arguments.empty() || node.arguments[0].tensors.size() != 1)
                return {};
            name = node.arguments[0].tensors[0];
            if (edges_.producerOf(name) >= index) return {};
        }
    }

    /// The value of one of the exported graph's tensors: the result of the last node that comes from its op.
    ValueId valueOf(const std::string& tensor) const {
        const auto input = std::ranges::find(exported_.inputs, tensor);
        if (input != exported_.inputs.end())
            return exported_.inputs.size() == graph_.inputs.size() ? graph_.inputs[input - exported_.inputs.begin()]
                                                                   : ValueId();
        const int index = exportedEdges_.producerOf(tensor);
        if (index < 0 || exported_.nodes[index].outputs.size() != 1) return {};
        const auto descendants = descendants_.find(exported_.nodes[index].name);
        return descendants == descendants_.end() ? ValueId() : valueOfEdge(descendants->second.back()->outputs[0]);
    }

    /// Weights are taken from the program, so that the ETRecord of another checkpoint makes no difference.
    ValueId weightOf(const std::vector<NodeId>& nodes, const std::string& key) const {
        for (const NodeId id : nodes) {
            for (const ValueId input : graph_.nodes[id].inputs) {
                if (!graph_.values[input].producer && graph_.values[input].name == key) return input;
            }
        }
        return {};
    }

    /// With the exported graph's dtype, and this run's sizes. It is not known unless the value can be that tensor.
    Tensor describe(const std::string& name, ValueId value) const {
        const auto described = exported_.tensors.find(name);
        if (!value || described == exported_.tensors.end()) return {};
        const Tensor& own = graph_.values[value].tensor;
        const Shape& shape = exported_.dynamic.contains(name) ? own.shape() : described->second.shape();
        const bool fits =
            own.isKnown() && own.count() == elementCount(shape) && std::ssize(shape) == described->second.rank();
        return fits ? Tensor(described->second.dtype(), shape) : Tensor();
    }

    /// They read something else where the model wrote to a tensor in place, or where a pass joined several ops.
    bool readsOnlyItsInputs(const Decomposition& found) const {
        const auto isOwn = [&](ValueId read) {
            const ValueId source = graph_.flow->viewSource(read);
            const Value& value = graph_.values[source];
            return std::ranges::count(found.inputs, source) > 0 ||
                   (value.producer ? std::ranges::binary_search(found.nodes, value.producer) : value.constant);
        };
        return std::ranges::all_of(found.nodes,
                                   [&](NodeId id) { return std::ranges::all_of(graph_.nodes[id].inputs, isOwn); });
    }

    const Graph& graph_;
    const ExportGraph& exported_;
    const ExportGraph& edge_;
    GraphEdges edges_;
    GraphEdges exportedEdges_;
    std::map<std::string, std::vector<const ExportNode*>> descendants_;  ///< by the name of an exported node
    std::map<const ExportNode*, NodeId> nodes_;
    std::map<std::string, ValueId> inputs_;
};

}  // namespace

Array Decomposition::run(const std::function<Tensor(ValueId)>& valueOf) const {
    std::vector<Tensor> given;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const Tensor tensor = valueOf(inputs[i]);
        require(tensor.hasData() && tensor.count() == tensors[i].count());
        given.push_back(tensor.withQuantisation(nullptr).reshaped(tensors[i].shape()));
    }
    const DType dtype = tensors.back().dtype();
    Results results =
        Call(operation, ExportedOperands(tensors, std::move(given)), Rounding(dtype, Rounding::Kernel::Ignored)).run();
    require(!results.empty() && results[0].count() == tensors.back().count());
    if (isFloat(dtype)) return std::move(results[0]);
    for (double& value : results[0].values)
        value = dtype == DType::Bool ? static_cast<double>(value != 0) : std::trunc(value);
    return std::move(results[0]);
}

std::vector<Decomposition> decompositionsOf(const Graph& graph, const ExportGraph& exported) {
    const DecompositionFinder finder(graph, exported);
    std::vector<Decomposition> all;
    for (const ExportNode& node : exported.nodes) {
        if (std::optional<Decomposition> found = finder.decompositionOf(node)) all.push_back(std::move(*found));
    }
    return all;
}

}  // namespace etscope
