#pragma once

#include "core/quant/simulated_method.h"

namespace etscope {

/// What one quantiser's own values say of it, whatever that does to the outputs.
struct LocalFault {
    Cause cause;
    QuantChange cure;  ///< its layer is not set
    /// The range is right, and only a finer grid would help. That is a fault only where it outweighs all else.
    bool inherent = false;
};

/// Fills in the figures that need no what-if run, and says whether the quantiser is unsound.
std::optional<LocalFault> examineQuantiser(const SimulatedMethod& model, const Quantiser& quantiser, QuantLayer& layer);

/// Throws an Error for a weight whose floats are not known.
Setting settingFor(const Quantiser& quantiser, const QuantChange& change);
/// For a weight whose floats are not known: its stored values, moved by as much as sound rounding would have.
Setting ditheredWeights(const Graph& graph, const Quantiser& quantiser);

}  // namespace etscope
