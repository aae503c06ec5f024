#pragma once

#include <cstddef>
#include <cstdint>

#include <optional>
#include "core/tensor/tolerance.h"

namespace etscope {

/// Sums and maxima over pairs of finite values.
struct BlockTotals {
    double absError = 0;
    double squaredError = 0;
    double relError = 0;
    double squaredReference = 0;
    double squaredTarget = 0;
    double product = 0;
    double maxAbs = 0;
    double maxRel = 0;
    double passingAtol = 0;
    double passingRtol = 0;
    std::int64_t mismatches = 0;
    std::int64_t zeroReferences = 0;
};

/// Every instruction set adds in this many lanes, in the same order, so that all give the same bits.
constexpr std::size_t diffLanes = 4;

/// `count` must be a multiple of diffLanes. If any value is not finite, neither is `squaredError`.
BlockTotals diffBlock(const double* reference, const double* target, std::size_t count, const Tolerance& tolerance);

/// The lanes in which quickDiffBlock() adds, on every instruction set.
constexpr std::size_t quickLanes = 16;

/// Gives the totals of diffBlock() in float32, for values that it holds exactly. The counts are exact, the smallest
/// passing tolerances err on the large side, and the rest is right to about one part in a million.
/// Nothing if that cannot be promised: a value is not finite, squares leave float32's range, or an error is too close
/// to its tolerance to call. The pointers may have any alignment; `count` must be a multiple of quickLanes.
std::optional<BlockTotals> quickDiffBlock(const std::uint8_t* reference, const std::uint8_t* target, std::size_t count,
                                          const Tolerance& tolerance);

}  // namespace etscope
