#pragma once

#include "core/diagnosis/examine.h"
#include "core/health/health.h"
#include "core/rules/matrix_file.h"
#include "core/session/setup.h"

// The one way from a Setup to a verdict. The commands, the window, the matrix and the C++ API all take it.
namespace etscope {

/// One capture, with all that does not depend on what it is compared with.
struct OpenedCapture {
    CaptureRequest request;
    StudyHandle study;
    Health health;
};

using OpenedHandle = std::shared_ptr<const OpenedCapture>;

/// Reads a capture and checks its health. With `otherSide`, which may be empty, it is a side of a comparison: see
/// openSide(). Throws an Error.
OpenedHandle openCapture(const CaptureRequest& request, const std::optional<Path>& otherSide, Progress& progress);

struct Analysis {
    Setup setup;
    std::array<OpenedHandle, 2> sides;  ///< the reference is null unless it is a capture, or lends its ops or weights
    MatrixFile rules;
    Diagnosis diagnosis;

    Subject subject() const { return rules.subjectOf(setup.target.path, {setup.model, setup.device, setup.tags}); }
};

/// What a caller already has, so that it is not done again.
struct AnalysisStart {
    std::vector<OpenedHandle> opened;
    const MatrixFile* rules = nullptr;  ///< in place of the setup's file
    const Analysis* previous = nullptr;
    /// If the ops would take long to examine, stop at the outputs. The comparison's options then say so.
    bool mayOutline = false;
    /// Refuse a program with no dump, which the caller has its own way to show.
    bool needsRuns = false;
};

/// What the target shows by itself, and with `twoSided` the reference too.
Findings healthOf(const std::array<OpenedHandle, 2>& sides, bool twoSided);
/// The rules that a setup names, if any. Throws an Error.
MatrixFile rulesOf(const Setup& setup);
/// Throws an Error if a capture cannot be used, or the options do not fit it.
Analysis analyse(const Setup& setup, const AnalysisStart& start = {}, Progress& progress = Progress::ignored());

}  // namespace etscope
