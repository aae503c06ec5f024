#pragma once

#include <span>
#include <vector>

#include "core/model/graph.h"

namespace etscope {

/// Marks those of `nodes` that a device works out without any loss: the ops of 8 bits that TOSA lays down bit for bit,
/// with their quantisers. Such a quantiser differs from the graph's only for a value that lies on a tie. The last one
/// before a partition's output or a target is never among them, since Arm allows an NPU a step there.
std::vector<bool> exactNodesAmong(const Graph& graph, std::span<const NodeId> nodes, std::span<const ValueId> targets);

}  // namespace etscope
