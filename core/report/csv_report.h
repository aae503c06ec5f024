#pragma once

#include <string>

#include "core/compare/comparison.h"

// Tables of ops for spreadsheets: full precision, times in ticks, and empty cells for what is not known.
namespace etscope {

/// One row for each pair of tensors, or of ops that have none.
std::string comparisonCsv(const Comparison& comparison);

}  // namespace etscope
