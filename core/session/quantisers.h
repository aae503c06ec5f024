#pragma once

#include "core/quant/quant.h"
#include "core/session/document.h"
#include "core/session/viewpoint.h"

namespace etscope {

/// Every quantiser of the target, ranked. That takes many runs of the model, so it is done once for a pair of
/// captures, from any thread. Throws an Error if nothing can be simulated.
std::shared_ptr<const QuantReport> rankedQuantisers(const Document& document, Progress& progress);
/// The ranking that rankedQuantisers() has made already, or else what the comparison found, which may be null.
std::shared_ptr<const QuantReport> knownQuantisers(const Document& document);

/// The row whose result shows a layer's effect, and that of the op whose output or weight it quantises. Each may be -1.
std::array<int, 2> rowsOfLayer(const Document& document, const QuantLayer& layer);
/// The layer of the likeliest suspect that is a quantiser, or else the costliest with a fault; null if none has one.
const QuantLayer* layerToCure(const Document& document, const QuantReport& report);
/// Names a layer across reloads.
std::string keyOfLayer(const QuantLayer& layer);
/// The changes that the user's trials stand for. Trials of layers that the report lacks are left out.
std::vector<QuantChange> changesOf(const QuantReport& report, const std::vector<QuantTrial>& trials);

}  // namespace etscope
