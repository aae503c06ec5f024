#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "core/base/progress.h"
#include "core/model/graph.h"

namespace etscope {

class Study;

/// What the runs of a capture leave in their buffers, worked out in order. Methods that a program plans to share a
/// buffer see each other's writes. Any thread may use it.
class StateHistory {
public:
    explicit StateHistory(const Study& study) : study_(study) {}

    /// The buffers of `flow` as that run finds them, with a stand-in for each that no earlier run wrote. It goes on
    /// from the nearest checkpoint, and stops if `progress` is cancelled.
    CarriedState before(RunId run, const Dataflow& flow, const Progress& progress);

private:
    /// A method and the id of a value; or for a shared buffer, no method and an address.
    using Place = std::pair<int, std::int64_t>;
    using Buffers = std::map<Place, Tensor>;

    Place placeOf(const Run& run, const StatePort& port) const;
    CarriedState seenBy(const Run& run, const Dataflow& flow, const Buffers& buffers) const;
    Buffers after(RunId run, Buffers buffers) const;
    void keep(RunId next, const Buffers& buffers);

    const Study& study_;
    std::mutex mutex_;
    /// By the run that comes next: one for every `stride_` runs, and the latest.
    std::map<RunId, Buffers> checkpoints_;
    std::pair<RunId, Buffers> latest_{RunId(0), {}};
    int stride_ = 1;
};

}  // namespace etscope
