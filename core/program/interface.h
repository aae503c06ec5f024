#pragma once

#include "core/formats/executorch/literal.h"
#include "core/formats/executorch/program.h"

// What a program offers to an app, and asks of a runtime.
namespace etscope {

/// What a method with no instructions returns: one number, flag or text, or a list of numbers. Nothing for any other
/// method, and for a tensor too large to show.
std::optional<Literal> constantOf(const Method& method);
/// The same as integers, for the method of that name. Empty if there is none.
std::vector<std::int64_t> constantIntegers(const Program& program, std::string_view name);

/// "float32[1, 3, 224, 224], channels-last", "int64 up to [1, 128]", or "int".
std::string describePort(const ProgramValue& value);
/// "contiguous", "channels-last", or the order of its axes.
std::string orderName(const Tensor& tensor);

/// Each once, sorted.
std::vector<std::string> kernelsOf(const Program& program);
std::vector<std::string> backendsOf(const Program& program);

}  // namespace etscope
