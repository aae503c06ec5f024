#pragma once

#include "core/detectors/evidence.h"

namespace etscope {

/// Holds the target's edge graph against the model itself: against the graph that PyTorch exported, op by op, and
/// against the outputs that the model gave before any pass. docs/verdicts.md gives the method.
ExportEvidence examineExport(const Comparison& comparison, Progress& progress);

}  // namespace etscope
