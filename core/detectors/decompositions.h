#pragma once

#include <functional>
#include <vector>

#include "core/formats/executorch/export_graph.h"
#include "core/model/graph.h"

namespace etscope {

/// One op of the model as PyTorch exported it, and what the edge graph has in its place.
struct Decomposition {
    const ExportNode* exported = nullptr;
    Operation operation;          ///< its values count in `tensors`
    std::vector<Tensor> tensors;  ///< descriptions of its inputs, and last of its result
    std::vector<ValueId> inputs;  ///< the edge graph's value for each of those inputs
    std::vector<NodeId> nodes;    ///< the edge graph's, in order
    ValueId result;

    /// What the exported op gives, if `valueOf` has the edge graph's values. Throws an Error.
    Array run(const std::function<Tensor(ValueId)>& valueOf) const;
};

/// Those of the exported ops that can be replayed, and whose nodes in the edge graph read nothing but what they read.
/// The graph must have the ops that the ETRecord lists.
std::vector<Decomposition> decompositionsOf(const Graph& graph, const ExportGraph& exported);

}  // namespace etscope
