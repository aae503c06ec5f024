#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/image/slice.h"
#include "core/session/setup.h"

namespace etscope {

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
    std::string form;  ///< "heatmap", "colour" or "scores"; empty for what suits the tensor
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
    std::optional<int> step;        ///< the target's run that a generation is shown at; none opens on the answer
};

/// Something that the user drew over a picture. Points are in the picture's own pixels.
struct Annotation {
    enum class Kind { Box, Arrow, Note };

    Kind kind = Kind::Box;
    std::array<double, 2> from{};
    std::array<double, 2> to{};
    std::string text;

    bool operator==(const Annotation&) const = default;
};

/// A picture for the report, with all that it takes to draw it again.
struct Exhibit {
    std::string view;
    Viewpoint viewpoint;
    std::vector<Annotation> annotations;
    bool caption = true;
};

/// What the user makes of a comparison.
struct Conclusion {
    std::string suspect;  ///< the key of the row that they marked, if any
    std::string reason;
    std::vector<Exhibit> exhibits;
};

/// The state of the window, as it is saved. docs/window.md describes the file.
struct Workspace {
    static constexpr int version = 4;

    Setup setup;
    Viewpoint viewpoint;
    std::string notes;
    Conclusion conclusion;
    Path labels;  ///< a text file with a line for each class
};

/// Paths are stored relative to the file, which is replaced only once the new one is whole. Throws an Error.
void saveWorkspace(const Path& path, const Workspace& workspace);
/// Throws an Error that names the file and the cause.
Workspace loadWorkspace(const Path& path);
/// By its content, or else its extension.
bool isWorkspace(const Path& path);

}  // namespace etscope
