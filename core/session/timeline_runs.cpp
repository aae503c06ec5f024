#include "core/session/timeline_runs.h"

#include <algorithm>

namespace etscope {

RunIds timelineRuns(const Document& document, int row, RunId named, bool showsErrors) {
    if (!showsErrors && std::ranges::none_of(document.target().runs, &Run::hasValues))
        return document.typicalRunsOf(row);
    const SpillVector<RunPair>& pairs = document.diagnosis.runs;
    const auto pair = std::ranges::find(pairs, named, &RunPair::target);
    return pair == pairs.end() ? document.runsOf(row) : RunIds{pair->reference, pair->target};
}

}  // namespace etscope
