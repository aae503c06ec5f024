#pragma once

#include "core/model/graph.h"

// What a run with sizes of its own needs worked out before it can be simulated. Each function throws an Error if that
// cannot be done, and needs the sizes of all that comes before.
namespace etscope {

/// The shapes of a node's results, of which the last stands for any further ones.
std::vector<Shape> shapesOfResults(const Graph& graph, const Node& node);

/// A small tensor that follows from the inputs in a few ops, as a position in a cache does.
Tensor smallResult(const Graph& graph, ValueId value);

}  // namespace etscope
