#include "core/quant/quantisers.h"
#include "core/formats/executorch/export_graph.h"

#include <algorithm>
#include <cmath>

namespace etscope {
namespace {

class QuantiserFinder {
public:
    explicit QuantiserFinder(const Graph& graph) : graph_(graph) {}

    std::vector<Quantiser> run() {
        for (NodeId id(0); id < std::ssize(graph_.nodes); ++id) {
            const Node& node = graph_.nodes[id];
            if (node.inputs.empty()) continue;
            const Value& input = graph_.values[node.inputs[0]];
            if (node.is(Trait::Quantises)) {
                addQuantised(id);
            } else if (node.is(Trait::Dequantises) && input.constant && !byDequantiser_.contains(id)) {
                addStored(id);
            } else if (input.constant && !isFloat(input.tensor.dtype()) && node.argument("weight_scales") &&
                       node.argument("indices")) {
                found_.push_back({.isWeight = true,
                                  .stored = node.inputs[0],
                                  .owner = id,
                                  .neighbours = {id},
                                  .lowest = number(node, "weight_quant_min", -128),
                                  .highest = number(node, "weight_quant_max", 127)});
            }
        }
        constexpr int mostBits = 16;
        std::erase_if(found_, [](const Quantiser& each) {
            return each.bits() > mostBits || (!each.owner && each.quantise.empty());
        });
        return std::move(found_);
    }

private:
    double number(const Node& node, std::string_view name, double fallback) const {
        const Argument* argument = node.argument(name);
        return argument ? numberIn(graph_.literalOf(*argument)).value_or(fallback) : fallback;
    }

    void describe(Quantiser& quantiser, const Node& node, const Tensor& integers) const {
        const double range = std::ldexp(1.0, static_cast<int>(8 * sizeOf(integers.dtype())));
        const double lowest = infoOf(integers.dtype()).isSigned ? -range / 2 : 0;
        quantiser.lowest = number(node, "quant_min", lowest);
        quantiser.highest = number(node, "quant_max", lowest + range - 1);
        quantiser.dynamic = std::any_of(node.inputs.begin() + 1, node.inputs.end(),
                                        [&](ValueId value) { return !graph_.values[value].constant; });
        if (!quantiser.dynamic) quantiser.parameters = integers.quantisation();
    }

    /// The ops that do something with a value.
    void addUsers(ValueId value, std::vector<NodeId>& users) const {
        for (const NodeId id : graph_.values[value].consumers) {
            const Node& node = graph_.nodes[id];
            const bool passes = node.role == Node::Role::View ||
                                (graph_.values[value].constant && graph_.values[node.outputs[0]].constant);
            if (passes) {
                addUsers(node.outputs[0], users);
            } else {
                users.push_back(id);
            }
        }
    }

    void addStored(NodeId id) {
        const Node& node = graph_.nodes[id];
        // Each partition that reads a weight has its own copy of it.
        const Value& stored = graph_.values[node.inputs[0]];
        auto same = std::ranges::find_if(found_, [&](const Quantiser& each) {
            return each.stored && (each.stored == node.inputs[0] ||
                                   (!stored.name.empty() && graph_.values[each.stored].name == stored.name));
        });
        Quantiser& quantiser =
            same != found_.end() ? *same : found_.emplace_back(Quantiser{.isWeight = true, .stored = node.inputs[0]});
        describe(quantiser, node, stored.tensor);
        quantiser.dequantise.push_back(id);
        addUsers(node.outputs[0], quantiser.neighbours);
        if (!quantiser.neighbours.empty()) quantiser.owner = quantiser.neighbours[0];
    }

    /// False if an op computes on the integers themselves, as Cortex-M's kernels do.
    bool followIntegers(ValueId value, Quantiser& quantiser) const {
        quantiser.integers.push_back(value);
        return std::ranges::all_of(graph_.values[value].consumers, [&](NodeId id) {
            const Node& node = graph_.nodes[id];
            if (node.is(Trait::Dequantises)) {
                quantiser.dequantise.push_back(id);
                return true;
            }
            return movesValues(node) && node.inputs.size() == 1 && followIntegers(node.outputs[0], quantiser);
        });
    }

    NodeId ownerOf(ValueId value) const {
        NodeId id = graph_.values[value].producer;
        while (id && graph_.nodes[id].is(Trait::KeepsValues) && !graph_.nodes[id].inputs.empty())
            id = graph_.values[graph_.nodes[id].inputs[0]].producer;
        return id;
    }

    /// Finds earlier quantisers with the same grid and no product in between, as around a max pool or a concatenation.
    void findSharing(ValueId value, const Quantiser& own, int depth, std::vector<std::size_t>& sharing) const {
        constexpr int deepest = 4;
        const auto shares = [&](std::size_t index) {
            const Quantiser& other = found_[index];
            if (own.parameters && other.parameters && other.parameters->scales == own.parameters->scales &&
                other.parameters->zeroPoints == own.parameters->zeroPoints && std::ranges::count(sharing, index) == 0)
                sharing.push_back(index);
        };
        for (const NodeId sibling : graph_.values[value].consumers) {
            if (depth == 0 && byQuantiser_.contains(sibling)) shares(byQuantiser_.at(sibling));
        }
        const NodeId id = graph_.values[value].producer;
        if (!id || graph_.values[value].constant || depth > deepest || graph_.nodes[id].is(Trait::Product)) return;
        if (byDequantiser_.contains(id)) return shares(byDequantiser_.at(id));
        for (const ValueId input : graph_.nodes[id].inputs) findSharing(input, own, depth + 1, sharing);
    }

    void addQuantised(NodeId id) {
        const Node& node = graph_.nodes[id];
        Quantiser quantiser{.isWeight = graph_.values[node.inputs[0]].constant, .quantise = {id}};
        if (!followIntegers(node.outputs[0], quantiser)) return;
        describe(quantiser, node, graph_.values[node.outputs[0]].tensor);
        for (const NodeId each : quantiser.dequantise) addUsers(graph_.nodes[each].outputs[0], quantiser.neighbours);
        std::vector<std::size_t> sharing;
        if (quantiser.isWeight) {
            quantiser.stored = node.inputs[0];
            quantiser.floats = graph_.values[node.inputs[0]].tensor;
            if (!quantiser.neighbours.empty()) quantiser.owner = quantiser.neighbours[0];
        } else {
            findSharing(node.inputs[0], quantiser, 0, sharing);
            addOwner(quantiser, ownerOf(node.inputs[0]));
        }
        std::ranges::sort(sharing);
        sharing.push_back(found_.size());
        found_.push_back(std::move(quantiser));
        for (std::size_t i = 1; i < sharing.size(); ++i) absorb(found_[sharing[0]], found_[sharing[i]]);
        for (const NodeId each : found_[sharing[0]].quantise) byQuantiser_[each] = sharing[0];
        for (const NodeId each : found_[sharing[0]].dequantise) byDequantiser_[each] = sharing[0];
    }

    void addOwner(Quantiser& quantiser, NodeId owner) const {
        // A quantiser that chooses its own scale belongs to the layer that reads it.
        quantiser.owner = quantiser.dynamic && !quantiser.neighbours.empty() ? quantiser.neighbours[0] : owner;
        if (!owner || quantiser.dynamic) return;
        const Node& node = graph_.nodes[owner];
        quantiser.neighbours.push_back(owner);
        if (const NodeId fused = node.is(Trait::Clamps) ? graph_.values[node.inputs[0]].producer : NodeId();
            fused && !graph_.nodes[fused].is(Trait::Dequantises))
            quantiser.neighbours.push_back(fused);
        const Quantisation* grid = quantiser.parameters.get();
        if (!grid || grid->scales.size() != 1 || grid->zeroPoints[0] != quantiser.lowest || node.is(Trait::Clamps))
            return;
        const double top = (quantiser.highest - quantiser.lowest) * grid->scales[0];
        constexpr double topOfRelu6 = 6;
        quantiser.clamps = {0, std::abs(top - topOfRelu6) < grid->scales[0] / 2 ? topOfRelu6 : INFINITY};
    }

    static void absorb(Quantiser& into, Quantiser& other) {
        const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
        append(into.quantise, other.quantise);
        append(into.dequantise, other.dequantise);
        append(into.integers, other.integers);
        append(into.neighbours, other.neighbours);
        other = {};
    }

    const Graph& graph_;
    std::vector<Quantiser> found_;
    std::map<NodeId, std::size_t> byQuantiser_;
    std::map<NodeId, std::size_t> byDequantiser_;
};

}  // namespace

int Quantiser::bits() const {
    return static_cast<int>(std::ceil(std::log2(std::max(2.0, highest - lowest + 1))));
}

bool Quantiser::hasOneScale() const {
    return parameters && parameters->scales.size() == 1 && std::isnormal(parameters->scales[0]) &&
           std::isfinite(parameters->zeroPoints[0]) && steps() > 0;
}

std::vector<NodeId> Quantiser::nodes() const {
    std::vector<NodeId> all = quantise;
    all.insert(all.end(), dequantise.begin(), dequantise.end());
    if (all.empty()) all.push_back(owner);
    return all;
}

std::vector<Quantiser> findQuantisers(const Graph& graph) {
    return QuantiserFinder(graph).run();
}

}  // namespace etscope
