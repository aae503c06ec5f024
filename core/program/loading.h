#pragma once

#include "core/capture/capture.h"

// Why a runtime does not load or run a program. docs/programs.md lists what is recognised.
namespace etscope {

/// What a runtime's log says, with the op, input or backend that each error is about.
/// Throws an Error if the log cannot be read.
Findings explainLog(const Capture& capture, const Path& log);

/// The program's kernels and backends whose names these runtimes do not hold. Nothing of those is run.
/// Throws an Error if one cannot be read, or has no library of ExecuTorch.
Findings checkRuntimes(const Capture& capture, const std::vector<Path>& runtimes);

/// The program's kernels and backends whose names one runner's files do not hold. Files that are no library of
/// ExecuTorch are passed over. The backends in `supplied` need not be in them.
Findings checkRunner(const Capture& capture, const std::vector<Path>& files, const std::vector<std::string>& supplied);

/// An error with the library and the build option that mend it. `lack` is a clause such as "The runtime lacks".
Finding missingBackend(const Capture& capture, const std::string& id, std::string_view lack);
/// The errors for missing kernels, one for each library that supplies them. `lack` is as for missingBackend().
Findings missingKernels(const Capture& capture, const std::vector<std::string>& names, std::string_view lack);

}  // namespace etscope
