#pragma once

#include "core/detectors/evidence.h"

namespace etscope {

/// Simulates the runs from their inputs, with and without what float16 or bfloat16 does to each result. A run that has
/// outputs gets a suspect only if that accounts for them. docs/programs.md gives the method.
DryRunEvidence examineDryRuns(const Study& study, std::span<const RunId> runs, const Budget& budget,
                              Progress& progress);

}  // namespace etscope
