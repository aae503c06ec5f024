#pragma once

#include "core/report/bug_report.h"

namespace etscope {

/// Writes into `folder` what shows a fault with NumPy alone: op.json, the tensors as .npy, and
/// reproduce.py. Throws an Error.
void writeReproducer(const Diagnosis& diagnosis, const ReportedFault& fault, const Path& folder, bool strip = false,
                     Progress& progress = Progress::ignored());

}  // namespace etscope
