#pragma once

#include "core/formats/executorch/literal.h"
#include "core/formats/executorch/program.h"

namespace etscope {

/// What a method with no instructions returns: one number, flag or text, or a list of numbers. Nothing for any other
/// method, and for a tensor too large to show.
std::optional<Literal> constantOf(const Method& method);
/// The integers that the constant method of that name returns. Empty if there is no such method.
std::vector<std::int64_t> constantIntegers(const Program& program, std::string_view name);

}  // namespace etscope
