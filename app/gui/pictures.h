#pragma once

#include <functional>

#include "app/gui/workbench.h"
#include "core/report/bug_report.h"
#include "widgets/picture.h"

namespace etscope {

enum class View { Heatmap, Timeline, Errors, TensorPlots, Durations, Memory, Window };

/// A view as it is now, with its caption. An invalid `size` picks one that suits a bug report.
Picture pictureOf(Workbench& workbench, View view, QSize size = {});
/// The view that has the keyboard, or else the heatmap.
View focusedView(const Workbench& workbench);
/// As SVG if the name ends in .svg, else as PNG. Throws an Error.
void savePicture(const Picture& picture, const Path& path, double scale);

struct ReportOptions {
    Path folder;
    bool reproducer = false;
    bool strip = false;
};

/// Draws the report's pictures, and returns the rest of the work, which any thread can do. That throws an Error.
std::function<void(Progress&)> prepareReport(Workbench& workbench, const ReportOptions& options);

/// The banner's word and sentence.
struct BannerText {
    Verdict verdict = Verdict::NothingCompared;
    QString word;
    QString sentence;
};

BannerText bannerOf(const Document& document);

Picture windowPicture(QWidget& whole, QSize size);

}  // namespace etscope
