#pragma once

#include <cstddef>
#include <functional>

namespace etscope {

/// Calls `body` for each index below `count`, on the calling thread and on as many others as there are idle cores.
/// Loops may nest. The first exception ends the loop and is rethrown.
void parallelFor(std::size_t count, const std::function<void(std::size_t)>& body);

/// Works through a long run of small elements in parallel: `body(first, count)` gets a share of them at a time.
void forEachShare(std::size_t elements, const std::function<void(std::size_t, std::size_t)>& body);

/// How many threads all loops may use together.
unsigned threadCount();

/// Sets how many threads all loops may use together; 0 means one per core. Call it while no loop runs.
void setThreadCount(unsigned threads);

}  // namespace etscope
