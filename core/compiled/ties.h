#pragma once

#include "core/compiled/compiled_partition.h"
#include "core/formats/executorch/graph_edges.h"

namespace etscope {

/// Whether an op does more than hand values on, round them, or choose how to.
bool doesWork(const ExportNode& node);

/// Finds the node of an ETRecord that each compiled op came from. That gives the op its name, its module and its line,
/// and plays no part in what it computes.
class RecordTies {
public:
    explicit RecordTies(const ExportGraph& record) : record_(record), edges_(record) {}

    /// Fills in `recorded` for the ops that have no twin yet. `nodes` are the record's that may be one, in order.
    /// It names the weights as the record does, and gives an op that is left the source of those that it stands for.
    void tie(CompiledPartition& partition, const std::vector<int>& nodes);
    bool isTaken(int node) const { return taken_.contains(node); }

private:
    const ExportGraph& record_;
    GraphEdges edges_;
    std::unordered_set<int> taken_;
};

}  // namespace etscope
