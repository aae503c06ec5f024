#pragma once

#include "core/formats/executorch/program.h"

// What a program offers to an app, and asks of a runtime.
namespace etscope {

/// "float32[1, 3, 224, 224], channels-last", "int64 up to [1, 128]", or "int".
std::string describePort(const ProgramValue& value);
/// "contiguous", "channels-last", or the order of its axes.
std::string orderName(const Tensor& tensor);

/// Each once, sorted.
std::vector<std::string> kernelsOf(const Program& program);
std::vector<std::string> backendsOf(const Program& program);

}  // namespace etscope
