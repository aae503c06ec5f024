#include "core/model/partition.h"

#include <fmt/core.h>
#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/expression.h"
#include "core/ops/scalars.h"

namespace etscope {

PartitionExpander::PartitionExpander(Dataflow& flow, const MethodInfo& method, const Run& run, const Dataflow* calls)
    : flow_(flow), method_(method), record_(*method.graph), run_(run), calls_(calls) {
    for (std::size_t i = 0; i < flow.inputs.size() && flow.inputs.size() == record_.inputs.size(); ++i)
        bound_[record_.inputs[i]] = flow.inputs[i];
    if (calls) index_.emplace(method);
}

const std::vector<int>* PartitionExpander::nodesOf(int step) const {
    const auto origin = method_.origins.find(run_.steps[step].instruction);
    return origin == method_.origins.end() || origin->second.nodes.empty() ? nullptr : &origin->second.nodes;
}

void PartitionExpander::bind(const std::string& name, ValueId value, bool certain) {
    bound_[name] = value;
    if (!certain) doubtful_.insert(value);
    if (calls_) learnSizes(name, value);
}

void PartitionExpander::learnSizes(const std::string& name, ValueId value) {
    if (const auto item = record_.items.find(name); item != record_.items.end())
        expressions_.try_emplace(item->second, flow_.addScalar({itemOp, {}, value}));
    const auto dynamic = record_.dynamic.find(name);
    for (std::int64_t axis = 0; dynamic != record_.dynamic.end() && axis < std::ssize(dynamic->second); ++axis) {
        const std::string& size = dynamic->second[axis];
        if (parseInteger(size) || expressions_.contains(size)) continue;
        expressions_[size] = flow_.addScalar({sizeOp, {flow_.addScalar({.constant = axis})}, value});
        solveForSymbol(size);
    }
}

/// PyTorch lets a size be a multiple of a symbol plus a number, such as 2*h + 1. Its values at 0 and 1 give both.
void PartitionExpander::solveForSymbol(const std::string& expression) {
    if (expression.find_first_of("/%(") != std::string::npos || contains(expression, "**")) return;
    std::vector<std::string> unknown;
    const auto valueAt = [&](std::int64_t symbolValue) {
        unknown.clear();
        return compileExpression(expression, flow_, [&](std::string_view symbol) {
            if (const auto known = expressions_.find(symbol); known != expressions_.end()) return known->second;
            unknown.emplace_back(symbol);
            return flow_.addScalar({.constant = symbolValue});
        });
    };
    const int offset = valueAt(0);
    if (unknown.size() != 1) return;
    const int factor = flow_.addScalar({"-", {valueAt(1), offset}});
    const int multiple = flow_.addScalar({"-", {expressions_.at(expression), offset}});
    expressions_[unknown[0]] = flow_.addScalar({"//", {multiple, factor}});
}

int PartitionExpander::scalarFor(const std::string& expression) {
    if (const auto known = expressions_.find(expression); known != expressions_.end()) return known->second;
    return compileExpression(expression, flow_, [&](std::string_view symbol) {
        const auto known = expressions_.find(symbol);
        return known == expressions_.end() ? flow_.addScalar({}) : known->second;
    });
}

int PartitionExpander::listFor(const std::vector<std::string>& expressions) {
    Scalar list{.isList = true};
    for (const std::string& expression : expressions) list.operands.push_back(scalarFor(expression));
    return flow_.addScalar(std::move(list));
}

void PartitionExpander::noteKernel(int step) {
    const Node& node = flow_.nodes[flow_.steps[step].node];
    if (!node.recorded) return;
    const ExportNode& recorded = *node.recorded;
    for (std::size_t i = 0; i < node.outputs.size() && i < recorded.outputs.size(); ++i)
        bind(recorded.outputs[i], node.outputs[i], !index_ || !index_->hasLookalikes(run_.steps[step].instruction));
    for (std::size_t i = 0; i < node.arguments.size() && i < recorded.arguments.size(); ++i) {
        if (node.arguments[i].values.size() != 1 || recorded.arguments[i].tensors.size() != 1 ||
            !node.arguments[i].values[0])
            continue;
        const auto weight = record_.weights.find(recorded.arguments[i].tensors[0]);
        Value& value = flow_.values[node.arguments[i].values[0]];
        if (weight != record_.weights.end() && !value.producer && value.name.empty()) value.name = weight->second;
    }
}

void PartitionExpander::noteOutputs(int step, const std::vector<ValueId>& outputs) {
    if (!calls_ || !nodesOf(step)) return;
    const RecordIndex::Outputs tied = index_->outputsOf(*calls_, run_, step);
    const bool certain = tied.certain && !index_->hasLookalikes(run_.steps[step].instruction);
    for (std::size_t i = 0; i < tied.names.size(); ++i) bind(tied.names[i], outputs[i], certain);
}

/// Whether the ops read a result that the call is not given, or one that it could have mistaken for another.
bool PartitionExpander::readsInDoubt(int step) const {
    std::vector<ValueId> given;
    for (const ValueId input : flow_.steps[step].inputs) given.push_back(flow_.viewSource(input));
    const auto isInDoubt = [&](ValueId read) {
        const ValueId source = flow_.viewSource(read);
        const Value& value = flow_.values[source];
        if (value.step < 0) return false;
        const auto isRival = [&](ValueId other) {
            return other != source && flow_.values[other].tensor.count() == value.tensor.count();
        };
        return std::ranges::count(given, source) == 0 ||
               (doubtful_.contains(source) && std::ranges::any_of(given, isRival));
    };
    return std::ranges::any_of(flow_.steps[step].inside,
                               [&](NodeId id) { return std::ranges::any_of(flow_.nodes[id].inputs, isInDoubt); });
}

/// The call's only input of that tensor's shape and dtype, of those that its ops do not read under another name.
ValueId PartitionExpander::loneInput(const std::string& name, int step, bool isState) const {
    const auto described = record_.tensors.find(name);
    if (described == record_.tensors.end()) return {};
    std::vector<ValueId> taken;
    for (const int index : *nodesOf(step)) {
        for (const ExportArgument& argument : record_.nodes[index].arguments) {
            for (const std::string& read : argument.tensors)
                if (const auto found = bound_.find(read); found != bound_.end()) taken.push_back(found->second);
        }
    }
    // Along a dynamic axis the record has the example's size and the program has the upper bound.
    const auto dynamic = record_.dynamic.find(name);
    const auto sameShape = [&](const Shape& shape) {
        if (dynamic == record_.dynamic.end()) return shape == described->second.shape();
        return std::ranges::equal(shape, dynamic->second, [](std::int64_t size, const std::string& recorded) {
            return parseInteger(recorded).value_or(size) == size;
        });
    };
    const auto fits = [&](ValueId id) {
        const Value& value = flow_.values[id];
        return sameShape(value.tensor.shape()) && value.tensor.dtype() == described->second.dtype() &&
               (isState ? value.origin == Value::Origin::State : std::ranges::find(taken, id) == taken.end());
    };
    const std::vector<ValueId>& inputs = flow_.steps[step].inputs;
    return std::ranges::count_if(inputs, fits) == 1 ? *std::ranges::find_if(inputs, fits) : ValueId();
}

ValueId PartitionExpander::addWeight(const std::string& name, const std::string& key, int step) {
    const auto described = record_.tensors.find(name);
    const Tensor tensor = described == record_.tensors.end() ? Tensor() : described->second;
    if (!method_.writtenBuffers.contains(key))
        return flow_.recordedWeights.emplace_back(flow_.addValue({tensor, Value::Origin::Constant, key}));
    // A backend either keeps a buffer to itself, or is handed it.
    const ValueId handed = loneInput(name, step, /*isState=*/true);
    if (handed && flow_.values[handed].name.empty()) flow_.values[handed].name = key;
    return handed && flow_.values[handed].name == key ? handed : flow_.addValue({tensor, Value::Origin::State, key});
}

ValueId PartitionExpander::resolve(const std::string& name, int step, int depth) {
    if (const auto found = local_.find(name); found != local_.end()) return found->second;
    if (const auto found = bound_.find(name); found != bound_.end()) {
        // The call logs a method's input that it reads, and so tells its sizes.
        if (flow_.values[found->second].origin == Value::Origin::Input && depth == 0) learnSizes(name, found->second);
        return found->second;
    }
    if (const auto weight = record_.weights.find(name); weight != record_.weights.end()) {
        local_[name] = addWeight(name, weight->second, step);
        return local_[name];
    }
    local_[name] = {};
    // Views have no instruction, and a shared handle may have put a dequantise op with the wrong partition.
    const int producer = index_->producerOf(name);
    constexpr int mostBorrowedOps = 8;
    if (producer >= 0 && depth < mostBorrowedOps && ruleOf(record_.nodes[producer].op).is(Trait::KeepsValues) &&
        addNode(producer, step, depth + 1))
        return local_[name];
    // The tensor was written by an op that a later pass replaced.
    local_[name] = depth > 0 ? ValueId() : loneInput(name, step, /*isState=*/false);
    return local_[name];
}

bool PartitionExpander::addNode(int index, int step, int depth) {
    const ExportNode& recorded = record_.nodes[index];
    if (recorded.outputs.empty()) return false;
    Node node(Node::Role::Inner, recorded.op, step);
    node.source = &recorded.source;
    node.recorded = &recorded;
    if (std::ranges::binary_search(*nodesOf(step), index)) node.inner = InnerId(index);
    for (const ExportArgument& source : recorded.arguments) {
        Argument& argument =
            node.arguments.emplace_back(Argument{source.name, source.literal, {}, source.isTensorList});
        for (const std::string& name : source.tensors) {
            argument.values.push_back(name.empty() ? ValueId() : resolve(name, step, depth));
            if (!name.empty() && !argument.values.back()) return false;
        }
    }
    for (const std::string& name : recorded.outputs) {
        const auto described = record_.tensors.find(name);
        local_[name] = flow_.addValue({described == record_.tensors.end() ? Tensor() : described->second});
        node.outputs.push_back(local_[name]);
    }
    flow_.steps[step].inside.push_back(flow_.addNode(std::move(node)));
    return true;
}

/// The record's shapes are those of the example inputs, so each run works out its own.
void PartitionExpander::addSizes(int step) {
    for (const NodeId id : flow_.steps[step].inside) {
        Node& node = flow_.nodes[id];
        for (std::size_t i = 0; i < node.arguments.size(); ++i) {
            const ExportArgument& source = node.recorded->arguments[i];
            if (!source.expressions.empty())
                node.arguments[i].scalar =
                    source.isIntegerList ? listFor(source.expressions) : scalarFor(source.expressions[0]);
        }
        for (std::size_t i = 0; i < node.outputs.size(); ++i) {
            const auto dynamic = record_.dynamic.find(node.recorded->outputs[i]);
            if (dynamic != record_.dynamic.end()) flow_.values[node.outputs[i]].sizes = listFor(dynamic->second);
        }
    }
}

std::optional<std::vector<ValueId>> PartitionExpander::expand(int step) {
    const std::vector<int>* nodes = nodesOf(step);
    if (!calls_ || !nodes) return std::nullopt;
    const RecordIndex::Outputs tied = index_->outputsOf(*calls_, run_, step);
    const std::vector<std::string>& names = tied.names;
    const std::size_t nodesBefore = flow_.nodes.size();
    const std::size_t valuesBefore = flow_.values.size();
    const std::size_t weightsBefore = flow_.recordedWeights.size();
    local_.clear();
    for (const int index : *nodes) {
        if (!record_.nodes[index].outputs.empty() && !local_.contains(record_.nodes[index].outputs[0]))
            addNode(index, step, 0);
    }
    std::vector<ValueId> outputs;
    for (const std::string& name : names) {
        if (local_[name] >= static_cast<int>(valuesBefore)) outputs.push_back(local_[name]);
    }
    if (names.empty() || outputs.size() < names.size()) {
        for (std::size_t index = flow_.nodes.size(); index-- > nodesBefore;) {
            for (const ValueId value : flow_.nodes[index].inputs) flow_.values[value].consumers.pop_back();
        }
        flow_.nodes.erase(flow_.nodes.begin() + static_cast<std::ptrdiff_t>(nodesBefore), flow_.nodes.end());
        flow_.values.resize(valuesBefore);
        flow_.recordedWeights.resize(weightsBefore);
        flow_.steps[step].inside.clear();
        flow_.steps[step].whyOpaque =
            fmt::format("its {} cannot be tied to the ETRecord's graph", names.empty() ? "outputs" : "inputs");
        return std::nullopt;
    }
    const bool certain = tied.certain && !index_->hasLookalikes(run_.steps[step].instruction);
    flow_.steps[step].inDoubt =
        !certain || readsInDoubt(step) || method_.origins.at(run_.steps[step].instruction).lacksQuantisers;
    for (std::size_t i = 0; i < outputs.size(); ++i) bind(names[i], outputs[i], certain);
    addSizes(step);
    return outputs;
}

}  // namespace etscope
