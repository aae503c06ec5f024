#pragma once

#include <optional>
#include <vector>

#include "core/base/cause.h"
#include "core/replay/trial.h"

// A bias is stored as int32, in steps of the input's scale times the weight's. Where a channel's weights are all but
// zero, it fills that range, and what a device then makes of the sum is its own affair.
namespace etscope {

/// The channels of a quantised product whose bias all but fills int32. Empty for any other node.
std::vector<std::int64_t> channelsWithFullBias(const Graph& graph, const Node& node);

/// The cause, if an output that comes straight from that node is wrong in those channels alone.
std::optional<Cause> fullBiasCause(const Graph& graph, const Node& node, const TrialOutput& output);

}  // namespace etscope
