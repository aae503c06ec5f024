#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "core/backends/artifacts.h"
#include "core/health/health.h"
#include "core/rules/matrix_file.h"
#include "core/session/analysis.h"
#include "core/session/op_rows.h"
#include "core/session/setup.h"

namespace etscope {

/// An opened capture, with what only the window needs of it.
struct LoadedSide {
    OpenedHandle opened;
    StudyHandle study;
    std::vector<RunBar> bars;
    Artifacts artifacts;
    Path checkout;         ///< that those were found with
    bool searched = true;  ///< whether they have been looked for

    CaptureHandle program;  ///< of one that has not run and has a .pte: as it was read, without those runs

    /// What quantisers.h keeps, with the reference and the run that it was worked out for.
    mutable struct Ranking {
        std::mutex mutex;
        std::pair<StudyHandle, std::optional<int>> basis;
        std::shared_ptr<const QuantReport> report;
    } ranking;

    /// Whether the program was run. If not, the capture has one run for each method, with nothing timed or logged.
    bool ran() const { return !study->capture->isPlanned; }
    /// The graph of a run. It is built when first asked for, from any thread.
    std::shared_ptr<const Graph> graph(RunId run, const Progress& progress) const;
    /// A run's graph with the tensors inside its partitions simulated, `wanted` among them if that can be done.
    std::shared_ptr<const Graph> simulated(RunId run, const std::vector<ValueId>& wanted, const Budget& budget,
                                           const Progress& progress) const;

private:
    struct Kept {
        RunId run;
        std::shared_ptr<const Graph> logged;
        std::shared_ptr<const Graph> simulated;
        std::vector<ValueId> tried;
    };

    Kept& keptFor(RunId run, const Progress& progress) const;

    mutable std::mutex mutex_;
    mutable std::vector<Kept> graphs_;
};

/// Everything that the window shows for one Setup. It never changes, so any thread may read it.
struct Document {
    Document(Analysis analysed, std::array<std::shared_ptr<const LoadedSide>, 2> loaded);
    Document(const Document&) = delete;
    Document& operator=(const Document&) = delete;

    Analysis analysis;
    const Setup& setup = analysis.setup;
    const Diagnosis& diagnosis = analysis.diagnosis;
    const MatrixFile& rules = analysis.rules;
    std::array<std::shared_ptr<const LoadedSide>, 2> sides;  ///< the reference is null unless it is a capture
    OpRows rows;
    std::optional<Ruling> ruling;  ///< if the setup has rules
    Findings findings;             ///< the diagnosis's and the artifacts', the gravest first

    const Capture& target() const { return *diagnosis.target->capture; }
    Subject subject() const { return analysis.subject(); }
    bool ran() const { return sides[Target]->ran(); }
    /// Whether it has only the times and the outputs' verdict, and the ops are still to be examined.
    bool isOutline() const { return diagnosis.options.outputsOnly; }
    /// Whether there are times to show. Beside an emulator's, which mean nothing, there are none.
    bool isTimed() const;
    /// The row that the window opens on.
    int answer() const;
    /// The target's run that shows a row best: a generation's first bad step, or else the row's worst.
    RunId openingRun(int row) const;
    /// Whether the row has something to show in that run of the target.
    bool occursIn(int row, RunId run) const;
    /// The run of each side that a row belongs to.
    RunIds runsOf(int row) const;
    /// Each side's run with the median time among those like the row's own, unless a run was chosen or went wrong.
    RunIds typicalRunsOf(int row) const;
    /// The row of the op that a finding names, or -1.
    int rowOf(const Finding& finding) const;
};

using DocumentHandle = std::shared_ptr<const Document>;

/// Programs, ETRecords and artifacts with no dump open too.
/// Takes from `previous`, which may be null, whatever the change of setup leaves as it was. Throws an Error.
/// With `mayOutline`, a large capture gives an outline, from which a second call goes on. Before that, a long
/// trace gives an outline of its preview.
DocumentHandle loadDocument(const Setup& setup, const DocumentHandle& previous, Progress& progress,
                            const ArtifactOptions& artifacts = {}, bool mayOutline = false);

}  // namespace etscope
