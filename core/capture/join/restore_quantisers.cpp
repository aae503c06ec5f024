#include "core/capture/join/restore_quantisers.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/capture/backend_table.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/graph_edges.h"
#include "core/ops/op_table.h"

namespace etscope {
namespace {

/// The two nodes that round a tensor, in the graph before the passes.
struct QuantiserNodes {
    const ExportNode* quantise = nullptr;
    const ExportNode* dequantise = nullptr;
};

/// Finds out which tensors of the transformed graph were quantised before the passes.
class QuantiserFinder {
public:
    QuantiserFinder(const ExportGraph& before, const ExportGraph& after, const Record& record)
        : before_(before), after_(after), record_(record), edges_(before) {
        for (const ExportNode& node : before.nodes) relativesBefore_[familyOf(node)].push_back(&node);
        for (const ExportNode& node : after.nodes) relativesAfter_[familyOf(node)].push_back(&node);
        const GraphEdges edgesAfter(after);
        const auto quantises = [&](int node) { return ruleOf(after.nodes[node].op).is(Trait::Quantises); };
        for (const ExportNode& node : before.nodes) {
            const QuantiserNodes pair = pairFrom(node);
            if (!pair.dequantise) continue;
            const std::string twin = twinOf(node.arguments[0].tensors[0]);
            if (!twin.empty() && std::ranges::none_of(edgesAfter.readersOf(twin), quantises))
                found.try_emplace(twin, pair);
        }
    }

    std::map<std::string, QuantiserNodes> found;  ///< by the tensor of the transformed graph
    bool lostSome = false;

private:
    /// A key that the nodes of both graphs share if they come from one op of the model.
    std::string familyOf(const ExportNode& node) const {
        const std::string origin = record_.exportedNodeOf(node);
        return origin.empty() ? node.name : origin;
    }

    /// The quantiser that starts at a node. It is empty unless the node quantises one tensor by fixed numbers, and
    /// another undoes that.
    QuantiserNodes pairFrom(const ExportNode& node) const {
        const auto readsTensor = [](const ExportArgument& argument) { return !argument.tensors.empty(); };
        if (!ruleOf(node.op).is(Trait::Quantises) || node.outputs.size() != 1 ||
            std::ranges::count_if(node.arguments, readsTensor) != 1 || !readsTensor(node.arguments[0]))
            return {};
        for (const int index : edges_.readersOf(node.outputs[0])) {
            const ExportNode& reader = before_.nodes[index];
            if (ruleOf(reader.op).is(Trait::Dequantises) && reader.outputs.size() == 1 &&
                readsTensor(reader.arguments[0]))
                return {&node, &reader};
        }
        return {};
    }

    /// A tensor's name in the transformed graph. It is empty if that has no such tensor.
    std::string twinOf(const std::string& tensor) {
        const int index = edges_.producerOf(tensor);
        if (index < 0) return after_.tensors.contains(tensor) ? tensor : "";
        const ExportNode& producer = before_.nodes[index];
        const ExportNode* twin = twinOf(producer);
        const std::size_t slot = std::ranges::find(producer.outputs, tensor) - producer.outputs.begin();
        if (twin && slot < twin->outputs.size() && before_.tensors.contains(tensor) &&
            after_.tensors.contains(twin->outputs[slot]) &&
            before_.tensors.at(tensor).count() == after_.tensors.at(twin->outputs[slot]).count())
            return twin->outputs[slot];
        // What only moves values keeps the grid that they were on.
        lostSome = lostSome || !ruleOf(producer.op).is(Trait::Copies | Trait::KeepsValues);
        return {};
    }

    /// The relative with the same op and the same place among those; or, for the last, whichever is last.
    const ExportNode* twinOf(const ExportNode& node) {
        const std::string family = familyOf(node);
        std::array alike = {relativesBefore_[family], relativesAfter_[family]};
        const bool isLast = alike[0].back() == &node;
        if (isLast && !alike[1].empty()) return alike[1].back();
        for (auto& nodes : alike) std::erase_if(nodes, [&](const ExportNode* other) { return other->op != node.op; });
        if (alike[0].size() != alike[1].size()) return nullptr;
        return alike[1][std::ranges::find(alike[0], &node) - alike[0].begin()];
    }

    const ExportGraph& before_;
    const ExportGraph& after_;
    const Record& record_;
    GraphEdges edges_;
    std::map<std::string, std::vector<const ExportNode*>> relativesBefore_;
    std::map<std::string, std::vector<const ExportNode*>> relativesAfter_;
};

/// Copies the transformed graph node by node, with a quantiser after each tensor that a partition makes or takes in.
class QuantiserInserter {
public:
    /// `owners` has the instruction of each node that lies in a partition which lost its quantisers.
    QuantiserInserter(const ExportGraph& before, const ExportGraph& after,
                      const std::map<std::string, QuantiserNodes>& quantisers, const std::map<int, int>& owners)
        : graph(after), before_(before), quantisers_(quantisers) {
        graph.nodes.clear();
        for (int index = 0; index < std::ssize(after.nodes); ++index) {
            const auto owner = owners.find(index);
            copy(after.nodes[index], owner == owners.end() ? std::nullopt : std::optional(owner->second));
        }
        for (std::string& output : graph.outputs) {
            if (rounded_.contains(output)) output = rounded_[output];
        }
    }

    ExportGraph graph;
    /// For each node of the transformed graph, the indices of what stands for it now, in order.
    std::vector<std::vector<int>> places;

private:
    void copy(ExportNode node, std::optional<int> owner) {
        places.emplace_back();
        for (ExportArgument& argument : node.arguments) {
            for (std::string& tensor : argument.tensors) tensor = nameToRead(tensor, owner, node.handle);
        }
        add(node);
        for (const std::string& output : node.outputs) {
            if (owner && quantisers_.contains(output)) rounded_[output] = addQuantiser(output, node.handle);
        }
    }

    std::string nameToRead(const std::string& tensor, std::optional<int> owner, std::int64_t handle) {
        if (rounded_.contains(tensor)) return rounded_[tensor];
        if (!owner || !quantisers_.contains(tensor)) return tensor;
        const auto [entry, isNew] = takenIn_.try_emplace({*owner, tensor});
        if (isNew) entry->second = addQuantiser(tensor, handle);
        return entry->second;
    }

    void add(ExportNode node) {
        places.back().push_back(static_cast<int>(graph.nodes.size()));
        graph.nodes.push_back(std::move(node));
    }

    /// Returns the name of the rounded tensor.
    std::string addQuantiser(const std::string& tensor, std::int64_t handle) {
        const QuantiserNodes& pair = quantisers_.at(tensor);
        return addReading(*pair.dequantise, addReading(*pair.quantise, tensor, handle), handle);
    }

    /// Adds a copy of a node that reads `input` instead, and returns the name of its result.
    std::string addReading(ExportNode node, const std::string& input, std::int64_t handle) {
        const auto described = before_.tensors.find(node.outputs[0]);
        const Tensor read = graph.tensors[input];
        while (graph.tensors.contains(node.name)) node.name += "_restored";
        graph.tensors[node.name] =
            Tensor(described == before_.tensors.end() ? read.dtype() : described->second.dtype(), read.shape());
        if (graph.dynamic.contains(input)) graph.dynamic[node.name] = std::vector(graph.dynamic[input]);
        node.arguments[0].tensors = {input};
        node.outputs = {node.name};
        node.handle = handle;
        add(node);
        return node.name;
    }

    const ExportGraph& before_;
    const std::map<std::string, QuantiserNodes>& quantisers_;
    std::map<std::string, std::string> rounded_;                  ///< for the tensors that partitions make
    std::map<std::pair<int, std::string>, std::string> takenIn_;  ///< for the others, by the partition that reads them
};

}  // namespace

void restoreQuantisers(MethodInfo& method, const Record& record) {
    std::map<int, int> owners;
    for (const auto& [instruction, recorded] : record.methods().at(method.name)) {
        if (!backendOf(recorded.backend).foldsQuantisers || !method.origins.contains(instruction)) continue;
        for (const int node : method.origins[instruction].nodes) owners[node] = instruction;
    }
    const auto before = owners.empty() ? nullptr : record.graphBeforeTransforms(method.name);
    if (!before) return;
    const QuantiserFinder finder(*before, *method.graph, record);
    QuantiserInserter inserter(*before, *method.graph, finder.found, owners);
    for (auto& entry : method.origins) {
        InstructionOrigin& origin = entry.second;
        origin.lacksQuantisers = finder.lostSome && origin.isPartition;
        for (std::vector<int>* nodes : {&origin.nodes, &origin.lowered}) {
            for (const int node : std::exchange(*nodes, {}))
                std::ranges::copy(inserter.places[node], std::back_inserter(*nodes));
        }
    }
    method.graph = std::make_shared<const ExportGraph>(std::move(inserter.graph));
}

}  // namespace etscope
