#pragma once

#include "core/model/graph.h"

namespace etscope {

using Range = std::array<double, 2>;

/// The nodes that together round one tensor to a grid and back.
struct Quantiser {
    bool isWeight = false;
    std::vector<NodeId> quantise;    ///< none for a weight that is stored as integers
    std::vector<NodeId> dequantise;  ///< none for a packed embedding, which `owner` unpacks itself
    std::vector<ValueId> integers;   ///< all that lie between those
    ValueId stored;                  ///< a weight, as the program or the record has it
    NodeId owner;                    ///< gives the tensor or uses the weight; none for a method's input
    std::vector<NodeId> neighbours;  ///< the ops that a backend computes on those integers

    double lowest = 0;  ///< the integers' limits
    double highest = 0;
    bool dynamic = false;
    std::shared_ptr<const Quantisation> parameters;  ///< null if they are dynamic or packed
    /// A quantiser may stand in for a ReLU or ReLU6 that was dropped, and must then go on clamping in float.
    Range clamps = {-INFINITY, INFINITY};
    Tensor floats;  ///< a weight before it was quantised; has no data if that is not known

    int bits() const;
    double steps() const { return highest - lowest; }
    std::size_t levels() const { return static_cast<std::size_t>(std::max(1.0, steps() + 1)); }
    /// Whether it is static, with one sound scale for the whole tensor.
    bool hasOneScale() const;
    /// The nodes that do the rounding or undo it. There is at least one.
    std::vector<NodeId> nodes() const;
};

/// A graph's quantisers, in order. Biases of 32 bits are left out.
std::vector<Quantiser> findQuantisers(const Graph& graph);

/// Gives each weight the floats that `reference` has for it, with any batch norm folded in as in the target.
void findFloatWeights(std::vector<Quantiser>& quantisers, const Graph& reference, const Graph& target);

}  // namespace etscope
