#pragma once

#include <QColor>
#include <QStringList>
#include <array>
#include <vector>

#include "core/backends/artifacts.h"
#include "core/session/op_rows.h"

namespace etscope {

struct TimelineSlice {
    double start = 0;  ///< in the target's ticks, from the start of what is shown
    double end = 0;
    double self = 0;
    std::int32_t row = -1;  ///< in the OpRows
    std::uint32_t label = 0;
    std::int32_t run = -1;
    bool isOp = false;  ///< the op's own call, not something within it or around it
};

/// The slices at one depth of one track, by their start.
class TimelineLane {
public:
    Side side = Target;
    Track track = Track::Host;
    int depth = 0;
    QString caption;  ///< of a track other than the host's, with what its times mean
    QString meaning;
    std::vector<TimelineSlice> slices;

    /// Call whenever the slices have changed. `urgency` says, for each row, how much it needs to be seen.
    void index(const std::vector<float>& urgency);
    /// The first slice that ends after `time`.
    std::size_t firstAfter(double time) const;
    /// The first slice from `from` on that starts at `time` or later.
    std::size_t firstFrom(double time, std::size_t from) const;
    /// Of the slices from `first` up to `end`: the most urgent, and of equally urgent ones the longest.
    std::size_t worstIn(std::size_t first, std::size_t end) const;
    /// The time that the slices from `first` up to `end` cover.
    double totalIn(std::size_t first, std::size_t end) const { return sums_[end] - sums_[first]; }

private:
    std::uint32_t worse(std::uint32_t a, std::uint32_t b) const;

    std::vector<double> reach_;  ///< the latest end so far, since backends' slices may overlap
    std::vector<double> sums_;
    std::vector<float> urgency_;
    std::vector<std::uint32_t> tree_;
};

/// Joins the two sides' slices of one pair of ops.
struct TimelineLink {
    std::array<double, 2> start{};
    std::array<double, 2> end{};
    int row = -1;
};

struct MemoryLane {
    Side side = Target;
    std::vector<std::pair<double, double>> steps;  ///< time, and bytes allocated so far
};

struct TimelineData {
    std::vector<TimelineLane> lanes;  ///< the reference's, then the target's
    std::vector<TimelineLink> links;  ///< by the target's start
    std::vector<MemoryLane> memory;
    std::vector<QString> labels;
    std::array<QString, 2> titles;  ///< empty for a side that is not there
    RunIds runs;                    ///< -1 if all are shown
    double length = 0;
    bool fromDump = true;
    TimeUnit unit = TimeUnit::Nanoseconds;
};

/// One run of each side, both starting at 0; or with `allRuns` everything that each recorded.
/// `kernels` are each side's from separate GPU traces.
TimelineData buildTimeline(const OpRows& rows, RunIds runs, bool allRuns,
                           const std::array<std::span<const PlacedKernel>, 2>& kernels = {},
                           const Progress& progress = Progress::ignored());

/// Shifts one side, so that the row's op starts at the same time on both.
void alignTimeline(TimelineData& data, const OpRows& rows, int row);

enum class Colouring { Error, OpType, Backend, TimeChange, Time };

constexpr std::array<std::string_view, 5> colouringNames = {"error", "op-type", "backend", "time-change", "time"};

QStringList colouringTitles();
/// The colour for a share of a run's time.
QColor shareColour(double share);

struct TimelineColours {
    std::vector<QColor> rows;
    std::vector<std::pair<QString, QColor>> legend;
    std::vector<double> urgency;  ///< of several rows, the one with the most gives its colour
    std::vector<Side> sides;      ///< the one side that has each row's colour; empty if both have it
};

/// `marked` is the row that the user holds to be the suspect, or -1.
TimelineColours colourRows(const OpRows& rows, Colouring colouring, int marked = -1);

}  // namespace etscope
