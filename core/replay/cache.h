#pragma once

#include "core/model/graph.h"

namespace etscope {

/// An op that writes some consecutive positions of a cache, as a language model's attention does.
struct CacheWrite {
    NodeId node;
    ValueId cache;  ///< before the write
    int axis = 1;
    std::int64_t position = 0;
    std::int64_t length = 0;
    std::int64_t capacity = 0;
};

/// A run's writes to caches, in order. One is left out unless the run logged enough to tell its positions.
std::vector<CacheWrite> cacheWritesOf(const Graph& graph);

}  // namespace etscope
