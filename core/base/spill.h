#pragma once

#include <cstddef>
#include <vector>

// Memory for what grows with the length of a recording, such as its events. The first few megabytes of all such memory
// come from the heap. The rest is mapped from nameless temporary files, which the system writes out when it is short of
// memory, and deletes when the process ends in any way. Where no such file can be had, the heap takes it all.
namespace etscope {

/// The most spillable memory that the heap holds, in the whole process.
constexpr std::size_t unspilledBytes = std::size_t{8} << 20U;

/// The memory is aligned as that of `new`. Throws std::bad_alloc.
void* takeSpillable(std::size_t bytes);
void freeSpillable(void* start, std::size_t bytes) noexcept;
/// The size of the temporary files that are in use.
std::size_t spilledBytes();

template <typename T>
struct SpillAllocator {
    using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name

    SpillAllocator() = default;
    template <typename Other>
    explicit SpillAllocator(const SpillAllocator<Other>& /*other*/) {}

    T* allocate(std::size_t count) { return static_cast<T*>(takeSpillable(count * sizeof(T))); }
    void deallocate(T* start, std::size_t count) noexcept { freeSpillable(start, count * sizeof(T)); }
    bool operator==(const SpillAllocator&) const = default;
};

/// Room in a file is used only once, so reserve what is needed where that is known.
template <typename T>
using SpillVector = std::vector<T, SpillAllocator<T>>;

}  // namespace etscope
