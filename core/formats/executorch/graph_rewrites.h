#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/formats/executorch/export_graph.h"

// Two kinds of node in an exported graph only stand for other ops. These put those ops in their place.
namespace etscope {

/// What a delegate call holds in a graph that was saved after lowering.
struct LoweredPartition {
    ExportGraph graph;
    std::vector<std::string> results;  ///< all of them, the new values of buffers too
};

/// Replaces the nodes at those indices by their partitions' nodes. Names that are taken get a suffix. A call whose
/// arguments or results do not fit its partition stays as it is.
void splicePartitions(ExportGraph& graph, std::map<int, LoweredPartition> partitions);

/// Makes a call of `auto_functionalized` into one of `op`, which writes to some of its arguments. Its outputs are its
/// results, unless they go unused, and then those arguments after the write.
void unwrapFunctionalised(ExportNode& node, std::string op);

}  // namespace etscope
