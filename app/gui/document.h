#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "core/analysis/health/health.h"
#include "core/artifacts/artifacts.h"
#include "core/gate/matrix_file.h"
#include "core/report/workspace.h"
#include "widgets/op_rows.h"
#include "widgets/run_strip.h"

namespace etscope {

/// One capture, with all that does not depend on what it is compared with.
struct Side {
    CaptureRequest request;
    StudyHandle study;
    Health health;
    std::vector<RunBar> bars;
    Artifacts artifacts;
    Path checkout;  ///< that those were found with

    /// Built when first asked for, from any thread.
    std::shared_ptr<const Graph> graph(int run) const;

private:
    mutable std::mutex mutex_;
    mutable std::vector<std::pair<int, std::shared_ptr<const Graph>>> graphs_;
};

struct SidedFinding {
    int side = -1;  ///< -1 for one about the comparison
    Finding finding;
};

/// Everything that the window shows for one Setup. It never changes, so any thread may read it.
struct Document {
    Document(Setup chosen, std::array<std::shared_ptr<const Side>, 2> loaded, Comparison compared,
             MatrixFile exceptions = {}, std::optional<Ruling> ruled = {});
    Document(const Document&) = delete;
    Document& operator=(const Document&) = delete;

    Setup setup;
    std::array<std::shared_ptr<const Side>, 2> sides;  ///< the reference is null unless it is a capture
    Comparison comparison;
    OpRows rows;
    MatrixFile rules;
    std::optional<Ruling> ruling;        ///< if the setup has rules
    std::vector<SidedFinding> findings;  ///< the gravest first

    const Capture& target() const { return *comparison.target->capture; }
    Subject subject() const { return rules.subjectOf(setup.target.path, {setup.model, setup.device, setup.tags}); }
    /// The gravest finding of the target that names an op, if no suspect outranks it; else null.
    const Finding* fault() const;
    /// The row that the window opens on.
    int answer() const;
    /// The run of each side that a row belongs to; -1 for a side that is not there.
    std::array<int, 2> runsOf(int row) const;
};

using DocumentHandle = std::shared_ptr<const Document>;

/// Takes from `previous`, which may be null, whatever the change of setup leaves as it was. Throws an Error.
DocumentHandle loadDocument(const Setup& setup, const DocumentHandle& previous, Progress& progress,
                            const ArtifactOptions& artifacts = {});

}  // namespace etscope
