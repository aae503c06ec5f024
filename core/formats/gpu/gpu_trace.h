#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "core/base/progress.h"
#include "core/tensor/tensor.h"

namespace etscope {

/// What a GPU profiler recorded, on its own clock, in nanoseconds.
struct GpuTrace {
    enum class Kind : std::uint8_t { Kernel, Copy, Call, Op };

    /// Its texts and its shape belong to the trace's stores.
    struct Span {
        Kind kind = Kind::Kernel;  ///< a Call is one into the driver; an Op is PyTorch's
        std::string_view name;
        std::optional<std::int64_t> start;  ///< not every file has times
        std::int64_t duration = 0;
        std::string_view lane;  ///< a stream or queue; on the host, a thread
        std::string_view grid;
        std::string_view block;
        std::optional<std::int64_t> correlation;  ///< shared by a call and what it launched
        int parent = -1;                          ///< the innermost Op during which it was called or launched
        const Shape* inputShape = nullptr;        ///< of an Op's first argument

        bool onDevice() const { return kind == Kind::Kernel || kind == Kind::Copy; }
    };

    /// A row of a file that holds only statistics.
    struct Total {
        std::string name;
        std::int64_t calls = 0;
        std::int64_t duration = 0;
    };

    /// One hardware counter of one kernel, over all its launches.
    struct Counter {
        std::string kernel;
        std::string name;
        std::int64_t launches = 0;
        double sum = 0;
    };

    std::string tool;  ///< "kineto", "rocprof" or "nsight"
    std::string device;
    std::deque<Span> spans;  ///< by their start, with a parent before its children
    std::vector<Total> totals;
    std::vector<Counter> counters;
    int untimed = 0;  ///< events that were left out, because their time is no number

    struct Store;
    std::vector<std::shared_ptr<const Store>> stores;

    std::int64_t count(Kind kind) const;
};

bool looksLikeGpuTable(std::string_view start);
/// rocprof's CSV files of any version, and those of Nsight Systems. Each throws an Error that gives the cause.
GpuTrace readGpuTable(std::string_view text);
bool looksLikeKineto(std::string_view start);
/// Reads a trace of PyTorch's profiler. It stops soon after `enough` bytes, and the text may then be cut short.
GpuTrace readKineto(std::string_view text, Progress& progress, std::size_t enough = SIZE_MAX);

/// A kernel's name without its return type, template arguments and parameters.
std::string shortKernelName(std::string_view name);

}  // namespace etscope
