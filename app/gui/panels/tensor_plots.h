#pragma once

#include <QStackedWidget>

#include "core/image/profile.h"
#include "core/quant/quant.h"
#include "widgets/heatmap/heatmap_content.h"
#include "widgets/plots/plot.h"

namespace etscope {

/// The plots under the heatmap, a page each: histograms with range handles, profiles along the axes, and a scatter.
class TensorPlots : public QStackedWidget {
    Q_OBJECT

public:
    explicit TensorPlots(QWidget* parent = nullptr);

    void showProfile(const Profile& profile, const HeatmapContent& content, bool logarithmic, Range values,
                     Range errors);
    void markIndex(const std::optional<etscope::Shape>& index);
    /// Draws the current page's plots side by side.
    void paintAt(QPainter& painter, QSize size);

Q_SIGNALS:
    /// The user has set the range of the colours. With no range, they go back to the whole.
    void rangeChosen(bool ofErrors, const std::optional<etscope::Range>& range);
    void indexPicked(int axis, qint64 index);

private:
    std::array<Plot*, 2> histograms_;
    std::array<Plot*, 4> profiles_;
    std::array<int, 4> axes_{};
    Plot* scatter_;
};

}  // namespace etscope
