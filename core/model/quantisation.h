#pragma once

#include "core/model/graph.h"

namespace etscope {

/// Gives each integer tensor the scale and zero point of the op that quantises or dequantises it, and sets the
/// quantisation step of those tensors and of their dequantised forms.
void attachQuantisation(Graph& graph);

/// What the node gives, as a view of the stored integers, if it dequantises a stored weight.
std::optional<Tensor> dequantisedWeight(const Graph& graph, NodeId node);

}  // namespace etscope
