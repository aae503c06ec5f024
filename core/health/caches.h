#pragma once

#include "core/replay/cache.h"
#include "core/replay/study.h"

namespace etscope {

/// Follows a language model's cache from run to run. Give it the runs in order.
class CacheCheck {
public:
    explicit CacheCheck(const Study& study) : study_(study) {}

    /// Adds what is wrong with this run's position or cache. Returns the op that found the cache lost, if one did.
    NodeId add(const Graph& graph, RunId run, Findings& findings);

private:
    NodeId findLoss(const Graph& graph, RunId run, const std::vector<CacheWrite>& writes) const;
    NodeId findLossBetweenMethods(const Graph& graph, RunId run, const std::vector<CacheWrite>& writes) const;

    const Study& study_;
    std::optional<std::int64_t> next_;  ///< the position after the last that was written
    int method_ = -1;
    std::vector<Tensor> left_;  ///< each cache as the last run logged it
    bool lost_ = false;         ///< since the chat began
};

}  // namespace etscope
