#pragma once

#include "core/model/graph.h"
#include "core/model/model.h"

namespace etscope {

/// A tensor that a method computes or is given, and that it can be made to return.
struct TapSite {
    ValueId value;  ///< in the method's graph
    OpId op;        ///< that gives it; its instruction is -1 for an input
    /// The ops that are fused into `op`, and have no result of their own to return.
    std::vector<InnerId> fused;
    int input = -1;
    Tensor layout;  ///< at its largest
    std::vector<std::uint8_t> order;
    bool bounded = false;

    /// For a tensor in planned memory: its id in the program, and then those of its views. Else empty.
    std::vector<int> planned;
    std::int64_t inner = 0;  ///< for one inside a partition, its id in the backend's graph
};

/// The sites of a method, in the order in which it computes them. `graph` is that of its planned run.
std::vector<TapSite> tapSitesOf(const Graph& graph);

}  // namespace etscope
