#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/match/skeleton.h"

namespace etscope {

/// The relative error over a few stretches spread through two tensors of one size; infinite if either has no data.
double sampledError(const Tensor& a, const Tensor& b);

/// Finds what a result stands for on the other side when names cannot tell, as for a delegate's output. Size and
/// dataflow leave some candidates, and values break the tie.
class OpaqueSearch {
public:
    /// `searches` is about how many results will be looked for: the more, the nearer each is looked for.
    OpaqueSearch(const Skeleton& other, std::size_t searches);

    /// The unmatched root after node `after` that is closest to `result` and within `limit` of it, or -1.
    /// If `op` is given, only that op's results count.
    int closest(const Tensor& result, int after, double limit, std::string_view op = {});
    /// A broken op resembles nothing, and must still be matched. This gives the unmatched result of that shape of an
    /// op that reads one of `inputs`, as it would be after fusion; or -1.
    int following(const Tensor& result, const std::vector<int>& inputs) const;

private:
    const Skeleton& other_;
    std::size_t reach_;
    std::size_t spare_;  ///< tries beyond the reach, shared by all searches
    std::unordered_map<std::int64_t, std::vector<int>> rootsByCount_;
    std::vector<std::vector<int>> readers_;  ///< by root
};

}  // namespace etscope
