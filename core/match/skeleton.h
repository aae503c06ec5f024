#pragma once

#include <vector>

#include "core/match/match.h"

namespace etscope {

/// A graph without what backends and quantisers add and remove: casts, views, quantise and dequantise ops, and batch
/// norms that can be folded. The values that such ops make belong to the family of the value they started from.
struct Skeleton {
    /// Unless both graphs have dataflow, every op outside a partition is kept, but for foldable batch norms.
    Skeleton(const Graph& source, const Graph& other);

    const Graph& graph;
    bool hasDataflow;
    std::vector<int> core;    ///< the nodes that are kept, in order
    std::vector<int> root;    ///< by value: the first of its family
    std::vector<int> stage;   ///< by value: the root, or the output of the batch norm that it comes after
    std::vector<int> normed;  ///< by root: the output of its foldable batch norm, or -1

    // What has been matched so far.
    std::vector<int> partnerNode;   ///< by node
    std::vector<int> partnerRoot;   ///< by root
    std::vector<MatchBasis> basis;  ///< by root

    /// The root's value after any foldable batch norm.
    int finalValue(int rootValue) const { return normed[rootValue] >= 0 ? normed[rootValue] : rootValue; }
};

/// Turns matched roots into matched values and weights, and adds the nodes that the skeletons left out.
void pairFamilies(const Skeleton& reference, const Skeleton& target, Alignment& alignment);

}  // namespace etscope
