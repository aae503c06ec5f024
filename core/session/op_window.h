#pragma once

#include <string>

#include "core/model/graph.h"

// The window that a convolution or a pooling op slides over its input, as "3×3, stride 2, dilation 2, 4 groups".
// It is empty for any other op.
namespace etscope {

struct ExportGraph;

std::string windowOf(const Graph& graph, const Node& node);
/// For an op that only the ETRecord has.
std::string windowOf(const ExportGraph& record, const ExportNode& node);

}  // namespace etscope
