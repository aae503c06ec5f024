// Vulkan's graph is mostly ATen's ops already, with their arguments in the order of the signature.
#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/compiled/vulkan_fused.h"
#include "core/formats/gpu/vulkan_graph.h"
#include "core/ops/op_table.h"

namespace etscope {
namespace {

using ValueKind = VulkanValue::Kind;

/// "aten.add.Tensor" gives "aten::add.Tensor". A name with fewer parts has no namespace, or has lost it.
std::string qualified(const std::string& op) {
    const std::size_t dot = op.find('.');
    if (isOneOf(op, "sdpa_with_kv_cache.default update_cache.default")) return "llama::" + op;
    return std::ranges::count(op, '.') < 2 ? op : op.substr(0, dot) + "::" + op.substr(dot + 1);
}

class VulkanLifter {
public:
    VulkanLifter(const VulkanGraph& graph, LiftContext& context)
        : graph_(graph), context_(context), writer_(context), names_(graph.values.size()) {}

    CompiledPartition lift(Instruction& call) {
        if (graph_.outputs.empty() ||
            graph_.inputs.size() + graph_.outputs.size() != call.inputs.size() + call.outputs.size())
            fail("its Vulkan graph takes other arguments than the call has");
        call.setOutputCount(graph_.outputs.size());
        for (std::size_t i = 0; i < call.inputs.size(); ++i) addInput(graph_.inputs[i], call.inputs[i]);
        for (const VulkanCall& each : graph_.calls) writer_.partition.backendNodes.push_back(liftCall(each));
        for (std::size_t i = 0; i < call.outputs.size(); ++i)
            writer_.addOutput(tensorAt(graph_.outputs[i]), call.outputs[i]);
        // Outputs are copied after the last op, so a value that is written over is lost by then.
        std::erase_if(writer_.partition.innerValues,
                      [&](const InnerValue& value) { return names_[value.id].text != value.tensor; });
        return writer_.finish();
    }

private:
    void addInput(int id, int planned) {
        names_[id] = writer_.addInput(planned);
        // The runtime takes the one element of a tensor where the graph wants a number.
        if (graph_.values[id].kind == ValueKind::Symbol && writer_.described(names_[id]).isKnown())
            names_[id] = {writer_.addNumber("aten::_local_scalar_dense.default", {names_[id]})};
    }

    TensorName tensorAt(int id) {
        const VulkanValue& value = graph_.values[id];
        if (value.kind != ValueKind::Tensor) fail("its Vulkan graph has something else in place of a tensor");
        if (!names_[id] && value.data) names_[id] = writer_.addConstant(writer_.stored(value.tensor, *value.data));
        if (!names_[id]) fail("its Vulkan graph reads the value {}, which nothing writes", id);
        return names_[id];
    }

    /// An integer, or its symbol.
    std::string expressionAt(int id) const {
        const VulkanValue& value = graph_.values[id];
        return value.kind == ValueKind::Symbol ? names_[id].text : describe(value.literal);
    }

    Operand operandAt(int id) {
        const VulkanValue& value = graph_.values[id];
        if (value.kind == ValueKind::Fixed) return value.literal;
        if (value.kind == ValueKind::Tensor) return tensorAt(id);
        context_.spend(value.items.size());
        const auto isTensor = [&](int item) { return graph_.values[item].kind == ValueKind::Tensor; };
        if (std::ranges::any_of(value.items, isTensor)) {
            std::vector<TensorName> tensors;
            tensors.reserve(value.items.size());
            for (const int item : value.items) tensors.push_back(isTensor(item) ? tensorAt(item) : TensorName());
            return tensors;
        }
        Operand computed{Literal(UnknownLiteral())};
        computed.isIntegerList = value.kind == ValueKind::List;
        for (const int item : computed.isIntegerList ? value.items : std::vector{id})
            computed.expressions.push_back(expressionAt(item));
        return computed;
    }

    /// The tensors that a call gives.
    std::vector<int> resultsOf(const VulkanCall& call) const {
        const VulkanValue& last = graph_.values[call.arguments.back()];
        std::vector<int> results = last.kind == ValueKind::List ? last.items : std::vector{call.arguments.back()};
        std::erase_if(results, [&](int id) { return graph_.values[id].kind != ValueKind::Tensor; });
        return results;
    }

    BackendNode liftCall(const VulkanCall& call) {
        BackendNode lifted{.id = call.node};
        if (call.arguments.empty()) return lifted;
        const std::string op = qualified(call.op);
        std::vector<Operand> operands;
        for (const int id : std::span(call.arguments).first(call.arguments.size() - 1))
            operands.push_back(operandAt(id));
        if (graph_.values[call.arguments.back()].kind == ValueKind::Symbol) {
            names_[call.arguments.back()] = {writer_.addNumber(op, std::move(operands))};
            return lifted;
        }
        const std::vector<int> results = resultsOf(call);
        if (results.empty()) return lifted;
        if (op.starts_with("et_vk::prepack") && !operands.empty()) {
            names_[results[0]] = tensorAt(call.arguments[0]);
        } else if (!liftAsFused(op, operands, results[0], lifted)) {
            liftAsItIs(op, std::move(operands), call, lifted);
        }
        for (const int id : results) {
            if (const std::optional<DType>& dtype = graph_.values[id].returnedAs; dtype && lifted.op >= 0 && names_[id])
                writer_.partition.innerValues.push_back({id, names_[id].text, *dtype});
        }
        return lifted;
    }

    bool liftAsFused(const std::string& op, const std::vector<Operand>& operands, int result, BackendNode& lifted) {
        writer_.respells = true;
        try {
            const TensorName given =
                liftFusedOp(op.substr(0, op.find('.')), operands, graph_.values[result].tensor, writer_, lifted);
            if (given) overwrite(result, given);
            return static_cast<bool>(given);
        } catch (const Error&) {  // it then goes by its own name, and is not judged
            return false;
        }
    }

    void liftAsItIs(const std::string& op, std::vector<Operand> operands, const VulkanCall& call, BackendNode& lifted) {
        const OpRule& rule = ruleOf(op);
        std::vector<int> results = rule.is(Trait::NoOutput) ? std::vector<int>() : resultsOf(call);
        const std::vector<std::string_view> parameters = split(rule.parameters, ' ');
        for (std::size_t i = 0; i < std::min(parameters.size(), operands.size()); ++i) {
            if (!parameters[i].empty() && isOneOf(parameters[i], rule.writes)) results.push_back(call.arguments[i]);
        }
        std::vector<Tensor> described;
        described.reserve(results.size());
        for (const int id : results) described.push_back(graph_.values[id].tensor);
        writer_.respells = false;
        const std::vector<TensorName> given = writer_.addWithResults(op, std::move(operands), std::move(described));
        if (given.empty()) return;
        for (std::size_t i = 0; i < results.size(); ++i) overwrite(results[i], given[i]);
        if (rule.is(Trait::NoOutput)) names_[resultsOf(call)[0]] = given[0];
        lifted.op = writer_.producerOf(given[0]);
    }

    void overwrite(int id, const TensorName& tensor) {
        writer_.noteOverwritten(names_[id], tensor);
        names_[id] = tensor;
    }

    const VulkanGraph& graph_;
    LiftContext& context_;
    GraphWriter writer_;
    std::vector<TensorName> names_;  ///< by value: what it holds now
};

}  // namespace

CompiledPartition liftVulkan(Bytes blob, Instruction& call, LiftContext& context) {
    const VulkanGraph graph = readVulkanGraph(blob);
    context.spend(graph.calls.size() + graph.values.size());
    return VulkanLifter(graph, context).lift(call);
}

}  // namespace etscope
