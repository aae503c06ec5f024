#pragma once

#include <string>
#include <vector>

#include "core/image/error_metric.h"
#include "core/session/document.h"

namespace etscope {

/// One of the tensors that can be looked at for a row.
struct TensorChoice {
    std::string name;
    TensorPair tensors;  ///< the reference is unknown if there is none
    std::string referenceName;
    std::vector<Box> region;
    Value::Origin origin = Value::Origin::Computed;
    bool ofReference = false;          ///< it is the reference's own output that is held against replay
    std::optional<Clipping> clipping;  ///< if a quantiser with one range takes it or gives it
    Side atFault = Target;             ///< which of the pair is marked as wrong
};

/// What there is to know about the selected row.
struct Selection {
    DocumentHandle document;
    int row = -1;
    RunIds runs;
    std::vector<TensorChoice> tensors;  ///< the most telling first
    std::optional<TensorPair> figures;  ///< the row's worst pair, in these runs
    const OutputPair* output = nullptr;
    const Suspect* suspect = nullptr;  ///< the row's own, or the quantiser whose damage its result shows
    std::vector<int> producers;        ///< rows
    std::vector<int> consumers;
    std::vector<std::pair<std::string, std::string>> arguments;

    std::string whyOpaque;
    bool foldedAway = false;                       ///< the ETRecord has the op, and the compiled graph does not
    std::string placement;                         ///< of its output in planned memory
    std::array<std::vector<double>, 2> durations;  ///< over the steady runs, in the target's ticks
    std::array<std::vector<std::uint64_t>, 2> liveBytes;
    std::array<TimeSplit, 2> splits;

    const OpRow& op() const { return document->rows[row]; }
};

using SelectionHandle = std::shared_ptr<const Selection>;

/// Describes a row in the target's `run` if that is of the row's method, and else in the row's worst run.
SelectionHandle describeSelection(const DocumentHandle& document, int row, const Progress& progress, RunId run = {});

/// For a tensor that has no data: why, and how to record it.
std::string whyNoData(const Selection& selection, const TensorChoice& choice);

}  // namespace etscope
