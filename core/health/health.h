#pragma once

#include <vector>

#include "core/base/finding.h"
#include "core/replay/study.h"

namespace etscope {

/// What one capture shows by itself.
struct Health {
    Findings findings;  ///< those of the capture's files first
    /// For each run, the first run that logged the very same values; -1 if it logged none.
    std::vector<int> equalTo;
};

/// A note for each delegate call that hides its ops, with the way to look inside. checkHealth() includes them.
void checkPartitions(const Capture& capture, Findings& findings);

Health checkHealth(const Study& study, Progress& progress = Progress::ignored());

}  // namespace etscope
