#include "core/model/splice_compiled.h"

#include "core/formats/executorch/op_name.h"
#include "core/model/expression.h"

namespace etscope {
namespace {

class CompiledSplicer {
public:
    CompiledSplicer(Dataflow& flow, const CompiledPartition& partition, const ExportGraph* record, const Node& call)
        : flow_(flow), partition_(partition), graph_(partition.graph), record_(record), step_(call.step) {
        for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
            const Argument& given = call.arguments[i];
            if (given.values.size() == 1 && given.values[0]) {
                values_[graph_.inputs[i]] = given.values[0];
            } else {
                symbols_[graph_.inputs[i]] =
                    given.scalar >= 0 ? given.scalar : flow.addScalar({.constant = given.literal});
            }
        }
    }

    std::vector<ValueId> splice() {
        for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
            if (graph_.nodes[index].outputs.empty()) {
                addNumber(graph_.nodes[index]);
            } else {
                addOp(index);
            }
        }
        for (const auto& [before, after] : partition_.buffers) {
            const int id = -1 - static_cast<int>(flow_.state.size());
            flow_.state.push_back({id, valueOf(before), valueOf(after)});
        }
        std::vector<ValueId> outputs;
        outputs.reserve(graph_.outputs.size());
        for (const std::string& name : graph_.outputs) outputs.push_back(valueOf(name));
        return outputs;
    }

private:
    /// A tensor that is first met as an input is a weight, or a buffer that the backend keeps to itself.
    ValueId valueOf(const std::string& name) {
        if (name.empty()) return {};
        if (const auto known = values_.find(name); known != values_.end()) return known->second;
        const auto weight = graph_.weights.find(name);
        const std::string& key = weight == graph_.weights.end() ? name : weight->second;
        const Tensor& tensor = graph_.tensors.at(name);
        Value value = partition_.buffers.contains(name) ? Value{tensor.over({}, nullptr), Value::Origin::State, key}
                                                        : Value{tensor, Value::Origin::Constant, key};
        if (const auto step = partition_.steps.find(name); step != partition_.steps.end())
            value.quantisationStep = step->second;
        const ValueId id = flow_.addValue(std::move(value));
        values_[name] = id;
        return id;
    }

    int scalarOf(const ExportArgument& argument) {
        const auto symbol = [&](std::string_view name) {
            const auto known = symbols_.find(name);
            return known == symbols_.end() ? flow_.addScalar({}) : known->second;
        };
        if (argument.expressions.empty()) return flow_.addScalar({.constant = argument.literal});
        if (!argument.isIntegerList) return compileExpression(argument.expressions[0], flow_, symbol);
        Scalar list{.isList = true};
        for (const std::string& item : argument.expressions)
            list.operands.push_back(compileExpression(item, flow_, symbol));
        return flow_.addScalar(std::move(list));
    }

    void addNumber(const ExportNode& node) {
        Scalar number{std::string(baseName(node.op))};
        for (const ExportArgument& argument : node.arguments) {
            if (argument.tensors.empty()) {
                number.operands.push_back(scalarOf(argument));
            } else {
                number.tensor = valueOf(argument.tensors[0]);
            }
        }
        symbols_[node.name] = flow_.addScalar(std::move(number));
    }

    void addOp(int index) {
        const ExportNode& compiled = graph_.nodes[index];
        Node node(Node::Role::Inner, compiled.op, step_);
        node.inner = partition_.ids[index];
        node.compiled = &compiled;
        if (const int twin = partition_.recorded[index]; twin >= 0) node.recorded = &record_->nodes[twin];
        if (record_) node.source = node.recorded ? &node.recorded->source : &compiled.source;
        bool readsOnlyWeights = true;
        for (const ExportArgument& source : compiled.arguments) {
            Argument& argument =
                node.arguments.emplace_back(Argument{source.name, source.literal, {}, source.isTensorList});
            for (const std::string& name : source.tensors) {
                const ValueId value = argument.values.emplace_back(valueOf(name));
                readsOnlyWeights = readsOnlyWeights &&
                                   (!value || (flow_.values[value].constant && !flow_.values[value].followsInputs));
            }
            if (source.expressions.empty()) continue;
            argument.scalar = scalarOf(source);
            readsOnlyWeights = false;
        }
        for (const std::string& name : compiled.outputs) {
            values_[name] = flow_.addValue(
                {.tensor = graph_.tensors.at(name), .followsInputs = !partition_.fixedSizes && !readsOnlyWeights});
            node.outputs.push_back(values_[name]);
        }
        flow_.steps[step_].inside.push_back(flow_.addNode(std::move(node)));
    }

    Dataflow& flow_;
    const CompiledPartition& partition_;
    const ExportGraph& graph_;
    const ExportGraph* record_;
    int step_;
    std::unordered_map<std::string_view, ValueId> values_;
    std::unordered_map<std::string_view, int> symbols_;
};

}  // namespace

std::vector<ValueId> spliceCompiled(Dataflow& flow, const CompiledPartition& partition, const ExportGraph* record,
                                    const Node& call) {
    return CompiledSplicer(flow, partition, record, call).splice();
}

}  // namespace etscope
