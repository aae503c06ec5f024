#pragma once

#include <cstddef>
#include <span>

// For long rows of scores.
namespace etscope {

/// The first position from `first` on with a score above `least`, or the end.
std::size_t firstAbove(std::span<const float> scores, std::size_t first, float least);

/// KL(softmax(a) || softmax(b)), given the largest of each, to about five digits. It is not finite if a score is NaN,
/// or is infinite on one side alone.
double quickDivergence(std::span<const float> a, std::span<const float> b, float topA, float topB);

/// Writes exp(score - largest) for each, and returns the largest. Unless all are numbers and that is finite, it writes
/// nothing and returns NaN.
double shiftedExponentials(std::span<const double> scores, double* out);

}  // namespace etscope
