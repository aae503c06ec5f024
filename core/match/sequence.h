#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace etscope {

/// Pairs equal keys of two sequences, in order, as a diff would. It looks a few hundred keys ahead, so the cost is
/// linear, and the result is a longest common subsequence wherever the edits are shorter than that.
std::vector<std::pair<int, int>> alignSequences(const std::vector<std::uint64_t>& a,
                                                const std::vector<std::uint64_t>& b);

}  // namespace etscope
