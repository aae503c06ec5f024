#include "core/formats/executorch/graph_rewrites.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace etscope {
namespace {

using Renaming = std::unordered_map<std::string, std::string>;

void applyRenaming(std::string& name, const Renaming& renaming) {
    if (const auto found = renaming.find(name); found != renaming.end()) name = found->second;
}

void renameArguments(ExportNode& node, const Renaming& renaming) {
    for (ExportArgument& argument : node.arguments) {
        for (std::string& name : argument.tensors) applyRenaming(name, renaming);
    }
}

class Splicer {
public:
    explicit Splicer(ExportGraph& graph) : graph_(graph), taken_(graph.inputs.begin(), graph.inputs.end()) {
        for (const auto& entry : graph.tensors) taken_.insert(entry.first);
        for (const ExportNode& node : graph.nodes) {
            taken_.insert(node.name);
            taken_.insert(node.outputs.begin(), node.outputs.end());
        }
    }

    void run(std::map<int, LoweredPartition>& partitions) {
        std::vector<ExportNode> outer = std::exchange(graph_.nodes, {});
        for (int index = 0; index < std::ssize(outer); ++index) {
            renameArguments(outer[index], results_);
            const auto partition = partitions.find(index);
            if (partition == partitions.end() || !splice(outer[index], partition->second))
                graph_.nodes.push_back(std::move(outer[index]));
        }
        for (std::string& name : graph_.outputs) applyRenaming(name, results_);
        for (std::string name : std::exchange(graph_.mutations, {})) {
            applyRenaming(name, results_);
            graph_.mutations.insert(name);
        }
        graph_.mutations.merge(innerMutations_);
        for (const auto& [name, symbol] : Renaming(graph_.items)) {
            if (results_.contains(name)) graph_.items[results_[name]] = symbol;
        }
    }

private:
    /// The partition's own names are kept where they are free, since they are those from before lowering.
    void claim(const std::string& name, Renaming& names) {
        if (names.contains(name)) return;
        std::string unique = name;
        while (!taken_.insert(unique).second) unique = fmt::format("{}_p{}", name, ++suffixes_[name]);
        names[name] = unique;
    }

    bool splice(const ExportNode& call, LoweredPartition& partition) {
        ExportGraph& inner = partition.graph;
        // A buffer that the backend keeps to itself is no result of the call.
        const std::vector<std::string>& results =
            partition.results.size() == call.outputs.size() ? partition.results : inner.outputs;
        if (call.arguments.size() != inner.inputs.size() || results.size() != call.outputs.size()) return false;
        Renaming names = {{"", ""}};
        for (std::size_t i = 0; i < inner.inputs.size(); ++i) {
            if (call.arguments[i].tensors.size() == 1) names.emplace(inner.inputs[i], call.arguments[i].tensors[0]);
        }
        for (const auto& [name, key] : inner.weights) {
            const auto shared = graph_.weights.find(name);
            if (shared != graph_.weights.end() && shared->second == key) {
                names[name] = name;
            } else {
                claim(name, names);
            }
            graph_.weights[names[name]] = key;
        }
        for (ExportNode& node : inner.nodes) {
            renameArguments(node, names);
            for (std::string& name : node.outputs) {
                claim(name, names);
                applyRenaming(name, names);
            }
            claim(node.name, names);
            applyRenaming(node.name, names);
            graph_.nodes.push_back(std::move(node));
        }
        for (const auto& [name, unique] : names) {
            if (inner.tensors.contains(name)) graph_.tensors.emplace(unique, inner.tensors[name]);
            if (inner.dynamic.contains(name)) graph_.dynamic.emplace(unique, inner.dynamic[name]);
            if (inner.items.contains(name)) graph_.items.emplace(unique, inner.items[name]);
            if (inner.mutations.contains(name)) innerMutations_.insert(unique);
        }
        for (std::size_t i = 0; i < results.size(); ++i) {
            std::string& result = results_[call.outputs[i]];
            result = results[i];
            applyRenaming(result, names);
        }
        graph_.mutated.merge(inner.mutated);
        std::ranges::move(inner.partitionWeights, std::back_inserter(graph_.partitionWeights));
        return true;
    }

    ExportGraph& graph_;
    std::unordered_set<std::string> taken_;
    std::unordered_map<std::string, int> suffixes_;
    std::unordered_set<std::string> innerMutations_;
    Renaming results_;  ///< from what the outer graph calls a partition's result to its name inside
};

}  // namespace

void splicePartitions(ExportGraph& graph, std::map<int, LoweredPartition> partitions) {
    if (!partitions.empty()) Splicer(graph).run(partitions);
}

void unwrapFunctionalised(ExportNode& node, std::string op) {
    constexpr std::string_view suffix = "_base_index";
    const auto bases = std::ranges::find(node.arguments, "_all_bases", &ExportArgument::name);
    std::vector<ExportArgument> kept;
    std::vector<ExportArgument> written;
    for (const ExportArgument& argument : std::span(node.arguments).subspan(1)) {
        const std::string& name = argument.name;
        const auto* index = std::get_if<std::int64_t>(&argument.literal);
        if (!name.starts_with('_')) {
            kept.push_back(argument);
        } else if (name.size() > suffix.size() && name.ends_with(suffix) && index && bases != node.arguments.end() &&
                   *index >= 0 && *index < std::ssize(bases->tensors)) {
            written.push_back({name.substr(1, name.size() - suffix.size() - 1), {}, {bases->tensors[*index]}});
        } else if (name != "_all_bases" && !name.ends_with("_alias")) {
            return;  // it writes through a view, which no plain call can say
        }
    }
    // Their places in the signature are not saved. In ExecuTorch's ops they follow the leading tensors.
    kept.insert(std::ranges::find_if(kept, [](const ExportArgument& each) { return each.tensors.empty(); }),
                written.begin(), written.end());
    node.arguments = std::move(kept);
    node.op = std::move(op);
    if (node.outputs.size() > std::max<std::size_t>(written.size(), 1) && node.outputs[0].ends_with("_unused_0"))
        node.outputs.erase(node.outputs.begin());
}

}  // namespace etscope
