#pragma once

#include "core/base/table.h"
#include "core/diagnosis/diagnosis.h"

// Which of XNNPACK's kernels ran on each side.
namespace etscope {

class JsonWriter;

/// The kinds of operator for which the sides ran other kernels, or with `everything` all kinds.
Table kernelTable(const Comparison& comparison, bool everything);
/// The field `kernels`.
void writeKernels(JsonWriter& out, const Comparison& comparison);
/// For each suspect, the kernel that it ran as on the target, or nothing.
std::vector<std::string> suspectKernels(const Diagnosis& diagnosis);

}  // namespace etscope
