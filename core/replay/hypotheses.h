#pragma once

#include "core/base/budget.h"
#include "core/base/cause.h"
#include "core/replay/trial.h"

// Guesses at what a wrong op computed instead. One counts only if replaying it leaves nothing but rounding.
namespace etscope {

struct Explanation {
    std::vector<NodeId> nodes;  ///< those that do it; the first is blamed
    Cause cause;
};

struct Explanations {
    std::vector<Explanation> found;
    bool overBudget = false;  ///< some guesses were not tried
};

/// Tries the variants of each of `candidates`, and other memory orders of their tensors, one op or one kind of op at a
/// time. Gives all that fit, each node once. A large partition is tried only as far as the budget goes.
Explanations explain(const Trial& trial, const std::vector<NodeId>& candidates, const Budget& budget);

/// Where a function is steep, a step in its input makes so much noise that a coarse table hides in it. This marks an
/// output of a trial as wrong if it is far closer to what such a table gives than to the graph.
void holdToTables(Trial& trial);

/// Those of `candidates` where a naive kernel would lose enough to explain a relative error of that size, and a careful
/// one far less.
std::vector<NodeId> unstableAmong(const Trial& trial, const std::vector<NodeId>& candidates, double error);

}  // namespace etscope
