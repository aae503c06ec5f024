#pragma once

#include "core/report/bug_report.h"

namespace etscope {

/// Writes into `folder` what shows the fault of reportedSuspect() with NumPy alone: op.json, the tensors as .npy, and
/// reproduce.py. It writes nothing if there is no such op. Throws an Error.
void writeReproducer(const Diagnosis& diagnosis, const MarkedOp& marked, const Path& folder, bool strip = false,
                     Progress& progress = Progress::ignored());

}  // namespace etscope
