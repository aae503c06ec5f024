#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/formats/executorch/literal.h"
#include "core/formats/executorch/source.h"
#include "core/tensor/tensor.h"

namespace etscope {

struct ExportArgument {
    std::string name;
    Literal literal;                   ///< dtypes are given in the numbering of DType
    std::vector<std::string> tensors;  ///< an empty name is None
    bool isTensorList = false;
    /// Where the literal is computed at run time: an expression for it, or for each item of its list.
    std::vector<std::string> expressions;
    bool isIntegerList = false;
};

struct ExportNode {
    std::string name;  ///< "aten_add_tensor_3", which is unique in its graph
    std::string op;    ///< "aten::add.Tensor"
    std::vector<ExportArgument> arguments;
    std::vector<std::string> outputs;
    std::int64_t handle = 0;  ///< 0 if it has none
    Source source;
    std::string lineage;  ///< JSON: the nodes that it descends from, pass by pass
    /// It comes from a compiled graph that does not keep the name or the arguments that the exporter gave the op.
    bool respelled = false;
};

/// A graph as PyTorch exported it, before delegation. Equal tensor names are its edges.
struct ExportGraph {
    std::vector<ExportNode> nodes;                    ///< in execution order, with those of branch and loop bodies last
    std::unordered_map<std::string, Tensor> tensors;  ///< descriptions; a symbolic size has its example value
    /// For each tensor with a symbolic size, an expression for each axis, such as "2*s0".
    std::unordered_map<std::string, std::vector<std::string>> dynamic;
    std::unordered_map<std::string, std::string> items;  ///< tensor name to the symbol that stands for its one element
    std::vector<std::string> inputs;                     ///< the user's, in order; empty names for scalars
    std::vector<std::string> outputs;
    std::unordered_map<std::string, std::string> weights;  ///< tensor name to key in the saved weights
    std::unordered_set<std::string> mutated;               ///< keys of buffers that the graph updates
    std::unordered_set<std::string> mutations;             ///< the tensors that become those buffers' new values
    /// In a graph that was saved after lowering, the weights that its partitions took along: torch.save files in
    /// base64.
    std::vector<std::string> partitionWeights;
};

/// Reads the graph JSON of any ETRecord. A delegate call is replaced by the ops of its partition, and a call of
/// `auto_functionalized` by the op that it wraps. Throws an Error that gives the cause.
ExportGraph readExportGraph(std::string_view json);

/// The name of the node that a node descends from, in the graph with that id. Empty if that is not known.
std::string ancestorOf(const ExportNode& node, std::int64_t graphId);

}  // namespace etscope
