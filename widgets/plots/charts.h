#pragma once

#include "core/image/profile.h"
#include "core/session/selection.h"
#include "widgets/plots/plot.h"

// What each plot of the window shows.
namespace etscope {

/// x is the row.
PlotData errorByOp(const DocumentHandle& document);
/// x is the step within its run.
PlotData memoryByOp(const Selection& selection);
PlotData durationHistogram(const Selection& selection);

PlotData valueHistogram(const Profile& profile, bool paired, bool logarithmic);
PlotData errorHistogram(const Profile& profile, ErrorMetric metric, bool logarithmic);
/// x is the index along the axis.
PlotData axisProfile(const Profile& profile, int axis, bool paired);
PlotData scatterPlot(const Profile& profile);

}  // namespace etscope
