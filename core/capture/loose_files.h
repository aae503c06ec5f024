#pragma once

#include "core/capture/capture.h"

namespace etscope {

/// What a file may be to a program that has no dump.
enum class LooseRole : std::uint8_t { Tensors, Log, Runtime, Other };

/// Tells a file's role by its ending, and a folder's by what it holds.
LooseRole looseRoleOf(const Path& path);

/// For files that were dropped together: one program, with its inputs, a device's outputs, a log or a runtime. Nothing
/// if they are not that. Tensors are told apart by their names, or else by which they fit. Throws an Error for one that
/// could be either.
std::optional<CaptureRequest> requestOfLooseFiles(const std::vector<Path>& paths);

}  // namespace etscope
