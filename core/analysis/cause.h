#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/analysis/replay/array.h"

namespace etscope {

/// The indices from `begin` up to `end` along every axis.
struct Box {
    Shape begin;
    Shape end;
};

/// What kind of fault a residual looks like.
struct Cause {
    std::string name = "unknown";  ///< stable: scripts test it
    std::string evidence;          ///< a clause in lower case
    std::vector<Box> region;       ///< where the fault lies, if it is local
};

/// Tests each known kind of fault against the difference between `actual` and `expected`, allowing for the latter's
/// noise. `dtype` is that of the actual tensor, whose values are the stored ones.
Cause nameCause(const Array& expected, std::span<const double> actual, DType dtype);

}  // namespace etscope
