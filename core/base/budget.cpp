#include "core/base/budget.h"

#include <condition_variable>
#include <mutex>

namespace etscope {

struct Budget::Pool {
    std::mutex mutex;
    std::condition_variable freed;
    std::int64_t taken = 0;
};

Budget::Budget(std::int64_t bytes, double work) : bytes_(bytes), work_(work), pool_(std::make_shared<Pool>()) {}

Budget::Turn::Turn(const Budget& budget, std::int64_t bytes) : budget_(budget), bytes_(bytes) {
    Pool& pool = *budget.pool_;
    std::unique_lock lock(pool.mutex);
    pool.freed.wait(lock, [&] { return pool.taken == 0 || pool.taken + bytes <= budget.bytes() - budget.keptBytes(); });
    pool.taken += bytes;
}

Budget::Turn::~Turn() {
    Pool& pool = *budget_.pool_;
    const std::scoped_lock lock(pool.mutex);
    pool.taken -= bytes_;
    pool.freed.notify_all();
}

}  // namespace etscope
