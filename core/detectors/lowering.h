#pragma once

#include "core/detectors/evidence.h"

namespace etscope {

/// Holds the target's compiled graphs against its ETRecord, in one run of each method. Where they compute different
/// things, the expected outputs say which is right. docs/methods.md gives the method.
LoweringEvidence examineLowering(const Comparison& comparison, Progress& progress);

}  // namespace etscope
