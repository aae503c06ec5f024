#include "core/model/build_dataflow.h"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <optional>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/partition.h"
#include "core/model/splice_compiled.h"

namespace etscope {
namespace {

using Kind = ProgramValue::Kind;
using Storage = ProgramValue::Storage;

Node nodeFor(const Capture& capture, const Run& run, int index) {
    const Step& step = run.steps[index];
    const bool isDelegate = step.kind == OpKind::Delegate;
    Node node(isDelegate ? Node::Role::Partition : Node::Role::Kernel, capture.nameOf(step), index);
    node.source = capture.sourceOf(run.method, step.instruction);
    if (const MethodInfo* method = capture.methodOf(run); method && !isDelegate) {
        const auto origin = method->origins.find(step.instruction);
        if (origin != method->origins.end() && !origin->second.nodes.empty())
            node.recorded = &method->graph->nodes[origin->second.nodes[0]];
    }
    return node;
}

/// Without a program, only the order of the ops and their outputs are known.
void buildFlat(Dataflow& flow, const Capture& capture, const Run& run) {
    for (int index = 0; index < std::ssize(run.steps); ++index) {
        if (!run.steps[index].isOp()) continue;
        Node node = nodeFor(capture, run, index);
        for (int slot = 0; slot < std::max<std::int64_t>(1, run.steps[index].outputCount); ++slot) {
            node.outputs.push_back(flow.addValue(
                {.step = index, .slot = slot, .quantisationStep = capture.request.tensors.scale.value_or(0)}));
        }
        flow.steps[index].outputs = node.outputs;
        if (node.role == Node::Role::Partition) flow.steps[index].whyOpaque = "the capture has no program";
        flow.steps[index].node = flow.addNode(std::move(node));
    }
}

/// A run in PyTorch has the exported graph's own dataflow, by the names of its tensors.
void buildExported(Dataflow& flow, const Capture& capture, const Run& run) {
    const ExportGraph& exported = *capture.methodOf(run)->graph;
    flow.hasEdges = true;
    std::unordered_map<std::string, ValueId> named;
    for (std::size_t i = 0; i < run.inputs.size(); ++i) {
        flow.inputs.push_back(flow.addValue({{}, Value::Origin::Input, fmt::format("input {}", i)}));
        named[exported.inputs[i]] = flow.inputs.back();
    }
    const auto read = [&](const std::string& name) {
        const auto [entry, isNew] = named.try_emplace(name);
        if (!isNew || name.empty()) return entry->second;
        const std::string& key = exported.weights.contains(name) ? exported.weights.at(name) : name;
        const auto weight = capture.weights.find(key);
        entry->second =
            flow.addValue(weight == capture.weights.end() ? Value{{}, Value::Origin::State, key}
                                                          : Value{weight->second, Value::Origin::Constant, key});
        return entry->second;
    };
    for (int index = 0; index < std::ssize(run.steps); ++index) {
        Node node = nodeFor(capture, run, index);
        for (const ExportArgument& source : node.recorded->arguments) {
            Argument& argument =
                node.arguments.emplace_back(Argument{source.name, source.literal, {}, source.isTensorList});
            std::ranges::transform(source.tensors, std::back_inserter(argument.values), read);
        }
        for (int slot = 0; slot < std::ssize(run.outputsOf(run.steps[index])); ++slot) {
            node.outputs.push_back(flow.addValue({.step = index, .slot = slot}));
            named[node.recorded->outputs[slot]] = node.outputs.back();
        }
        const NodeId added = flow.addNode(std::move(node));
        flow.steps[index] = {flow.nodes[added].inputs, flow.nodes[added].outputs, added};
    }
    std::ranges::transform(exported.outputs, std::back_inserter(flow.outputs), read);
}

/// Follows a path through its method, keeping track of what each value id and each address holds.
class DataflowBuilder {
public:
    DataflowBuilder(Dataflow& flow, const Capture& capture, const Run& run, Partitions partitions,
                    const Dataflow* calls)
        : flow_(flow),
          capture_(capture),
          run_(run),
          partitions_(partitions),
          plan_(*capture.planOf(run)),
          current_(plan_.values.size()) {
        flow.hasEdges = true;
        for (const int id : plan_.inputs) {
            flow.inputs.push_back(flow.addValue(
                {plan_.values[id].tensor, Value::Origin::Input, fmt::format("input {}", flow.inputs.size())}));
            if (isTensor(id)) write(id, flow.inputs.back());
        }
        if (capture.methodOf(run)->graph) expander_.emplace(flow, *capture.methodOf(run), run, calls);
    }

    void build() {
        for (int index = 0; index < std::ssize(run_.steps); ++index) {
            const Instruction& call = plan_.instructions[run_.steps[index].instruction];
            if (call.kind == OpKind::Move) {
                addMove(call);
            } else if (call.kind == OpKind::Delegate) {
                addDelegate(index, call);
            } else if (call.kind == OpKind::Kernel) {
                addKernel(index, call);
            }
        }
        if (!run_.complete) return;
        for (const int id : plan_.expanded(plan_.outputs))
            flow_.outputs.push_back(id >= 0 && isTensor(id) && !run_.steps.empty() ? read(id) : ValueId());
        for (StatePort& port : flow_.state) {
            if (port.id < 0) continue;
            const auto tenant = tenants_.find(plan_.values[port.id].address());
            port.after = plan_.values[port.id].storage == Storage::Planned ? tenant->second.first : current_[port.id];
        }
    }

private:
    bool isTensor(int id) const { return plan_.values[id].kind == Kind::Tensor; }

    void write(int id, ValueId value) {
        current_[id] = value;
        if (plan_.values[id].storage == Storage::Planned)
            tenants_[plan_.values[id].address()] = {value, plan_.values[id].tensor.extent()};
    }

    ValueId addView(ValueId source, const Tensor& layout, int step, int sizes = -1) {
        Node node(Node::Role::View, "aten::view_copy", step);
        node.arguments = {{.values = {source}}};
        node.outputs = {flow_.addValue({.tensor = layout.over({}, nullptr), .sizes = sizes})};
        return flow_.nodes[flow_.addNode(std::move(node))].outputs[0];
    }

    ValueId read(int id) {
        if (current_[id]) return current_[id];
        const ProgramValue& planned = plan_.values[id];
        if (planned.isConstant()) {
            current_[id] = flow_.addValue({planned.tensor, Value::Origin::Constant, planned.text});
            return current_[id];
        }
        // A static reshape has no instruction: its result is a new id at the address of its source.
        const auto tenant = planned.storage == Storage::Planned ? tenants_.find(planned.address()) : tenants_.end();
        if (tenant != tenants_.end() && tenant->second.second == planned.tensor.extent()) {
            const ValueId view = addView(tenant->second.first, planned.tensor, -1);
            flow_.values[view].planned = id;
            return view;
        }
        // State changes from run to run, so its initial value says nothing of any one.
        const bool empty = planned.tensor.count() == 0;
        const ValueId value = flow_.addValue(
            {planned.tensor.over({}, nullptr), empty ? Value::Origin::Constant : Value::Origin::State, planned.text});
        if (!empty) {
            write(id, value);
            flow_.state.push_back({id, value});
        }
        return value;
    }

    Literal literal(int id) const {
        const ProgramValue& value = plan_.values[id];
        switch (value.kind) {
        case Kind::Int: return value.integer;
        case Kind::Bool: return value.integer != 0;
        case Kind::Double: return value.real;
        case Kind::String: return value.text;
        case Kind::DoubleList: return value.items;
        case Kind::BoolList: return std::vector<std::int64_t>(value.items.begin(), value.items.end());
        case Kind::IntList: break;
        default: return {};
        }
        std::vector<std::int64_t> integers;
        for (const int item : value.ids) {
            if (plan_.values[item].kind != Kind::Int) return UnknownLiteral();
            integers.push_back(plan_.values[item].integer);
        }
        return integers;
    }

    bool isComputed(int id) const {
        return scalars_.contains(id) ||
               (plan_.values[id].kind == Kind::IntList &&
                std::ranges::any_of(plan_.values[id].ids, [&](int item) { return scalars_.contains(item); }));
    }

    int scalar(int id) {
        if (const auto computed = scalars_.find(id); computed != scalars_.end()) return computed->second;
        if (!isComputed(id)) return flow_.addScalar({.constant = literal(id)});
        Scalar list{.isList = true};
        for (const int item : plan_.values[id].ids)
            list.operands.push_back(plan_.values[item].kind == Kind::Int ? scalar(item) : flow_.addScalar({}));
        return flow_.addScalar(std::move(list));
    }

    Argument argument(int id) {
        Argument result{.isList = plan_.values[id].kind == Kind::TensorList};
        if (!result.isList && !isTensor(id))
            return isComputed(id) ? Argument{.literal = UnknownLiteral(), .scalar = scalar(id)}
                                  : Argument{.literal = literal(id)};
        for (const int item : plan_.expanded({id}))
            result.values.push_back(item >= 0 && isTensor(item) ? read(item) : ValueId());
        return result;
    }

    void addMove(const Instruction& call) {
        if (isTensor(call.inputs[0])) {
            current_[call.outputs[0]] = read(call.inputs[0]);
        } else {
            scalars_[call.outputs[0]] = scalar(call.inputs[0]);
        }
    }

    Node startNode(int index, const Instruction& call) {
        Node node = nodeFor(capture_, run_, index);
        for (const int id : call.inputs) {
            node.arguments.push_back(argument(id));
            std::ranges::copy_if(node.arguments.back().values, std::back_inserter(flow_.steps[index].inputs),
                                 [](ValueId value) { return value >= 0; });
        }
        return node;
    }

    void finishStep(int index, const Instruction& call, std::vector<ValueId> outputs) {
        for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
            flow_.values[outputs[slot]].step = index;
            flow_.values[outputs[slot]].slot = static_cast<int>(slot);
            if (isTensor(call.outputs[slot])) {
                write(call.outputs[slot], outputs[slot]);
            } else {
                scalars_[call.outputs[slot]] = flow_.addScalar({});
            }
        }
        if (call.inPlace && !outputs.empty() && isTensor(call.inputs[0])) write(call.inputs[0], outputs[0]);
        flow_.steps[index].outputs = std::move(outputs);
    }

    void addPlainNode(int index, const Instruction& call, Node node) {
        for (const int id : node.is(Trait::NoOutput) ? std::span<const int>() : call.outputs) {
            const ProgramValue& planned = plan_.values[id];
            node.outputs.push_back(flow_.addValue(
                {.tensor = planned.tensor.over({}, nullptr), .bounded = planned.sizes != ProgramValue::Sizes::Fixed}));
        }
        finishStep(index, call, node.outputs);
        // No run logs what an op writes into an argument.
        for (const std::string_view parameter :
             node.rule->writes.empty() ? std::vector<std::string_view>() : split(node.rule->writes, ' ')) {
            const Argument* written = node.argument(parameter);
            if (!written || written->isList || written->values.empty() || !written->values[0]) break;
            const Value& before = flow_.values[written->values[0]];
            node.outputs.push_back(flow_.addValue({.tensor = before.tensor.over({}, nullptr), .name = before.name}));
            write(call.inputs[written - node.arguments.data()], node.outputs.back());
        }
        if (!node.outputs.empty()) flow_.steps[index].node = flow_.addNode(std::move(node));
    }

    void addKernel(int index, const Instruction& call) {
        Node node = startNode(index, call);
        const std::vector<ValueId>& inputs = flow_.steps[index].inputs;
        if (call.outputs.size() == 1 && !isTensor(call.outputs[0])) {
            Scalar result{node.op, {}, inputs.empty() ? ValueId() : inputs[0]};
            for (const int id : call.inputs) {
                if (!isTensor(id)) result.operands.push_back(scalar(id));
            }
            scalars_[call.outputs[0]] = flow_.addScalar(std::move(result));
        } else if (node.is(Trait::Reshapes) && !node.rule->run && call.outputs.size() == 1 && !inputs.empty()) {
            const ProgramValue& planned = plan_.values[call.outputs[0]];
            const bool fixed = planned.sizes == ProgramValue::Sizes::Fixed || call.inputs.size() < 2;
            current_[call.outputs[0]] = addView(inputs[0], planned.tensor, index, fixed ? -1 : scalar(call.inputs[1]));
        } else {
            addPlainNode(index, call, std::move(node));
            if (expander_ && flow_.steps[index].node) expander_->noteKernel(index);
        }
    }

    void addDelegate(int index, const Instruction& call) {
        Node node = startNode(index, call);
        StepPorts& ports = flow_.steps[index];
        for (const Argument& each : node.arguments)
            ports.logged.push_back(each.values.size() == 1 ? each.values[0] : ValueId());
        ports.followsTosa = backendOf(call.name).followsTosa();
        const MethodInfo& method = *capture_.methodOf(run_);
        const int instruction = run_.steps[index].instruction;
        const auto unread = method.whyNotCompiled.find(instruction);
        ports.whyOpaque =
            unread == method.whyNotCompiled.end() ? "no ETRecord says which ops it holds" : unread->second;
        std::optional<std::vector<ValueId>> outputs;
        if (partitions_ == Partitions::Expanded && method.compiledAt(instruction)) {
            outputs = spliceCompiled(flow_, *method.compiledAt(instruction), method.graph.get(), node);
            if (expander_) expander_->noteOutputs(index, *outputs);
        } else if (expander_) {
            outputs = expander_->expand(index);
        }
        if (outputs) {
            ports.expanded = true;
            ports.whyOpaque.clear();
            finishStep(index, call, std::move(*outputs));
        } else {
            addPlainNode(index, call, std::move(node));
        }
    }

    Dataflow& flow_;
    const Capture& capture_;
    const Run& run_;
    Partitions partitions_;
    const Method& plan_;
    std::vector<ValueId> current_;  ///< by the program's value id
    std::map<int, int> scalars_;    ///< by the program's value id, for the numbers that are computed
    std::map<std::pair<std::uint32_t, std::uint64_t>, std::pair<ValueId, std::uint64_t>> tenants_;  ///< with its bytes
    std::optional<PartitionExpander> expander_;
};

}  // namespace

Dataflow buildDataflow(const Capture& capture, const Run& run, Partitions partitions, const Dataflow* calls) {
    Dataflow flow;
    flow.steps.resize(run.steps.size());
    flow.nodes.reserve(run.steps.size());
    if (capture.planOf(run)) {
        DataflowBuilder(flow, capture, run, partitions, calls).build();
    } else if (capture.kind == Capture::Kind::PyTorch) {
        buildExported(flow, capture, run);
    } else {
        buildFlat(flow, capture, run);
    }
    return flow;
}

}  // namespace etscope
