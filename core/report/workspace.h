#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/analysis/compare/comparison.h"
#include "core/image/slice.h"

namespace etscope {

/// What to open and how to compare it.
struct Setup {
    Comparison::Kind kind = Comparison::Kind::Bundled;
    std::optional<CaptureRequest> reference;  ///< kept while another kind of reference is chosen
    CaptureRequest target;
    CompareOptions options;
    Path rules;  ///< a matrix or rules file; the names below choose among its rules
    std::string model;
    std::string device;
    std::vector<std::string> tags;
};

/// A capture by itself, or a failed Arm test's folder as its two sides.
Setup setupOf(const CaptureRequest& target, const CompareOptions& options = {}, bool swapped = false);

struct TimelineState {
    std::optional<std::array<double, 2>> range;  ///< in ticks; none fits everything
    bool allRuns = false;
    std::string colouring;  ///< empty for the default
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
};

/// The state of the window, as it is saved. docs/window.md describes the file.
struct Workspace {
    static constexpr int version = 2;

    Setup setup;
    std::string selection;  ///< a row's key; empty opens on the answer
    TimelineState timeline;
    HeatmapState heatmap;
    std::string notes;
};

/// Paths are stored relative to the file, which is replaced only once the new one is whole. Throws an Error.
void saveWorkspace(const Path& path, const Workspace& workspace);
/// Throws an Error that names the file and the cause.
Workspace loadWorkspace(const Path& path);
/// By its content, or else its extension.
bool isWorkspace(const Path& path);

}  // namespace etscope
