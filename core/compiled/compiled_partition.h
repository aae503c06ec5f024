#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/base/ids.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {

/// One node of a backend's own graph, and the ops that it became.
struct BackendNode {
    std::int64_t id = 0;      ///< by which a Vulkan event names it
    std::string_view events;  ///< as in XnnpackNode
    int op = -1;              ///< the one that does its work; none if it only changes the order in memory
    int clamp = -1;           ///< the activation that is fused into it
};

/// A value inside a backend's graph that the graph could also return.
struct InnerValue {
    std::int64_t id = 0;  ///< in the backend's own graph
    std::string tensor;   ///< its name among the lifted ones
    DType dtype = DType::Float32;
    bool channelsLast = false;
};

/// What a backend compiled for one delegate call, lifted into ops of the op table. docs/methods.md gives the method.
struct CompiledPartition {
    /// Its inputs and outputs are the call's, in order, and its weights have their data in `tensors`. A node with no
    /// output works out a number, which expressions know by the node's name.
    ExportGraph graph;
    std::unordered_map<std::string, double> steps;  ///< of the weights that were integers, and are lifted as floats
    std::map<std::string, std::string> buffers;  ///< the weights that it changes, each with the tensor that it becomes
    std::vector<BackendNode> backendNodes;
    std::vector<InnerValue> innerValues;
    bool fixedSizes = true;  ///< else each run's follow from its inputs

    /// By node: its twin in the ETRecord's graph, or -1.
    std::vector<int> recorded;
    /// By node: its twin in the ETRecord's graph, or else a place beyond the record's nodes. None for a node that the
    /// record shows in its own way.
    std::vector<InnerId> ids;

    InnerId idOf(int node) const { return node < 0 ? InnerId() : ids[node]; }
};

}  // namespace etscope
