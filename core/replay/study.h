#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/capture/capture.h"
#include "core/model/model.h"
#include "core/replay/state_history.h"

namespace etscope {

/// Which bundled test case a run ran, and how that is known.
struct CaseChoice {
    enum class Basis { Unknown, Recorded, Chosen, Inputs, Outputs, OnlyCase, Order };

    std::optional<int> index;
    Basis basis = Basis::Unknown;
    /// The bundle holds its inputs row-major, but the run had them in the method's order.
    bool storedContiguous = false;

    bool isGuess() const { return basis != Basis::Recorded && basis != Basis::Chosen; }
    /// Whether the run is known to have seen the case's inputs, so that the op that reads them can be judged.
    bool confirmsInputs() const { return !isGuess() || basis == Basis::Inputs; }
};

/// "inferred from its inputs", and so on.
std::string_view describe(CaseChoice::Basis basis);
/// "inputs", and so on.
std::string_view nameOf(CaseChoice::Basis basis);

/// A capture, with the model of each method and the test case of each run. Every analysis starts from one.
class Study {
public:
    /// How much of a graph is wanted. Each takes longer than the one before.
    enum class Detail { Calls, Ops, Data };

    explicit Study(CaptureHandle loaded);

    CaptureHandle capture;
    std::vector<CaseChoice> cases;

    const Model& model(int method) const { return models_[method + 1]; }
    /// A run's test case; null if it is not known.
    const TestCase* testCase(RunId run) const;
    /// The inputs as the run saw them; empty unless that is certain. A run with only outputs has its likeliest case's.
    std::vector<Tensor> inputs(RunId run) const;
    /// A run laid over its model, with its inputs where they are known. `Ops` adds those inside partitions, and `Data`
    /// their weights and the state that earlier runs left.
    Graph graph(RunId run, Detail detail = Detail::Data, Partitions partitions = Partitions::Expanded,
                const Progress& progress = Progress::ignored()) const;

private:
    std::deque<Model> models_;
    mutable StateHistory history_;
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
