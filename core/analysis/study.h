#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/analysis/graph/graph.h"
#include "core/capture/capture.h"

namespace etscope {

/// Which bundled test case a run ran, and how that is known.
struct CaseChoice {
    enum class Basis { Unknown, Recorded, Chosen, Inputs, Outputs, OnlyCase, Order };

    std::optional<int> index;
    Basis basis = Basis::Unknown;

    bool isGuess() const { return basis != Basis::Recorded && basis != Basis::Chosen; }
    /// Whether the run is known to have seen the case's inputs, so that the op that reads them can be judged.
    bool confirmsInputs() const { return !isGuess() || basis == Basis::Inputs; }
};

/// "inferred from its inputs", and so on.
std::string_view describe(CaseChoice::Basis basis);
/// "inputs", and so on.
std::string_view nameOf(CaseChoice::Basis basis);

/// A capture, with the test case of each run. Every analysis starts from one.
struct Study {
    CaptureHandle capture;
    std::vector<CaseChoice> cases;

    /// Null if it is not known.
    const TestCase* testCase(int run) const;
    /// The inputs as the run saw them; empty unless that is certain.
    std::vector<Tensor> inputs(int run) const;
    /// A run's dataflow, with its inputs where they are known.
    Graph graph(int run, bool expandPartitions = true) const;
};

using StudyHandle = std::shared_ptr<const Study>;

/// Infers the cases. Throws an Error if the request names a case that does not exist.
StudyHandle makeStudy(CaptureHandle capture, Progress& progress = Progress::ignored());

inline StudyHandle openStudy(const CaptureRequest& request, Progress& progress = Progress::ignored()) {
    return makeStudy(loadCapture(request, progress), progress);
}

/// For a side of a comparison: the path of an ETRecord with no dump then stands for its reference outputs, and raw
/// bytes may take their dtype and shape from whatever is at `otherSide`.
StudyHandle openSide(CaptureRequest request, const Path& otherSide, Progress& progress = Progress::ignored());

}  // namespace etscope
