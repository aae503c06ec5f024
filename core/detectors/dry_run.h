#pragma once

#include "core/detectors/evidence.h"

namespace etscope {

/// Simulates those of the runs that have their inputs and no op's tensors. A run that has outputs gets a suspect only
/// if the overflow accounts for them. docs/programs.md gives the method.
DryRunEvidence examineDryRuns(const Study& study, std::span<const RunId> runs, const Budget& budget,
                              Progress& progress);

}  // namespace etscope
