#pragma once

#include <QPainterPath>
#include <set>

#include "core/session/op_graph.h"

namespace etscope {

/// Where the items of an OpGraph that are in sight lie, from top to bottom.
struct GraphLayout {
    static constexpr double headerHeight = 22;  ///< of an unfolded group
    static constexpr int fontPixels = 12;

    struct Box {
        int item = 0;
        QRectF rect;
        bool open = false;
    };
    /// Stands for all the edges between what two boxes hold. It passes through the unfolded groups on its way.
    struct Link {
        int from = 0;
        int to = 0;
        QString label;
        bool far = false;  ///< it spans too much to be routed, and is drawn only for a chosen box
        QPolygonF points;  ///< two that lie above each other are joined by a straight line, and others by a curve
        QLineF named;      ///< the stretch that its label goes beside: the first in the group that holds both ends
        QRectF bounds;

        QPainterPath path() const;
    };

    std::shared_ptr<const OpGraph> graph;
    std::vector<Box> boxes;  ///< each after the one around it
    std::vector<Link> links;
    std::vector<int> boxOf;  ///< for each item: its own box, or that of the folded group that it is in
    QSizeF size;

    /// -1 if the row is not in the graph.
    int boxOfRow(int row) const;
    const OpGraph::Item& itemOf(int box) const { return graph->items[boxes[box].item]; }
};

/// Lays each unfolded group out by itself, the innermost first. Any thread may call it. Throws an Error.
GraphLayout layOutGraph(std::shared_ptr<const OpGraph> graph, const std::set<std::string>& unfolded,
                        const Progress& progress = Progress::ignored());

}  // namespace etscope
