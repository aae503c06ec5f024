#pragma once

#include "core/quant/quant.h"
#include "core/quant/tally.h"

namespace etscope {

/// The most that activations are quantised to.
constexpr int wideBits = 16;

/// What one quantiser's own values say of it, whatever that does to the outputs.
struct LocalFault {
    Cause cause;       ///< it has a cure only if that is a change to the model
    QuantChange cure;  ///< its layer is not set
    /// The range is right, and only a finer grid would help. That is a fault only where it outweighs all else.
    bool inherent = false;
};

/// Fills in the figures that need no what-if run, and says whether the quantiser is unsound.
std::optional<LocalFault> examineQuantiser(const Graph& graph, const Quantiser& quantiser, const Tally& tally,
                                           QuantLayer& layer);

/// For a quantiser that is sound by its own values, and yet ruins the outputs: a range that holds all of its values,
/// if it clips any.
std::optional<LocalFault> slightClipping(const Quantiser& quantiser, const QuantLayer& layer);
/// The fault of a quantiser that ruins the outputs although no other range would help.
LocalFault tooFewLevels(const Tally& tally, const QuantLayer& layer);

/// Whether a layer's range has 0 in the middle.
bool isSymmetric(const QuantLayer& layer);
Cure cureOf(const QuantChange& change, bool isWeight);
/// The setting that simulates a change. Throws an Error for a weight whose floats are not known.
Setting settingFor(const Quantiser& quantiser, const QuantChange& change);
/// For a weight whose floats are not known: its stored values, moved by as much as sound rounding would have.
Setting ditheredWeights(const Graph& graph, const Quantiser& quantiser);

}  // namespace etscope
