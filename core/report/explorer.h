#pragma once

#include <array>
#include <optional>

#include "core/base/ids.h"
#include "core/base/progress.h"
#include "core/capture/time_unit.h"
#include "core/report/report_page.h"
#include "core/tensor/tensor.h"

// What only report.html has: the parts that its reader can explore.
namespace etscope {

/// A pair of tensors as tiles of rows and columns, with few enough cells for a web page. A cell that stands for several
/// elements holds the one with the largest error or, with no reference, the one of the largest size.
struct ReducedTensor {
    static constexpr std::int64_t mostCells = 1 << 15;

    Shape shape;
    std::array<std::int64_t, 3> cells{};  ///< how many tiles, rows and columns
    std::array<std::int64_t, 3> block{};  ///< how many of each one cell stands for
    std::vector<std::uint32_t> positions;
    std::vector<float> reference;  ///< empty if there is none, and then so are the errors
    std::vector<float> target;
    std::vector<float> errors;  ///< infinite where only one side is NaN
    std::size_t worst = 0;      ///< the index of the worst cell
};

/// Nothing if the target has no elements to show, or more than a heatmap may. A reference that has no data, or another
/// shape, is left out.
std::optional<ReducedTensor> reduceTensor(const Tensor& reference, const Tensor& target, const Progress& progress);

struct ExploredTensor {
    std::string title;
    std::array<std::string, 2> names;  ///< of the reference's pane and the target's
    ReducedTensor reduced;
};

/// One row of the timeline. Times are in the target's ticks, from the start of the lane's run.
struct ExploredLane {
    struct Slice {
        std::string name;
        std::string place;
        double start = 0;
        double duration = 0;
        bool suspect = false;
    };

    std::string name;
    Side side = Target;
    double duration = 0;  ///< of the run
    std::vector<Slice> slices;
};

struct Explorer {
    std::optional<ExploredTensor> tensor;
    std::vector<ExploredLane> lanes;
    TimeUnit unit = TimeUnit::Nanoseconds;
    std::string timelineNote;
    Table ops;                          ///< a cell's figure is what it sorts by
    std::vector<std::size_t> suspects;  ///< the rows of `ops` that are suspects
    std::string opsNote;
};

// These add the explorer's parts to a page, and leave out a part that has nothing to show.
void addExploredTensor(ReportPage& page, const Explorer& explorer);
void addExploredTimeline(ReportPage& page, const Explorer& explorer);
void addExploredOps(ReportPage& page, const Explorer& explorer);
/// What resources/report/report.js reads.
std::string explorerJson(const Explorer& explorer);

}  // namespace etscope
