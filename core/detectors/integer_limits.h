#pragma once

#include "core/detectors/program_faults.h"

namespace etscope {

/// Warns of what an NPU's integers cannot hold, from the export alone: a table that is too coarse, and, if the weights
/// are read, a bias that fills its range.
void checkIntegerLimits(const Capture& capture, Weights weights, Findings& findings);

}  // namespace etscope
