#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/formats/literal.h"
#include "core/formats/source.h"
#include "core/tensor/tensor.h"

namespace etscope {

struct ExportArgument {
    std::string name;
    Literal literal;                   ///< dtypes are given in the numbering of DType
    std::vector<std::string> tensors;  ///< an empty name is None
    bool isTensorList = false;
};

struct ExportNode {
    std::string op;  ///< "aten::add.Tensor"
    std::vector<ExportArgument> arguments;
    std::vector<std::string> outputs;
    std::int64_t handle = 0;  ///< 0 if it has none
    Source source;
};

/// A graph as PyTorch exported it, before delegation. Equal tensor names are its edges.
struct ExportGraph {
    std::vector<ExportNode> nodes;                    ///< in execution order, with those of branch and loop bodies last
    std::unordered_map<std::string, Tensor> tensors;  ///< descriptions; a symbolic size has its example value
    std::unordered_set<std::string> dynamic;          ///< the tensors with a symbolic size
    std::vector<std::string> inputs;                  ///< the user's, in order; empty names for scalars
    std::vector<std::string> outputs;
    std::unordered_map<std::string, std::string> weights;  ///< tensor name to key in the saved weights
    std::unordered_set<std::string> mutated;               ///< keys of buffers that the graph updates
    std::unordered_set<std::string> mutations;             ///< the tensors that become those buffers' new values
};

/// Reads the graph JSON of any ETRecord. Throws an Error that gives the cause.
ExportGraph readExportGraph(std::string_view json);

}  // namespace etscope
