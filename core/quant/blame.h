#pragma once

#include "core/quant/local_faults.h"
#include "core/quant/pricing.h"

namespace etscope {

/// Decides which quantisers are at fault, and simulates their cures. It fills in what the layers cost, and the report's
/// sound figures. The layers, faults and tallies are in the order of the model's quantisers.
void blameQuantisers(QuantReport& report, std::vector<std::optional<LocalFault>> faults, std::span<const Tally> tallies,
                     Pricing& pricing, Progress& progress);

/// Names a layer after that op.
void placeLayer(const QuantReport& report, QuantLayer& layer, NodeId op);

}  // namespace etscope
