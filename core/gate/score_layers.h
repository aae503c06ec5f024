#pragma once

#include "core/gate/score.h"

namespace etscope {

/// The baseline's entry and the target's.
using EntryPair = std::pair<const Baseline::Entry*, const Baseline::Entry*>;

/// Whether both ran the same instructions.
bool sameOps(const EntryPair& pair);

/// Gives a score its layers and its culprit. Layers pair by their module and kind, so the program may have changed.
void compareLayers(Score& score, const std::vector<EntryPair>& pairs);

}  // namespace etscope
