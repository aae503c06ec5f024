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

/// Those of which the run logged enough to tell the positions, in order.
std::vector<CacheWrite> cacheWritesOf(const Graph& graph);

}  // namespace etscope
