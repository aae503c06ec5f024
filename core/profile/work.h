#pragma once

#include <map>
#include <tuple>

#include "core/model/model.h"
#include "core/profile/statistics.h"

// What backends say of their work inside delegate calls. core/backends finds it, and ties it to ops.
namespace etscope {

/// Where a figure for time comes from. Figures of different bases are never added.
enum class TimeBasis : std::uint8_t { Measured, Estimated, Counted };

/// "measured", "estimated" or "counted".
std::string_view nameOf(TimeBasis basis);

/// One of a backend's events, or one layer in its compiler's table.
struct WorkItem {
    std::string name;  ///< "Convolution (NHWC, F32) IGEMM #3"
    std::string kind;  ///< "Convolution"
    InnerId op;        ///< none if it has no op of its own, or that is not known
    bool exact = false;
    bool movesData = false;  ///< it only copies, transposes or converts
    TimeBasis basis = TimeBasis::Measured;
    TimeUnit unit = TimeUnit::Nanoseconds;
    std::optional<std::uint32_t> event;  ///< its name in the capture; none for a compiler's layer, which has the rest
    double estimate = NAN;
    std::optional<double> simulated;  ///< on a simulator's own clock
    std::optional<double> macs;
    Source source;
};

class BackendWork {
public:
    using Call = std::pair<int, int>;  ///< a method and an instruction

    /// Adds an item to a call. An event that is there already loses its op, unless both agree on it.
    void add(Call call, WorkItem item);
    bool empty() const { return calls_.empty(); }
    const std::map<Call, std::vector<WorkItem>>& calls() const { return calls_; }
    /// A call's items, in the order of their execution.
    std::span<const WorkItem> in(Call call) const;
    /// An event's item, or null if it is no part of a backend's work, such as one that only wraps others.
    const WorkItem* of(const Run& run, int event) const;
    const WorkItem* named(Call call, std::uint32_t event) const;

private:
    std::map<Call, std::vector<WorkItem>> calls_;
    std::map<std::tuple<int, int, std::uint32_t>, std::size_t> events_;
};

/// The time of one op inside a partition, over every call.
struct InnerTiming {
    Distribution time;  ///< in the capture's ticks if it is measured, else in `unit`
    TimeBasis basis = TimeBasis::Measured;
    TimeUnit unit = TimeUnit::Nanoseconds;
    bool exact = true;
    std::vector<std::string> events;
};

using RunList = std::vector<const Run*>;

/// The time of each op inside a partition that has work of its own. One that is fused into another has no entry.
std::map<OpId, InnerTiming> innerTimings(const Capture& capture, const BackendWork& work, const RunList& runs);

/// An event's duration in the unit that unitOf() gives.
double durationOf(const Capture& capture, const WorkItem& item, const Event& event);
TimeUnit unitOf(const Capture& capture, const WorkItem& item);

}  // namespace etscope
