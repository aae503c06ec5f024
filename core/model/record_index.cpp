#include "core/model/record_index.h"
#include "core/formats/executorch/export_graph.h"

#include <algorithm>
#include <set>

namespace etscope {
namespace {

/// Whether the program's tensor can be the record's, given that the program has the largest of any dynamic sizes.
bool canBe(const Tensor& planned, const std::string& name, const ExportGraph& record) {
    const auto described = record.tensors.find(name);
    if (described == record.tensors.end() || described->second.dtype() != planned.dtype() ||
        described->second.rank() != planned.rank())
        return false;
    const auto dynamic = record.dynamic.find(name);
    for (int axis = 0; axis < planned.rank(); ++axis) {
        const std::int64_t size = described->second.shape()[axis];
        const bool fixed = dynamic == record.dynamic.end() || dynamic->second[axis] == std::to_string(size);
        if (fixed && size != planned.shape()[axis]) return false;
    }
    return true;
}

}  // namespace

/// A tensor that a partition hands on, and the instructions that read it.
struct RecordIndex::Leaving {
    std::string name;
    std::set<int> readers;
    bool leaves = false;
};

RecordIndex::RecordIndex(const MethodInfo& method)
    : method_(method), record_(*method.graph), owners_(record_.nodes.size(), -1) {
    for (int index = 0; index < std::ssize(record_.nodes); ++index) {
        for (const std::string& name : record_.nodes[index].outputs) producers_.emplace(name, index);
        for (const ExportArgument& argument : record_.nodes[index].arguments) {
            for (const std::string& name : argument.tensors) readers_[name].push_back(index);
        }
    }
    for (const auto& [instruction, origin] : method.origins) {
        for (const int node : origin.nodes) owners_[node] = instruction;
    }
}

int RecordIndex::producerOf(const std::string& tensor) const {
    const auto found = producers_.find(tensor);
    return found == producers_.end() ? -1 : found->second;
}

bool RecordIndex::isLooseView(int node) const {
    const ExportNode& view = record_.nodes[node];
    return owners_[node] < 0 && ruleOf(view.op).is(Trait::Reshapes) && view.outputs.size() == 1 &&
           !view.arguments.empty() && view.arguments[0].tensors.size() == 1 &&
           producerOf(view.arguments[0].tensors[0]) < node;
}

std::string RecordIndex::sourceOfViews(std::string tensor) const {
    for (int node = producerOf(tensor); node >= 0 && isLooseView(node); node = producerOf(tensor))
        tensor = record_.nodes[node].arguments[0].tensors[0];
    return tensor;
}

RecordIndex::Leaving RecordIndex::follow(const std::string& tensor, int instruction) const {
    Leaving result{tensor, {}, record_.mutations.contains(tensor) || std::ranges::count(record_.outputs, tensor) > 0};
    std::set<int> views;
    for (std::vector pending = {tensor}; !pending.empty();) {
        const auto readers = readers_.find(pending.back());
        pending.pop_back();
        for (const int reader : readers == readers_.end() ? std::span<const int>() : readers->second) {
            if (owners_[reader] == instruction) continue;
            result.leaves = true;
            if (owners_[reader] >= 0) result.readers.insert(owners_[reader]);
            if (isLooseView(reader) && views.insert(reader).second) pending.push_back(record_.nodes[reader].outputs[0]);
        }
    }
    return result;
}

std::vector<std::string> RecordIndex::outputsOf(const Dataflow& calls, const Run& run, int step) const {
    const int instruction = run.steps[step].instruction;
    // A partition returns its results in the order in which it holds their ops, which settles what readers do not.
    std::vector<Leaving> free;
    for (const int node : method_.origins.at(instruction).lowered) {
        for (const std::string& name : record_.nodes[node].outputs) {
            if (Leaving each = follow(name, instruction); each.leaves) free.push_back(std::move(each));
        }
    }
    const std::vector<ValueId>& outputs = calls.steps[step].outputs;
    std::vector<std::set<std::string>> named(outputs.size());
    std::vector<std::set<int>> readers(outputs.size());
    for (std::size_t i = 0; i < calls.outputs.size() && calls.outputs.size() == record_.outputs.size(); ++i) {
        const Value* value = calls.outputs[i] ? &calls.values[calls.viewSource(calls.outputs[i])] : nullptr;
        if (value && value->step == step) named[value->slot].insert(sourceOfViews(record_.outputs[i]));
    }
    for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
        for (const auto& [id, seen] : calls.readersOf(outputs[slot])) {
            const Node& reader = calls.nodes[id];
            if (reader.recorded || reader.role == Node::Role::Partition)
                readers[slot].insert(run.steps[reader.step].instruction);
            for (std::size_t k = 0;
                 reader.recorded && k < std::min(reader.arguments.size(), reader.recorded->arguments.size()); ++k) {
                const std::vector<ValueId>& values = reader.arguments[k].values;
                const std::vector<std::string>& names = reader.recorded->arguments[k].tensors;
                for (std::size_t item = 0; item < values.size() && values.size() == names.size(); ++item) {
                    if (values[item] == seen) named[slot].insert(sourceOfViews(names[item]));
                }
            }
        }
    }
    std::vector<std::string> chosen(outputs.size());
    const auto assign = [&](auto test) {
        for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
            if (!chosen[slot].empty()) continue;
            const auto found = std::ranges::find_if(free, [&](const Leaving& each) {
                return test(slot, each) && canBe(calls.values[outputs[slot]].tensor, each.name, record_);
            });
            if (found != free.end()) chosen[slot] = found->name, free.erase(found);
        }
    };
    assign([&](std::size_t slot, const Leaving& each) { return named[slot].contains(each.name); });
    assign([&](std::size_t slot, const Leaving& each) { return readers[slot] == each.readers; });
    assign([](std::size_t, const Leaving&) { return true; });
    return std::ranges::count(chosen, std::string()) == 0 ? chosen : std::vector<std::string>();
}

}  // namespace etscope
