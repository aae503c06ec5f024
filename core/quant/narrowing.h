#pragma once

#include "core/quant/quant.h"

namespace etscope {

/// A range that clips a tensor's rare values, for finer steps among the rest.
struct Narrowing {
    QuantChange change;
    double harmLeft = 1;  ///< as a share of what the quantiser did alone before
};

/// Searches the noisiest activations for narrower ranges, on the runs in that order. docs/methods.md gives the method.
std::vector<Narrowing> narrowRanges(const QuantReport& report, std::span<const std::size_t> order, Progress& progress);

}  // namespace etscope
