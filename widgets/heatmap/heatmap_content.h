#pragma once

#include <QColor>
#include <QString>
#include <array>
#include <memory>
#include <vector>

#include "core/image/slice.h"
#include "core/replay/cause.h"
#include "widgets/theme.h"

namespace etscope {

/// A tensor, its reference and their error, as the heatmap and the bars draw them.
struct HeatmapContent {
    std::shared_ptr<const Slice> slice;  ///< null shows the message
    QString message;
    std::array<QString, 3> titles;  ///< reference, target, error
    std::vector<Box> region;        ///< where the fault lies
    bool hasNan = false;
    bool hasInf = false;
    std::array<bool, 3> simulated{};
    Side owner = Target;    ///< the capture that the slice's target comes from
    Side atFault = Target;  ///< which of the slice's two tensors has the region

    /// The colour that stands for one of the slice's two tensors: that of the capture that it comes from.
    QColor inkOf(Side side) const {
        if (side == Target) return theme().ofSide(owner);
        return owner == Reference ? theme().faint : theme().reference;
    }
};

}  // namespace etscope
