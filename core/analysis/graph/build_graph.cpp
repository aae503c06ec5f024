#include <algorithm>
#include <map>
#include <optional>

#include "core/analysis/graph/graph.h"
#include "core/analysis/graph/partition.h"
#include "core/analysis/graph/quantisation.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/op_name.h"

namespace etscope {
namespace {

using Kind = ProgramValue::Kind;
using Storage = ProgramValue::Storage;

std::optional<std::int64_t> symbolicArithmetic(std::string_view op, std::int64_t a, std::int64_t b) {
    if (std::max(std::abs(static_cast<double>(a)), std::abs(static_cast<double>(b))) > 0x1p31) return std::nullopt;
    const std::int64_t remainder = b == 0 ? 0 : (a % b + b) % b;
    if (op == "add") return a + b;
    if (op == "sub") return a - b;
    if (op == "mul") return a * b;
    if (op == "sym_max") return std::max(a, b);
    if (op == "sym_min") return std::min(a, b);
    if (op == "mod" && b != 0) return remainder;
    if (op == "floordiv" && b != 0) return (a - remainder) / b;
    return std::nullopt;
}

Node nodeFor(const Graph& graph, int stepIndex) {
    const Step& step = graph.run->steps[stepIndex];
    const bool isDelegate = step.kind == OpKind::Delegate;
    Node node{isDelegate ? Node::Role::Partition : Node::Role::Kernel, graph.capture->nameOf(step)};
    node.op = isDelegate ? "delegate" : baseName(node.name);
    node.step = stepIndex;
    node.source = graph.capture->sourceOf(graph.run->method, step.instruction);
    if (const MethodInfo* method = graph.capture->methodOf(*graph.run); method && !isDelegate) {
        const auto origin = method->origins.find(step.instruction);
        if (origin != method->origins.end() && !origin->second.nodes.empty())
            node.recorded = &method->graph->nodes[origin->second.nodes[0]];
    }
    return node;
}

/// Without a program, only the order of the ops and their outputs are known.
void buildFlat(Graph& graph) {
    const Run& run = *graph.run;
    for (int index = 0; index < std::ssize(run.steps); ++index) {
        if (!run.steps[index].isOp()) continue;
        Node node = nodeFor(graph, index);
        for (const Tensor& tensor : run.outputsOf(run.steps[index])) {
            node.outputs.push_back(
                graph.addValue({.tensor = tensor,
                                .step = index,
                                .slot = static_cast<int>(node.outputs.size()),
                                .quantisationStep = graph.capture->request.tensors.scale.value_or(0)}));
        }
        if (node.outputs.empty()) node.outputs.push_back(graph.addValue({.step = index}));
        graph.steps[index].outputs = node.outputs;
        if (node.role == Node::Role::Partition) graph.steps[index].whyOpaque = "the capture has no program";
        graph.steps[index].node = graph.addNode(std::move(node));
    }
    for (const Tensor& output : run.outputs) {
        if (graph.capture->kind == Capture::Kind::Tensors) {
            graph.outputs.push_back(static_cast<int>(graph.outputs.size()));
            continue;
        }
        const auto same = std::find_if(graph.values.rbegin(), graph.values.rend(), [&](const Value& value) {
            return output.count() > 0 && value.tensor.count() == output.count() &&
                   identical(value.tensor.reshaped(output.shape()), output);
        });
        graph.outputs.push_back(static_cast<int>(graph.values.rend() - same) - 1);
    }
}

/// A run in PyTorch has the exported graph's own dataflow, by the names of its tensors.
void buildExported(Graph& graph) {
    const Run& run = *graph.run;
    const ExportGraph& exported = *graph.capture->methodOf(run)->graph;
    graph.hasDataflow = true;
    std::unordered_map<std::string, int> named;
    for (std::size_t i = 0; i < run.inputs.size(); ++i)
        graph.inputs.push_back(named[exported.inputs[i]] =
                                   graph.addValue({run.inputs[i], Value::Origin::Input, fmt::format("input {}", i)}));
    const auto read = [&](const std::string& name) {
        const auto [entry, isNew] = named.try_emplace(name, -1);
        if (!isNew || name.empty()) return entry->second;
        const std::string& key = exported.weights.contains(name) ? exported.weights.at(name) : name;
        const auto weight = graph.capture->weights.find(key);
        return entry->second = graph.addValue(weight == graph.capture->weights.end()
                                                  ? Value{{}, Value::Origin::State, key}
                                                  : Value{weight->second, Value::Origin::Constant, key});
    };
    for (int index = 0; index < std::ssize(run.steps); ++index) {
        Node node = nodeFor(graph, index);
        for (const ExportArgument& source : node.recorded->arguments) {
            Argument& argument =
                node.arguments.emplace_back(Argument{source.name, source.literal, {}, source.isTensorList});
            std::ranges::transform(source.tensors, std::back_inserter(argument.values), read);
        }
        for (const Tensor& tensor : run.outputsOf(run.steps[index])) {
            const auto slot = static_cast<int>(node.outputs.size());
            node.outputs.push_back(named[node.recorded->outputs[slot]] =
                                       graph.addValue({.tensor = tensor, .step = index, .slot = slot}));
        }
        const int added = graph.addNode(std::move(node));
        graph.steps[index] = {graph.nodes[added].inputs, graph.nodes[added].outputs, added};
    }
    std::ranges::transform(exported.outputs, std::back_inserter(graph.outputs), read);
}

/// Follows a run through its method, keeping track of what each value id and each address holds.
class DataflowBuilder {
public:
    DataflowBuilder(Graph& graph, const Method& plan, const GraphOptions& options)
        : graph_(graph), run_(*graph.run), plan_(plan), current_(plan.values.size(), -1) {
        graph.hasDataflow = true;
        for (std::size_t i = 0; i < plan.inputs.size(); ++i)
            addInput(plan.inputs[i], i < options.inputs.size() ? options.inputs[i] : Tensor());
        const MethodInfo& method = *graph.capture->methodOf(run_);
        if (method.graph) expander_.emplace(graph, method, options.expandPartitions);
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
        const std::vector<int> ids = plan_.expanded(plan_.outputs);
        for (std::size_t i = 0; i < ids.size(); ++i) {
            graph_.outputs.push_back(ids[i] >= 0 && isTensor(ids[i]) && !run_.steps.empty() ? read(ids[i]) : -1);
            if (graph_.outputs[i] >= 0 && ids.size() == run_.outputs.size())
                observe(graph_.outputs[i], run_.outputs[i]);
        }
    }

private:
    bool isTensor(int id) const { return plan_.values[id].kind == Kind::Tensor; }

    void addInput(int id, const Tensor& given) {
        const Tensor& planned = plan_.values[id].tensor;
        Tensor tensor = planned;
        if (given.isKnown() && (!isTensor(id) || (given.dtype() == planned.dtype() && given.rank() == planned.rank())))
            tensor = given;
        graph_.inputs.push_back(
            graph_.addValue({tensor, Value::Origin::Input, fmt::format("input {}", graph_.inputs.size())}));
        if (isTensor(id)) write(id, graph_.inputs.back());
    }

    void write(int id, int value) {
        current_[id] = value;
        if (plan_.values[id].storage == Storage::Planned)
            tenants_[plan_.values[id].address()] = {value, plan_.values[id].tensor.extent()};
    }

    int addView(int source, const Tensor& layout, int step) {
        const int view = graph_.addValue({layout.overMemoryOf(graph_.values[source].tensor)});
        graph_.addNode({.role = Node::Role::View,
                        .name = "aten::view_copy",
                        .op = "view_copy",
                        .arguments = {{.values = {source}}},
                        .outputs = {view},
                        .step = step});
        return view;
    }

    int read(int id) {
        if (current_[id] >= 0) return current_[id];
        const ProgramValue& planned = plan_.values[id];
        if (planned.isConstant())
            return current_[id] = graph_.addValue({planned.tensor, Value::Origin::Constant, planned.text});
        // A static reshape has no instruction: its result is a new id at the address of its source.
        const auto tenant = planned.storage == Storage::Planned ? tenants_.find(planned.address()) : tenants_.end();
        if (tenant != tenants_.end() && tenant->second.second == planned.tensor.extent())
            return addView(tenant->second.first, planned.tensor, -1);
        // State changes from run to run, so its initial value says nothing of this one.
        const bool empty = planned.tensor.count() == 0;
        const int value = graph_.addValue(
            {planned.tensor.over({}, nullptr), empty ? Value::Origin::Constant : Value::Origin::State, planned.text});
        if (!empty) write(id, value);
        return value;
    }

    Literal literal(int id) const {
        if (const auto computed = scalars_.find(id); computed != scalars_.end()) return computed->second;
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
            const Literal integer = plan_.values[item].kind == Kind::Int ? literal(item) : Literal();
            if (!std::holds_alternative<std::int64_t>(integer)) return UnknownLiteral();
            integers.push_back(std::get<std::int64_t>(integer));
        }
        return integers;
    }

    Argument argument(int id) {
        Argument result{.isList = plan_.values[id].kind == Kind::TensorList};
        if (!result.isList && !isTensor(id)) return {.literal = literal(id)};
        for (const int item : plan_.expanded({id}))
            result.values.push_back(item >= 0 && isTensor(item) ? read(item) : -1);
        return result;
    }

    /// Gives data to a value that had none, and to whatever it is a view of.
    void observe(int value, const Tensor& logged) {
        Value& seen = graph_.values[value];
        Value& source = graph_.values[graph_.viewSource(value)];
        if (!logged.hasData() || source.origin == Value::Origin::State ||
            (seen.tensor.hasData() && source.origin != Value::Origin::Input))
            return;
        seen.tensor = logged;
        if (&source != &seen) source.tensor = source.tensor.overMemoryOf(logged);
    }

    void addMove(const Instruction& call) {
        if (isTensor(call.inputs[0])) {
            current_[call.outputs[0]] = read(call.inputs[0]);
        } else {
            scalars_[call.outputs[0]] = literal(call.inputs[0]);
        }
    }

    /// Ops on sizes log nothing, but can be worked out from the shapes that were logged.
    Literal scalarResult(const Node& node) const {
        const auto integer = [&](std::size_t i) {
            return i < node.arguments.size() ? std::get_if<std::int64_t>(&node.arguments[i].literal) : nullptr;
        };
        if (!node.inputs.empty()) {
            const Tensor& tensor = graph_.values[node.inputs[0]].tensor;
            if (tensor.hasData() && node.op == "sym_numel") return tensor.count();
            if (tensor.hasData() && node.op == "sym_size" && integer(1) && *integer(1) >= 0 &&
                *integer(1) < tensor.rank())
                return tensor.shape()[*integer(1)];
        } else if (integer(0) && integer(1)) {
            if (const auto result = symbolicArithmetic(node.op, *integer(0), *integer(1))) return *result;
        }
        return UnknownLiteral();
    }

    Tensor viewLayout(const Node& node, const ProgramValue& planned) const {
        const auto* sizes = node.arguments.size() > 1 ? std::get_if<Shape>(&node.arguments[1].literal) : nullptr;
        if (planned.sizes == ProgramValue::Sizes::Fixed) return planned.tensor;
        const Tensor& source = graph_.values[node.inputs[0]].tensor;
        if (!sizes || !source.hasData()) return {};
        try {
            Shape shape = *sizes;
            if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
                *open = 1;
                *open = source.count() / std::max<std::int64_t>(1, elementCount(shape));
            }
            return {planned.tensor.dtype(), shape};
        } catch (const Error&) {
            return {};
        }
    }

    std::vector<Tensor> outputsOf(int index, const Instruction& call) const {
        const auto logged = run_.outputsOf(run_.steps[index]);
        if (logged.size() == call.outputs.size()) return {logged.begin(), logged.end()};
        std::vector<Tensor> planned;
        planned.reserve(call.outputs.size());
        for (const int id : call.outputs) planned.push_back(plan_.values[id].tensor.over({}, nullptr));
        return planned;
    }

    Node startNode(int index, const Instruction& call) {
        Node node = nodeFor(graph_, index);
        for (const int id : call.inputs) {
            node.arguments.push_back(argument(id));
            const std::vector<int>& values = node.arguments.back().values;
            std::copy_if(values.begin(), values.end(), std::back_inserter(graph_.steps[index].inputs),
                         [](int value) { return value >= 0; });
        }
        return node;
    }

    void finishStep(int index, const Instruction& call, std::vector<int> outputs) {
        for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
            graph_.values[outputs[slot]].step = index;
            graph_.values[outputs[slot]].slot = static_cast<int>(slot);
            if (isTensor(call.outputs[slot])) {
                write(call.outputs[slot], outputs[slot]);
            } else {
                scalars_[call.outputs[slot]] = UnknownLiteral();
            }
        }
        if (call.inPlace && !outputs.empty() && isTensor(call.inputs[0])) write(call.inputs[0], outputs[0]);
        graph_.steps[index].outputs = std::move(outputs);
    }

    void addPlainNode(int index, const Instruction& call, Node node) {
        for (Tensor& tensor : outputsOf(index, call)) node.outputs.push_back(graph_.addValue({std::move(tensor)}));
        finishStep(index, call, node.outputs);
        graph_.steps[index].node = graph_.addNode(std::move(node));
    }

    void addKernel(int index, const Instruction& call) {
        Node node = startNode(index, call);
        if (call.outputs.size() == 1 && !isTensor(call.outputs[0])) {
            node.inputs = graph_.steps[index].inputs;
            scalars_[call.outputs[0]] = scalarResult(node);
        } else if (contains(call.name, "::et_view") && call.outputs.size() == 1 &&
                   !graph_.steps[index].inputs.empty()) {
            node.inputs = graph_.steps[index].inputs;
            current_[call.outputs[0]] = addView(node.inputs[0], viewLayout(node, plan_.values[call.outputs[0]]), index);
        } else {
            addPlainNode(index, call, std::move(node));
            if (expander_) expander_->noteKernel(index);
        }
    }

    void addDelegate(int index, const Instruction& call) {
        Node node = startNode(index, call);
        const auto logged = run_.inputsOf(run_.steps[index]);
        for (std::size_t i = 0; i < logged.size() && logged.size() == node.arguments.size(); ++i) {
            if (node.arguments[i].values.size() == 1 && node.arguments[i].values[0] >= 0)
                observe(node.arguments[i].values[0], logged[i]);
        }
        StepPorts& ports = graph_.steps[index];
        ports.whyOpaque = "no ETRecord says which ops it holds";
        if (auto outputs = expander_ ? expander_->expand(index, outputsOf(index, call)) : std::nullopt) {
            ports.expanded = true;
            ports.whyOpaque.clear();
            finishStep(index, call, std::move(*outputs));
        } else {
            addPlainNode(index, call, std::move(node));
        }
    }

    Graph& graph_;
    const Run& run_;
    const Method& plan_;
    std::vector<int> current_;  ///< by value id
    std::map<int, Literal> scalars_;
    std::map<std::pair<std::uint32_t, std::uint64_t>, std::pair<int, std::uint64_t>> tenants_;  ///< value and bytes
    std::optional<PartitionExpander> expander_;
};

}  // namespace

Graph buildGraph(const Capture& capture, const Run& run, const GraphOptions& options) {
    Graph graph{&capture, &run};
    graph.steps.resize(run.steps.size());
    graph.nodes.reserve(run.steps.size());
    if (const Method* plan = capture.planOf(run)) {
        DataflowBuilder(graph, *plan, options).build();
        attachQuantisation(graph);
    } else if (capture.kind == Capture::Kind::PyTorch) {
        buildExported(graph);
        attachQuantisation(graph);
    } else {
        buildFlat(graph);
    }
    return graph;
}

Run plannedRun(const Capture& capture, int method) {
    Run run;
    run.method = method;
    // The instructions' names end the capture's list, method after method.
    std::size_t name = capture.names.size();
    for (std::size_t i = method; i < capture.methods.size(); ++i) name -= capture.methods[i].plan->instructions.size();
    for (const Instruction& call : capture.methods[method].plan->instructions) {
        if (call.kind == OpKind::Jump)
            fail("{}: the method has control flow, so its ops cannot be laid out without a dump.",
                 capture.files.program.string());
        run.steps.push_back({.instruction = static_cast<int>(run.steps.size()),
                             .name = static_cast<std::uint32_t>(name++),
                             .kind = call.kind});
    }
    return run;
}

}  // namespace etscope
