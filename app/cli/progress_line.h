#pragma once

#include <thread>
#include "core/base/progress.h"

namespace etscope {

/// While it lives, shows a job's stage on the terminal, once that has taken a second. Elsewhere it shows nothing.
class ProgressLine {
public:
    ProgressLine();

    Progress progress;

private:
    std::jthread painter_;
};

}  // namespace etscope
