#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/analysis/graph/graph.h"

namespace etscope {

/// Splices the ops that an ETRecord lists for a delegate call into a Graph under construction. It learns which graph
/// value each of the record's tensor names stands for as the steps go by.
class PartitionExpander {
public:
    /// The graph must have its inputs. Unless `enabled`, this only names the weights.
    PartitionExpander(Graph& graph, const MethodInfo& method, bool enabled);

    /// Call after adding a kernel's node.
    void noteKernel(int step);
    /// Adds a delegate call's ops, and returns the values that now hold `outputs`. If the record does not account
    /// for them, it changes nothing but the step's `whyOpaque`.
    std::optional<std::vector<int>> expand(int step, const std::vector<Tensor>& outputs);

private:
    using Names = std::unordered_map<std::string, int>;

    const std::vector<int>* nodesOf(int step) const;
    int resolve(const std::string& name, int step, Names& local, int depth);
    int addWeight(const std::string& name, const std::string& key);
    bool addNode(int index, int step, Names& local, int depth);
    std::vector<std::string> candidatesFor(const Tensor& output, const std::vector<int>& nodes,
                                           const Names& local) const;
    std::string closestTo(const Tensor& output, const std::vector<std::string>& names, const Names& local) const;

    Graph& graph_;
    const MethodInfo& method_;
    const ExportGraph& record_;
    bool enabled_;
    Names bound_;
    Names producers_;
    std::unordered_map<std::string, std::vector<int>> readers_;
    std::shared_ptr<const NamedTensors> weights_;
};

/// The ops that an ETRecord lists for a delegate call, without those that only pass values on. Empty if it lists none.
std::vector<std::string> opsInside(const Capture& capture, const Run& run, const Step& step);

}  // namespace etscope
