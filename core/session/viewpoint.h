#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/image/slice.h"

namespace etscope {

class Fields;
class JsonWriter;

struct TimelineState {
    std::optional<std::array<double, 2>> range;  ///< in ticks; none fits everything
    bool allRuns = false;
    std::string colouring;  ///< empty for the default
    bool aligned = false;   ///< the sides are lined up on the selected op
};

struct GraphState {
    std::optional<std::vector<std::string>> unfolded;  ///< the groups' keys; none unfolds down to the selected op
    std::string colouring;
    std::string feeding;  ///< a row's key: only what feeds it is shown
    double zoom = 0;      ///< 0 leaves it, and the centre, to the view
    std::array<double, 2> centre{};
};

struct TableState {
    std::string filter;
    std::string grouping;  ///< empty for the default
    bool referenceOps = false;
};

/// How the two sides of a heatmap share its room.
struct SideMix {
    enum class Mode : std::uint8_t {
        Beside,
        Flicker,  ///< one pane, with one side at a time
        Wipe,     ///< one pane, with the reference left of a divider and the target right of it
    };

    Mode mode = Mode::Beside;
    bool showsReference = false;  ///< in a flicker
    double divider = 0.5;         ///< in a wipe, as a share of the pane's width

    bool operator==(const SideMix&) const = default;
};

struct HeatmapState {
    std::string tensor;  ///< which of the selected op's; empty for the default
    ErrorMetric metric = ErrorMetric::Absolute;
    bool logarithmic = false;
    std::optional<DType> viewAs;
    std::optional<SliceSpec> slice;
    double zoom = 1;                            ///< 1 fits the slice
    std::array<double, 2> centre = {0.5, 0.5};  ///< as a share of its width and height
    std::optional<std::array<double, 2>> valueRange;
    std::optional<std::array<double, 2>> errorRange;
    std::optional<Shape> picked;
    bool marksClipped = false;
    std::string form;  ///< "heatmap", "bars", "colour" or "scores"; empty for what suits the tensor
    SideMix mix;
    bool locked = false;  ///< the two ranges stay when another tensor is shown
};

/// A change to one quantiser that the user is trying out.
struct QuantTrial {
    enum class Kind { Float, Cure, Dragged };

    std::string layer;  ///< its label
    Kind kind = Kind::Float;
    std::array<double, 2> range{};
};

/// What is selected, and how each view shows it.
struct Viewpoint {
    std::string selection;  ///< a row's key; empty opens on the answer
    TimelineState timeline;
    HeatmapState heatmap;
    GraphState graph;
    TableState table;
    std::string view;   ///< the name of the one in front; empty for the one that shows the answer best
    std::string layer;  ///< the label of the quantiser that is chosen
    std::vector<QuantTrial> trials;
    std::optional<int> layerInput;  ///< the number of the run or input that it is shown for; none for the worst
    std::string layerChart;         ///< "values", "curve" or "heatmap"; empty for the first
    std::optional<int> run;         ///< the target's; none for the one that shows the selection best
};

/// Reads a viewpoint as a workspace holds it. Throws an Error.
Viewpoint readViewpoint(const Fields& fields);
void writeViewpoint(JsonWriter& out, const Viewpoint& viewpoint);

}  // namespace etscope
