#pragma once

#include <string_view>
#include <vector>

#include "core/model/graph.h"

namespace etscope {

/// Why two ops are taken to be the same, from surest to least sure.
enum class MatchBasis { Manual, Instruction, Handle, Source, Dataflow, Order, Values, Name };

std::string_view nameOf(MatchBasis basis);
/// "the same module and source line", and so on.
std::string_view describe(MatchBasis basis);

struct Match {
    int reference = -1;
    int target = -1;
    MatchBasis basis = MatchBasis::Order;
    /// One side has a batch norm folded into this op, so its result stands for the batch norm's.
    bool folded = false;
};

/// How two graphs correspond. Many of one side can match one of the other.
struct Alignment {
    std::vector<Match> nodes;    ///< the same op, seen or hidden in a partition
    std::vector<Match> values;   ///< outputs of steps that should hold the same numbers
    std::vector<Match> weights;  ///< constants that matched ops read
    /// Results that should hold the same numbers, of which at least one lies inside a partition.
    std::vector<Match> inner;
    /// For each target value, the reference value that it stands for, seen or not; else -1.
    std::vector<ValueId> counterparts;
};

/// Whether two matched nodes do the same work though no tensor of theirs can be compared: one is inside a partition,
/// or has a batch norm folded in.
inline bool isHidden(const Match& nodes, const Graph& reference, const Graph& target) {
    return nodes.folded || reference.nodes[nodes.reference].role == Node::Role::Inner ||
           target.nodes[nodes.target].role == Node::Role::Inner;
}

/// The largest stored weight that a node reads, looking through ops on constants. None if it reads none.
ValueId weightOf(const Graph& graph, const Node& node);

/// Takes time about linear in the size of the graphs. docs/methods.md gives the method.
Alignment align(const Graph& reference, const Graph& target);

}  // namespace etscope
