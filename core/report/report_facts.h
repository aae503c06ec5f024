#pragma once

#include "core/base/table.h"
#include "core/compare/comparison.h"

// What a maintainer needs to set a fault up again.
namespace etscope {

/// The device, ExecuTorch's version and the backends of each side. It says what the files do not tell.
/// `tracedDevices` are those that a side names if it is a profiler's trace.
Table environmentTable(const Comparison& comparison, const std::array<std::string, 2>& tracedDevices);

/// One op's name, backend, arguments and results; for a partition, its inputs, ops and outputs.
Table opFactsTable(const Study& study, OpRef op);

}  // namespace etscope
