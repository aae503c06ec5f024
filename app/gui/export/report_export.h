#pragma once

#include <functional>

#include "app/gui/shell/workbench.h"

namespace etscope {

struct ReportOptions {
    Path folder;
    bool reproducer = false;
    bool strip = false;
};

/// Work that any thread can do. It throws an Error.
using Writing = std::function<void(Progress&)>;

/// Draws the pictures of a report on what the workbench shows now, between other events, and then hands over the
/// rest of the work.
void prepareReport(Workbench& workbench, const ReportOptions& options, const std::function<void(Writing)>& ready);

}  // namespace etscope
