#pragma once

#include "core/image/profile.h"
#include "core/session/selection.h"
#include "widgets/plots/plot.h"

// What each plot of the window shows.
namespace etscope {

/// The SNR of each op. Its x is the op's row.
PlotData errorByOp(const DocumentHandle& document);
/// The planned memory that is in use. Its x is the step within its run.
PlotData memoryByOp(const Selection& selection);
PlotData durationHistogram(const Selection& selection);

PlotData valueHistogram(const Profile& profile, bool paired, bool logarithmic);
PlotData errorHistogram(const Profile& profile, ErrorMetric metric, bool logarithmic);
/// The worst and the RMS along one axis of a tensor. Its x is the index along that axis.
PlotData axisProfile(const Profile& profile, int axis, bool paired);
PlotData scatterPlot(const Profile& profile);

}  // namespace etscope
