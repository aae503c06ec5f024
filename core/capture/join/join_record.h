#pragma once

#include <string>

#include "core/capture/capture.h"

namespace etscope {

/// Why `record` was not made with the capture's program; empty if it may have been.
/// Throws an Error if the record is damaged.
std::string recordMisfit(const Capture& capture, const Record& record);

/// Ties each instruction to its nodes in `capture.record`, and corrects the delegates' output counts in `program`,
/// which is `capture.program` or null.
void joinRecord(Capture& capture, Program* program);

}  // namespace etscope
