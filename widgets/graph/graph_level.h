#pragma once

#include "widgets/graph/graph_layout.h"

// The layout of what lies directly in one group of a graph.
namespace etscope {

constexpr double layerGap = 26;

/// Where the tensors of one box cross the border of an unfolded group: at its top to go in, at its bottom to come out.
struct GraphPort {
    bool isExit = false;
    double x = 0;  ///< from the middle of the group
};

/// The part of a link that lies directly in one group.
struct GraphHop {
    /// One of the group's boxes, and a port of that if it is unfolded; or with no box, a port of the group itself.
    struct End {
        int box = -1;
        int port = -1;

        auto operator<=>(const End&) const = default;
    };

    int group = -1;
    End from;
    End to;
    bool far = false;
    QPolygonF points;  ///< from the corner of the bounds of the group's boxes
};

/// Places a group's boxes, its own ports and the points of its hops, each from the corner of the bounds whose size it
/// returns. The boxes must have their sizes, and their ports their places. Throws an Error.
QSizeF placeLevel(GraphLayout& layout, const std::vector<int>& boxes, std::vector<GraphHop*> hops,
                  std::vector<GraphPort>& ports);

}  // namespace etscope
