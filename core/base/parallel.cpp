#include "core/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace etscope {
namespace {

int cores() {
    return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

std::atomic<int>& idleCores() {
    static std::atomic<int> idle = cores() - 1;
    return idle;
}

bool claimCore() {
    int idle = idleCores();
    while (idle > 0) {
        if (idleCores().compare_exchange_weak(idle, idle - 1)) return true;
    }
    return false;
}

}  // namespace

void setThreadCount(unsigned threads) {
    idleCores() = (threads == 0 ? cores() : static_cast<int>(threads)) - 1;
}

void parallelFor(std::size_t count, const std::function<void(std::size_t)>& body) {
    std::atomic<std::size_t> next = 0;
    std::atomic<bool> failed = false;
    std::exception_ptr failure;
    const auto work = [&] {
        try {
            for (std::size_t index = next++; index < count && !failed; index = next++) body(index);
        } catch (...) {
            if (!failed.exchange(true)) failure = std::current_exception();
        }
    };
    {
        std::vector<std::jthread> helpers;
        while (helpers.size() + 1 < count && claimCore()) {
            try {
                helpers.emplace_back([&] {
                    work();
                    ++idleCores();
                });
            } catch (const std::system_error&) {  // no thread to be had: do the work here
                ++idleCores();
                break;
            }
        }
        work();
    }
    if (failure) std::rethrow_exception(failure);
}

}  // namespace etscope
