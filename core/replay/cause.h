#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/base/cause.h"
#include "core/ops/array.h"

namespace etscope {

/// Tests each known kind of fault against the difference between `actual` and `expected`, allowing for the latter's
/// noise. `dtype` is that of the actual tensor, whose values are the stored ones.
Cause nameCause(const Array& expected, std::span<const double> actual, DType dtype);

}  // namespace etscope
