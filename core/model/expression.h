#pragma once

#include <functional>
#include <string_view>

#include "core/model/dataflow.h"

namespace etscope {

/// Adds scalars that work out one of an ETRecord's expressions, such as "(s0 - 1)//2 + 1", and returns the last.
/// `symbol` gives the scalar for a name. What cannot be read gives a scalar that is never known.
int compileExpression(std::string_view text, Dataflow& flow, const std::function<int(std::string_view)>& symbol);

}  // namespace etscope
