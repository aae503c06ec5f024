#pragma once

#include <cstdint>
#include <memory>

namespace etscope {

/// The memory and the work that an analysis may spend beyond what its files take. Copies share one pool of memory, so
/// analyses that run side by side stay within it together.
class Budget {
public:
    /// What a laptop or a CI runner can spare.
    static constexpr std::int64_t usualBytes = std::int64_t{1} << 30U;
    /// The interpreter does this many multiply-adds in some seconds on two cores.
    static constexpr double usualWork = 3e10;

    explicit Budget(std::int64_t bytes = usualBytes, double work = usualWork);

    std::int64_t bytes() const { return bytes_; }
    /// The multiply-adds that one search, or one series of simulated runs, may take.
    double work() const { return work_; }
    /// How much of a simulation's tensors may be kept. The rest of the memory is for the ops that are being worked out.
    std::int64_t keptBytes() const { return bytes_ / 4; }

    bool operator==(const Budget& other) const { return bytes_ == other.bytes_ && work_ == other.work_; }

    /// Holds memory for one op while it lives. It waits until that much is free, so the heap does not grow with the
    /// number of cores. An op that needs more than the whole budget gets its turn alone.
    class Turn {
    public:
        Turn(const Budget& budget, std::int64_t bytes);
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;
        ~Turn();

    private:
        const Budget& budget_;
        std::int64_t bytes_;
    };

private:
    struct Pool;

    std::int64_t bytes_;
    double work_;
    std::shared_ptr<Pool> pool_;
};

}  // namespace etscope
