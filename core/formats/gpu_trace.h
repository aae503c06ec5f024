#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "core/tensor/tensor.h"

namespace etscope {

/// What a GPU profiler recorded, on its own clock, in nanoseconds.
struct GpuTrace {
    enum class Kind : std::uint8_t { Kernel, Copy, Call, Op };

    struct Span {
        Kind kind = Kind::Kernel;  ///< a Call is one into the driver; an Op is PyTorch's
        std::string name;
        std::optional<std::int64_t> start;  ///< not every file has times
        std::int64_t duration = 0;
        std::string lane;  ///< a stream or queue; on the host, a thread
        std::string grid;
        std::string block;
        std::optional<std::int64_t> correlation;  ///< shared by a call and what it launched
        int parent = -1;                          ///< the innermost Op during which it was called or launched
        std::optional<Shape> inputShape;          ///< of an Op's first argument

        bool onDevice() const { return kind == Kind::Kernel || kind == Kind::Copy; }
    };

    /// A row of a file that holds only statistics.
    struct Total {
        std::string name;
        std::int64_t calls = 0;
        std::int64_t duration = 0;
    };

    std::string tool;  ///< "kineto", "rocprof" or "nsight"
    std::string device;
    std::vector<Span> spans;  ///< by their start, with a parent before its children
    std::vector<Total> totals;
    int untimed = 0;  ///< events that were left out, because their time is no number

    std::int64_t count(Kind kind) const;
};

bool looksLikeGpuTable(std::string_view start);
/// rocprof's CSV files of any version, and those of Nsight Systems. Each throws an Error that gives the cause.
GpuTrace readGpuTable(std::string_view text);
bool looksLikeKineto(std::string_view start);
GpuTrace readKineto(std::string_view text);

/// A kernel's name without its return type, template arguments and parameters.
std::string shortKernelName(std::string_view name);

}  // namespace etscope
