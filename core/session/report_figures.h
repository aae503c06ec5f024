#pragma once

#include "core/report/bug_report.h"
#include "core/session/selection.h"

// What a report takes from the selection and from the artifacts.
namespace etscope {

/// The fault in the runs of a selection, which is of the row that shows it. It stays in its own run if the selection
/// has no tensors to show it by.
ReportedFault faultAsSelected(ReportedFault fault, const Selection& selection);

/// The rows of TOSA's and Vela's tables that belong to one of the target's ops.
std::vector<Section> compilerFiguresOf(const Document& document, OpRef op);
/// The artifact of a side that is a profiler's trace; null for any other side.
const Artifact* traceArtifactOf(const Document& document, Side side);

/// Whether the ranking of the quantisers leads with a fault that is not the diagnosis's.
bool quantisersDissent(const Document& document);

}  // namespace etscope
