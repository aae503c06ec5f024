#include "core/program/inventory.h"

#include <fmt/core.h>
#include <algorithm>
#include <bit>
#include <set>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/memory.h"
#include "core/model/precision.h"

namespace etscope {
namespace {

/// The range of a quantiser says how many bits of its integers are used.
std::optional<int> bitsUsedBy(const Graph& graph, const Node& node) {
    const auto limit = [&](std::string_view name) {
        const Argument* argument = node.argument(name);
        return argument ? numberIn(graph.literalOf(*argument)) : std::nullopt;
    };
    const auto lowest = limit(node.argument("quant_min") ? "quant_min" : "weight_quant_min");
    const auto highest = limit(node.argument("quant_max") ? "quant_max" : "weight_quant_max");
    constexpr double mostLevels = 0x1p32;
    if (!lowest || !highest || !(*highest > *lowest && *highest - *lowest < mostLevels)) return std::nullopt;
    return std::bit_width(static_cast<std::uint64_t>(*highest - *lowest));
}

class MethodSurvey {
public:
    MethodSurvey(const Graph& graph, Inventory& inventory, std::set<const std::uint8_t*>& seen)
        : graph_(graph), plan_(*graph.capture->planOf(*graph.run)), inventory_(inventory), seen_(seen) {}

    MethodInventory run() {
        for (ValueId id(0); id < std::ssize(graph_.values); ++id) {
            if (graph_.values[id].origin == Value::Origin::Constant) addWeight(id);
        }
        for (const Node& node : graph_.nodes) addOp(node);
        for (int step = 0; step < std::ssize(graph_.steps); ++step) addCall(step);
        std::ranges::stable_sort(result_.parts, std::greater(), &ProgramPart::work);
        planMemory();
        return std::move(result_);
    }

private:
    bool isConstant(const Node& node) const { return graph_.values[node.outputs[0]].constant; }

    std::string formatOf(ValueId id) const {
        const Value& value = graph_.values[id];
        if (value.tensor.isPacked()) return "int4";
        // Lifting turns a bias of 32 bits into real numbers.
        if (value.quantisationStep > 0 && isFloat(value.tensor.dtype())) return "int32";
        std::string dtype(nameOf(value.tensor.dtype()));
        if (isFloat(value.tensor.dtype()) || value.consumers.empty()) return dtype;
        const Node& reader = graph_.nodes[value.consumers[0]];
        const std::optional<int> bits = reader.inputs[0] == id ? bitsUsedBy(graph_, reader) : std::nullopt;
        if (!bits || *bits >= 8) return dtype;
        return fmt::format("int{}{}", *bits, reader.is(Trait::Dequantises) ? " in " + dtype : "");
    }

    void addWeight(ValueId id) {
        const Value& value = graph_.values[id];
        const Bytes bytes = value.tensor.bytes();
        if (bytes.empty() || value.consumers.empty() || !seen_.insert(bytes.data()).second) return;
        StoredWeight weight{.name = value.name, .tensor = value.tensor, .format = formatOf(id), .bytes = bytes.size()};
        const Node* reader = &graph_.nodes[value.consumers[0]];
        ValueId read = id;
        weight.isScale = reader->is(Trait::Dequantises | Trait::Quantises) && reader->inputs[0] != id;
        while (isConstant(*reader) && !graph_.values[reader->outputs[0]].consumers.empty()) {
            read = reader->outputs[0];
            reader = &graph_.nodes[graph_.values[read].consumers[0]];
        }
        const auto parameters = split(reader->rule->parameters, ' ');
        for (std::size_t i = 0; i < reader->arguments.size(); ++i) {
            const Argument& argument = reader->arguments[i];
            if (std::ranges::count(argument.values, read) == 0) continue;
            weight.role = argument.name.empty() && i < parameters.size() ? parameters[i] : argument.name;
        }
        weight.reader = {graph_.run->method, reader->step, reader->inner};
        weight.rule = reader->rule;
        // Scales that a compiled graph lists in place are read as float64.
        if (weight.isScale && reader->compiled && value.tensor.dtype() == DType::Float64) {
            weight.format = nameOf(DType::Float32);
            weight.bytes = value.tensor.count() * sizeof(float);
        }
        if (reader->step >= 0) inventory_.weights.push_back(std::move(weight));
    }

    /// The nearest value before one that is more than its copy in another shape or order.
    ValueId sourceOf(ValueId id) const {
        while (const NodeId producer = graph_.values[id].producer) {
            const Node& node = graph_.nodes[producer];
            if (!movesValues(node) || node.inputs.size() != 1) break;
            id = node.inputs[0];
        }
        return id;
    }

    /// Null unless the value is integers that were turned into real numbers.
    const Node* dequantiserOf(ValueId id) const {
        const NodeId producer = graph_.values[sourceOf(id)].producer;
        const Node* node = producer ? &graph_.nodes[producer] : nullptr;
        return node && node->is(Trait::Dequantises) && !node->inputs.empty() ? node : nullptr;
    }

    /// Inside a partition, an op between quantisers works on the integers. A kernel there works on floats.
    std::string precisionOfOp(const Node& node) const {
        std::string activations(nameOf(graph_.values[node.outputs[0]].tensor.dtype()));
        std::string weights;
        for (const ValueId input : node.inputs) {
            const Node* dequantiser = dequantiserOf(input);
            const Value& stored = graph_.values[dequantiser ? dequantiser->inputs[0] : sourceOf(input)];
            if (stored.constant) {
                const bool isMain = stored.origin == Value::Origin::Constant && stored.tensor.rank() > 1;
                if (isMain && weights.empty())
                    weights = formatOf(dequantiser ? dequantiser->inputs[0] : sourceOf(input));
            } else if (dequantiser && node.role == Node::Role::Inner && dequantiser->step == node.step) {
                const bool isDynamic =
                    dequantiser->inputs.size() > 1 && !graph_.values[dequantiser->inputs[1]].constant;
                activations = fmt::format("{}{}", isDynamic ? "dynamic " : "", nameOf(stored.tensor.dtype()));
            }
        }
        const bool showsWeights =
            !weights.empty() && weights != activations && (node.is(Trait::Product) || weights.starts_with("int"));
        return showsWeights ? fmt::format("{}, {} weights", activations, weights) : activations;
    }

    ProgramPart& partFor(const std::string& backend, const std::string& precision) {
        const auto found = std::ranges::find_if(result_.parts, [&](const ProgramPart& part) {
            return part.backend == backend && part.precision == precision;
        });
        return found == result_.parts.end() ? result_.parts.emplace_back(ProgramPart{backend, precision}) : *found;
    }

    void addOp(const Node& node) {
        if (node.role == Node::Role::View || node.role == Node::Role::Partition) return;
        const bool isInner = node.role == Node::Role::Inner;
        if (isInner && (isConstant(node) || node.is(Trait::Quantises | Trait::Dequantises | Trait::ChoosesScale)))
            return;
        const Argument* indices = node.argument("indices");
        if (indices && node.argument("weight") && !indices->values.empty() && indices->values[0] &&
            !graph_.inputs.empty() && sourceOf(indices->values[0]) == graph_.inputs[0] &&
            graph_.values[node.inputs[0]].tensor.rank() == 2)
            result_.embeddedTokens = graph_.values[node.inputs[0]].tensor.shape()[0];
        // An ETRecord says what was meant, and not what its backend made of that.
        const std::string precision = isInner && !node.compiled ? statedPrecision(node.step) : precisionOfOp(node);
        ProgramPart& part = partFor(isInner ? plan_.instructions[node.step].name : "", precision);
        ++part.ops;
        part.work += arithmeticOf(graph_, node);
    }

    std::string statedPrecision(int step) const {
        const PartitionPrecision precision = precisionOf(graph_, step);
        if (precision.quantised) return "integers";
        return precision.assumed ? "" : std::string(nameOf(precision.dtype));
    }

    void addCall(int step) {
        const Instruction& call = plan_.instructions[step];
        if (call.kind != OpKind::Delegate) return;
        ++result_.partitions;
        if (!graph_.steps[step].expanded) partFor(call.name, statedPrecision(step));
        const Bytes blob = plan_.delegates[call.delegate].blob;
        if (!graph_.capture->methodOf(*graph_.run)->compiledAt(step) && seen_.insert(blob.data()).second)
            inventory_.opaqueBytes[call.name] += blob.size();
    }

    void planMemory() {
        MemoryPlan& memory = result_.memory;
        for (const StatePort& port : graph_.flow->state) {
            if (port.id >= 0) memory.state += plan_.values[port.id].tensor.extent();
        }
        for (int step = 0; step < std::ssize(plan_.instructions); ++step) {
            const Instruction& call = plan_.instructions[step];
            for (const int id : call.inPlace ? std::span<const int>() : call.outputs) {
                const ProgramValue& value = plan_.values[id];
                if (value.storage != ProgramValue::Storage::Planned) continue;
                if (memory.largestAt >= 0 && value.tensor.extent() <= memory.largest.extent()) continue;
                memory.largest = value.tensor;
                memory.largestAt = step;
            }
        }
        const std::vector<std::uint64_t> all = liveBytes(graph_);
        const auto peak = std::ranges::max_element(all);
        if (peak == all.end() || *peak == 0) return;
        const std::vector<std::uint64_t> bounded = liveBytes(graph_, Counted::Bounded);
        memory.boundedShare = static_cast<double>(bounded[peak - all.begin()]) / static_cast<double>(*peak);
    }

    const Graph& graph_;
    const Method& plan_;
    Inventory& inventory_;
    std::set<const std::uint8_t*>& seen_;
    MethodInventory result_;
};

/// Weights of one size differ in their first bytes, so sorting them reads next to nothing.
std::vector<std::vector<std::size_t>> findDuplicates(const std::vector<StoredWeight>& weights) {
    // Small constants repeat by chance, and cost nothing.
    constexpr std::size_t fewestBytes = 1024;
    std::map<std::pair<std::size_t, std::string_view>, std::vector<std::size_t>> byContent;
    for (std::size_t index = 0; index < weights.size(); ++index) {
        const std::string_view content = asText(weights[index].tensor.bytes());
        if (content.size() >= fewestBytes && weights[index].tensor.rank() > 1)
            byContent[{content.size(), content}].push_back(index);
    }
    std::vector<std::vector<std::size_t>> groups;
    for (auto entry = byContent.rbegin(); entry != byContent.rend(); ++entry) {
        if (entry->second.size() > 1) groups.push_back(entry->second);
    }
    return groups;
}

}  // namespace

std::map<std::string, std::uint64_t> Inventory::bytesByFormat() const {
    std::map<std::string, std::uint64_t> totals;
    for (const StoredWeight& weight : weights) totals[weight.format] += weight.bytes;
    return totals;
}

std::uint64_t Inventory::duplicateBytes() const {
    std::uint64_t total = 0;
    for (const std::vector<std::size_t>& group : duplicates) total += (group.size() - 1) * weights[group[0]].bytes;
    return total;
}

Inventory takeInventory(const Capture& capture) {
    Inventory inventory;
    std::set<const std::uint8_t*> seen;
    for (int method = 0; method < std::ssize(capture.methods); ++method) {
        const Run run = capture.plannedRun(method);
        const Graph graph(Model(capture, method).dataflow(run), &capture, &run, {.weights = false, .atBounds = true});
        inventory.methods.push_back(MethodSurvey(graph, inventory, seen).run());
    }
    inventory.duplicates = findDuplicates(inventory.weights);
    return inventory;
}

}  // namespace etscope
