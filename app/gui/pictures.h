#pragma once

#include "app/gui/workbench.h"
#include "widgets/picture.h"

namespace etscope {

enum class View { Heatmap, Timeline, Errors, TensorPlots, Durations, Memory, Window };

/// A view as it is now, with its caption. An invalid `size` picks one that suits a bug report.
Picture pictureOf(Workbench& workbench, View view, QSize size = {});
/// The view that has the keyboard, or else the heatmap.
View focusedView(const Workbench& workbench);
/// As SVG if the name ends in .svg, else as PNG. Throws an Error.
void savePicture(const Picture& picture, const Path& path, double scale);

Picture windowPicture(QWidget& whole, QSize size);

}  // namespace etscope
