#pragma once

#include <functional>

#include "app/gui/workbench.h"

namespace etscope {

struct ReportOptions {
    Path folder;
    bool reproducer = false;
    bool strip = false;
};

/// Draws the report's pictures, and returns the rest of the work, which any thread can do. That throws an Error.
std::function<void(Progress&)> prepareReport(Workbench& workbench, const ReportOptions& options);

}  // namespace etscope
