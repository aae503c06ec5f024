#include "core/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace etscope {
namespace {

struct Loop {
    std::size_t count;
    const std::function<void(std::size_t)>& body;
    const Loop* outer;  ///< the one in whose body it was started
    std::atomic<std::size_t> next = 0;
    std::atomic<bool> failed = false;
    std::exception_ptr failure;
    int helpers = 0;

    bool hasWork() const { return next < count && !failed; }
    bool isWithin(const Loop* other) const { return outer == other || (outer && outer->isWithin(other)); }
};

thread_local const Loop* runningLoop = nullptr;

void workOn(Loop& loop) {
    const Loop* before = std::exchange(runningLoop, &loop);
    try {
        for (std::size_t index = loop.next++; index < loop.count && !loop.failed; index = loop.next++) loop.body(index);
    } catch (...) {
        if (!loop.failed.exchange(true)) loop.failure = std::current_exception();
    }
    runningLoop = before;
}

/// Threads that join whichever loop has work left. Replay runs thousands of short loops, too many to start threads for.
class Workers {
public:
    /// Never destroyed, since its threads never end.
    static Workers& all() {
        static auto* const workers = new Workers;
        return *workers;
    }

    void allow(unsigned threads) {
        const std::scoped_lock lock(mutex_);
        allowed_ = std::max(1U, threads == 0 ? std::thread::hardware_concurrency() : threads) - 1;
    }

    unsigned threads() {
        const std::scoped_lock lock(mutex_);
        return allowed_ + 1;
    }

    void run(Loop& loop) {
        std::unique_lock lock(mutex_);
        try {
            for (; started_ < allowed_; ++started_) std::thread(&Workers::serve, this, started_).detach();
        } catch (const std::system_error&) {  // there are no more threads to be had
            allowed_ = started_;
        }
        open_.push_back(&loop);
        lock.unlock();
        changed_.notify_all();
        workOn(loop);
        lock.lock();
        std::erase(open_, &loop);
        // Meanwhile it helps only with loops inside its own: any other might want a lock that its caller holds.
        while (loop.helpers > 0) helpOrWait(lock, &loop);
    }

private:
    Workers() { allow(0); }

    void serve(unsigned number) {
        for (std::unique_lock lock(mutex_);;) {
            if (number < allowed_) {
                helpOrWait(lock, nullptr);
            } else {
                changed_.wait(lock);
            }
        }
    }

    void helpOrWait(std::unique_lock<std::mutex>& lock, const Loop* within) {
        const auto found =
            std::ranges::find_if(open_, [&](const Loop* each) { return each->hasWork() && each->isWithin(within); });
        if (found == open_.end()) return changed_.wait(lock);
        Loop& loop = **found;
        ++loop.helpers;
        lock.unlock();
        workOn(loop);
        lock.lock();
        if (--loop.helpers == 0) changed_.notify_all();
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<Loop*> open_;
    unsigned allowed_ = 0;
    unsigned started_ = 0;
};

}  // namespace

unsigned threadCount() {
    return Workers::all().threads();
}

void setThreadCount(unsigned threads) {
    Workers::all().allow(threads);
}

void parallelFor(std::size_t count, const std::function<void(std::size_t)>& body) {
    Loop loop{count, body, runningLoop};
    if (count > 1) {
        Workers::all().run(loop);
    } else {
        workOn(loop);
    }
    if (loop.failure) std::rethrow_exception(loop.failure);
}

void forEachShare(std::size_t elements, const std::function<void(std::size_t, std::size_t)>& body) {
    constexpr std::size_t share = 1 << 16;
    if (elements <= share) return body(0, elements);
    parallelFor((elements + share - 1) / share,
                [&](std::size_t task) { body(task * share, std::min(share, elements - task * share)); });
}

}  // namespace etscope
