#include "core/base/spill.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/base/system.h"

namespace etscope {
namespace {

/// A small vector shares a file of this size with its neighbours in time, which are mostly freed with it.
constexpr std::size_t spillFileBytes = std::size_t{8} << 20U;

class SpillPool {
public:
    /// It is never destroyed, since other threads and static objects may free memory while the process ends.
    static SpillPool& instance() {
        static auto* const pool = new SpillPool;
        return *pool;
    }

    void* take(std::size_t bytes) {
        const std::lock_guard lock(mutex_);
        if (onHeap_ + bytes > unspilledBytes && !refused_) {
            if (void* start = takeFromFile(bytes)) return start;
            refused_ = true;
        }
        void* start = ::operator new(bytes);
        onHeap_ += bytes;
        return start;
    }

    void free(std::byte* start, std::size_t bytes) {
        const std::lock_guard lock(mutex_);
        const auto file = files_.lower_bound(start);
        if (file == files_.end() || !std::less()(start, file->first + file->second.size)) {
            ::operator delete(start);
            onHeap_ -= bytes;
            refused_ = refused_ && onHeap_ > unspilledBytes;
            return;
        }
        if (--file->second.users > 0) return;
        if (file->first == shared_) {
            file->second.used = 0;
            return;
        }
        unmap(file->first, file->second.size);
        files_.erase(file);
    }

    std::size_t bytesInFiles() {
        const std::lock_guard lock(mutex_);
        std::size_t bytes = 0;
        for (const auto& [start, file] : files_) bytes += file.users > 0 ? file.size : 0;
        return bytes;
    }

private:
    struct File {
        std::size_t size = 0;
        std::size_t used = 0;
        std::size_t users = 0;
    };

    void* takeFromFile(std::size_t wanted) {
        constexpr std::size_t alignment = alignof(std::max_align_t);
        const std::size_t bytes = (wanted / alignment + 1) * alignment;
        const bool isLarge = bytes > spillFileBytes / 4;
        std::byte* start = shared_;
        if (isLarge || !shared_ || files_.at(shared_).used + bytes > spillFileBytes) {
            const std::size_t size = isLarge ? bytes : spillFileBytes;
            start = mapNamelessFile(size);
            if (!start) return nullptr;
            files_[start] = {size};
            if (!isLarge) shared_ = start;
        }
        File& file = files_.at(start);
        ++file.users;
        file.used += bytes;
        return start + file.used - bytes;
    }

    std::mutex mutex_;
    std::size_t onHeap_ = 0;
    /// A file could not be had. None is tried again until the heap is back within its share.
    bool refused_ = false;
    std::map<std::byte*, File, std::greater<>> files_;  ///< by where each is mapped, from the highest address down
    std::byte* shared_ = nullptr;                       ///< the file that small vectors go into; it stays mapped
};

}  // namespace

void* takeSpillable(std::size_t bytes) {
    return SpillPool::instance().take(bytes);
}

void freeSpillable(void* start, std::size_t bytes) noexcept {
    SpillPool::instance().free(static_cast<std::byte*>(start), bytes);
}

std::size_t spilledBytes() {
    return SpillPool::instance().bytesInFiles();
}

}  // namespace etscope
