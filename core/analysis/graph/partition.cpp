#include "core/analysis/graph/partition.h"

#include <algorithm>

#include "core/analysis/replay/evaluate.h"
#include "core/base/error.h"
#include "core/formats/op_name.h"
#include "core/tensor/diff.h"

namespace etscope {

PartitionExpander::PartitionExpander(Graph& graph, const MethodInfo& method, bool enabled)
    : graph_(graph), method_(method), record_(*method.graph), enabled_(enabled && !method.plan->delegates.empty()) {
    for (std::size_t i = 0; i < graph.inputs.size() && graph.inputs.size() == record_.inputs.size(); ++i)
        bound_[record_.inputs[i]] = graph.inputs[i];
    for (int index = 0; enabled_ && index < std::ssize(record_.nodes); ++index) {
        for (const std::string& name : record_.nodes[index].outputs) producers_.emplace(name, index);
        for (const ExportArgument& argument : record_.nodes[index].arguments) {
            for (const std::string& name : argument.tensors) readers_[name].push_back(index);
        }
    }
}

const std::vector<int>* PartitionExpander::nodesOf(int step) const {
    const auto origin = method_.origins.find(graph_.run->steps[step].instruction);
    return origin == method_.origins.end() || origin->second.nodes.empty() ? nullptr : &origin->second.nodes;
}

void PartitionExpander::noteKernel(int step) {
    const std::vector<int>* nodes = nodesOf(step);
    if (!nodes) return;
    const ExportNode& recorded = record_.nodes[nodes->front()];
    const Node& node = graph_.nodes[graph_.steps[step].node];
    for (std::size_t i = 0; i < node.outputs.size() && i < recorded.outputs.size(); ++i)
        bound_[recorded.outputs[i]] = node.outputs[i];
    for (std::size_t i = 0; i < node.arguments.size() && i < recorded.arguments.size(); ++i) {
        if (node.arguments[i].values.size() != 1 || recorded.arguments[i].tensors.size() != 1 ||
            node.arguments[i].values[0] < 0)
            continue;
        const auto weight = record_.weights.find(recorded.arguments[i].tensors[0]);
        Value& value = graph_.values[node.arguments[i].values[0]];
        if (weight != record_.weights.end() && value.producer < 0 && value.name.empty()) value.name = weight->second;
    }
}

int PartitionExpander::addWeight(const std::string& name, const std::string& key) {
    const auto described = record_.tensors.find(name);
    Tensor tensor = described == record_.tensors.end() ? Tensor() : described->second;
    if (record_.mutated.contains(key)) return graph_.addValue({tensor, Value::Origin::State, key});
    if (!weights_) {
        try {
            weights_ = graph_.capture->record->weights(method_.name);
        } catch (const Error&) {  // the ops can still be matched; replay says that their weights are missing
            weights_ = std::make_shared<const NamedTensors>();
        }
    }
    if (const auto stored = weights_->find(key); stored != weights_->end()) tensor = stored->second;
    return graph_.addValue({tensor, Value::Origin::Constant, key});
}

int PartitionExpander::resolve(const std::string& name, int step, Names& local, int depth) {
    if (const auto found = local.find(name); found != local.end()) return found->second;
    if (const auto found = bound_.find(name); found != bound_.end()) return found->second;
    if (const auto weight = record_.weights.find(name); weight != record_.weights.end())
        return local[name] = addWeight(name, weight->second);
    local[name] = -1;
    // Views have no instruction, and a shared handle may have put a dequantise op with the wrong partition.
    const auto producer = producers_.find(name);
    if (producer != producers_.end() && depth < 8 && preservesValues(baseName(record_.nodes[producer->second].op)) &&
        addNode(producer->second, step, local, depth + 1)) {
        return local[name];
    }
    // Written by an op that a later pass replaced: take the call's only input of that shape.
    const auto described = record_.tensors.find(name);
    if (described == record_.tensors.end() || depth > 0) return -1;
    const auto fits = [&](int value) {
        const Tensor& tensor = graph_.values[value].tensor;
        return tensor.shape() == described->second.shape() && tensor.dtype() == described->second.dtype();
    };
    const std::vector<int>& inputs = graph_.steps[step].inputs;
    return local[name] = std::count_if(inputs.begin(), inputs.end(), fits) == 1
                             ? *std::find_if(inputs.begin(), inputs.end(), fits)
                             : -1;
}

bool PartitionExpander::addNode(int index, int step, Names& local, int depth) {
    const ExportNode& recorded = record_.nodes[index];
    Node node{.role = Node::Role::Inner,
              .name = recorded.op,
              .op = std::string(baseName(recorded.op)),
              .step = step,
              .source = &recorded.source,
              .recorded = &recorded};
    for (const ExportArgument& source : recorded.arguments) {
        Argument& argument =
            node.arguments.emplace_back(Argument{source.name, source.literal, {}, source.isTensorList});
        for (const std::string& name : source.tensors) {
            argument.values.push_back(name.empty() ? -1 : resolve(name, step, local, depth));
            if (!name.empty() && argument.values.back() < 0) return false;
        }
    }
    if (recorded.outputs.empty()) return false;
    for (const std::string& name : recorded.outputs) {
        const auto described = record_.tensors.find(name);
        node.outputs.push_back(
            local[name] = graph_.addValue({described == record_.tensors.end() ? Tensor() : described->second}));
    }
    graph_.addNode(std::move(node));
    return true;
}

std::vector<std::string> PartitionExpander::candidatesFor(const Tensor& output, const std::vector<int>& nodes,
                                                          const Names& local) const {
    std::vector<std::string> names;
    for (const int index : nodes) {
        for (const std::string& name : record_.nodes[index].outputs) {
            const auto value = local.find(name);
            if (value == local.end() || value->second < 0 || graph_.values[value->second].step >= 0) continue;
            const Tensor& described = graph_.values[value->second].tensor;
            if (!described.isKnown() || described.dtype() != output.dtype() || described.shape() != output.shape())
                continue;
            const auto readers = readers_.find(name);
            const bool leaves =
                record_.mutations.contains(name) ||
                std::find(record_.outputs.begin(), record_.outputs.end(), name) != record_.outputs.end() ||
                (readers != readers_.end() &&
                 std::any_of(readers->second.begin(), readers->second.end(),
                             [&](int reader) { return !std::binary_search(nodes.begin(), nodes.end(), reader); }));
            if (leaves) names.push_back(name);
        }
    }
    return names;
}

/// No file gives the order of a delegate's outputs, so those of one shape are told apart by their values.
std::string PartitionExpander::closestTo(const Tensor& output, const std::vector<std::string>& names,
                                         const Names& local) const {
    if (names.size() == 1 || !output.hasData()) return names.front();
    std::vector<int> values;
    values.reserve(names.size());
    for (const std::string& name : names) values.push_back(local.at(name));
    try {
        std::vector<double> errors;
        for (Array& replayed : evaluate(graph_, values))
            errors.push_back(diff(toTensor(std::move(replayed)), output).relativeError());
        return names[std::min_element(errors.begin(), errors.end()) - errors.begin()];
    } catch (const Error&) {
        return names.front();
    }
}

std::optional<std::vector<int>> PartitionExpander::expand(int step, const std::vector<Tensor>& outputs) {
    const std::vector<int>* nodes = nodesOf(step);
    if (!enabled_ || !nodes) return std::nullopt;
    const std::size_t nodesBefore = graph_.nodes.size();
    const std::size_t valuesBefore = graph_.values.size();
    Names local;
    for (const int index : *nodes) {
        if (record_.nodes[index].outputs.empty() || !local.contains(record_.nodes[index].outputs[0]))
            addNode(index, step, local, 0);
    }
    std::vector<std::string> chosen;
    for (const Tensor& output : outputs) {
        const std::vector<std::string> names = candidatesFor(output, *nodes, local);
        if (names.empty()) break;
        chosen.push_back(closestTo(output, names, local));
        graph_.values[local[chosen.back()]].step = step;
    }
    // The record's shapes are those of the example inputs.
    const bool resized = std::any_of(record_.dynamic.begin(), record_.dynamic.end(), [&](const std::string& name) {
        const auto value = bound_.find(name);
        const auto described = record_.tensors.find(name);
        return value != bound_.end() && described != record_.tensors.end() &&
               graph_.values[value->second].tensor.shape() != described->second.shape();
    });
    if (chosen.size() < outputs.size() || resized) {
        for (std::size_t index = graph_.nodes.size(); index-- > nodesBefore;) {
            for (const int value : graph_.nodes[index].inputs) graph_.values[value].consumers.pop_back();
        }
        graph_.nodes.resize(nodesBefore);
        graph_.values.resize(valuesBefore);
        graph_.steps[step].whyOpaque = resized ? "it ran with other dynamic sizes than the ETRecord's"
                                               : "its inputs and outputs cannot be tied to the ETRecord's graph";
        return std::nullopt;
    }
    std::vector<int> values;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        values.push_back(bound_[chosen[i]] = local[chosen[i]]);
        graph_.values[values.back()].tensor = outputs[i];
    }
    return values;
}

std::vector<std::string> opsInside(const Capture& capture, const Run& run, const Step& step) {
    const MethodInfo* method = capture.methodOf(run);
    if (step.kind != OpKind::Delegate || !method || !method->origins.contains(step.instruction)) return {};
    std::vector<std::string> ops;
    for (const int node : method->origins.at(step.instruction).nodes) {
        if (const std::string& op = method->graph->nodes[node].op; !preservesValues(baseName(op))) ops.push_back(op);
    }
    return ops;
}

}  // namespace etscope
