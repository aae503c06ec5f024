#pragma once

#include "core/profile/time_profile.h"

// The stages by which a TimeProfile is filled, in their order.
namespace etscope {

/// Sorts a capture's runs into profiles, and sets each one's method, name, phase and runs.
std::vector<TimeProfile> groupRuns(const Capture& capture, const ProfileOptions& options);

/// Adds the layers and their groups, in the order of their execution. `graph` is that of a typical run.
void addLayers(TimeProfile& profile, const Graph& graph, const BackendWork& work);

struct OpCost {
    std::optional<double> macs;
    std::optional<double> bytes;
    bool weightsOnly = false;
};

/// Whether the run may have had other sizes than the graph has, because it chose them and logged none.
bool hidesSizes(const Graph& graph);
/// `result` is the value that the op is known to write, after what is fused into it.
OpCost costOf(const Graph& graph, const Node& node, ValueId result, bool sizesHidden);

/// Sets each layer's `like`, and adds the advice. `ops` is a typical run, and `calls` the same with each delegate call
/// as one node.
void advise(TimeProfile& profile, const Graph& ops, const Graph& calls);

/// Adds what holds the planned memory at its peak, and what would lower that.
void adviseOnMemory(TimeProfile& profile, const Graph& calls);

/// For each attention that is spelt out as two products and a softmax, the nodes from the first product to the second.
std::vector<std::vector<NodeId>> spelledAttentions(const Graph& graph);

}  // namespace etscope
