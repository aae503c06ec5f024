#pragma once

#include <string>
#include <vector>

#include "app/gui/document.h"

namespace etscope {

/// One of the tensors that can be looked at for a row.
struct TensorChoice {
    std::string name;
    TensorPair tensors;  ///< the reference is unknown if there is none
    std::string referenceName;
    std::vector<Box> region;
    Value::Origin origin = Value::Origin::Computed;
    bool ofReference = false;  ///< it is the reference's own output that is held against replay
};

/// What there is to know about the selected row.
struct Selection {
    DocumentHandle document;
    int row = -1;
    std::array<int, 2> runs{};
    std::vector<TensorChoice> tensors;  ///< the most telling first
    std::vector<int> producers;         ///< rows
    std::vector<int> consumers;
    std::vector<std::pair<std::string, std::string>> arguments;
    std::vector<std::string> innerOps;  ///< of a delegate call
    std::string whyOpaque;
    std::string placement;                         ///< of its output in planned memory
    std::array<std::vector<double>, 2> durations;  ///< over the steady runs, in the target's ticks
    std::array<std::vector<std::uint64_t>, 2> liveBytes;
    std::array<TimeSplit, 2> splits;

    const OpRow& op() const { return document->rows[row]; }
};

using SelectionHandle = std::shared_ptr<const Selection>;

SelectionHandle describeSelection(const DocumentHandle& document, int row, const Progress& progress);

}  // namespace etscope
