#include "widgets/graph/graph_layout.h"

#include <map>

#include "widgets/graph/graph_level.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr double groupPadding = 10;

/// The size of a folded box. It goes by the number of letters, since fonts are the UI thread's.
QSizeF foldedSize(const OpGraph::Item& item) {
    const auto letters = static_cast<double>(item.name.size());
    if (item.kind == OpGraph::Kind::Input || item.kind == OpGraph::Kind::Output) return {30 + 7 * letters, 22};
    const double forName = 7 * letters + (item.children.empty() ? 56 : 74);
    const double forWindow = 5.2 * static_cast<double>(item.window.size()) + 30;
    return {std::clamp(std::max(forName, forWindow), 164.0, 250.0), item.window.empty() ? 38.0 : 51.0};
}

/// Adds a point to a line, in place of the last one if that lies straight between its neighbours.
void extendLine(QPolygonF& line, QPointF point) {
    constexpr double unseen = 0.01;
    const auto isAbove = [&](qsizetype fromEnd) {
        return line.size() >= fromEnd && std::abs(line[line.size() - fromEnd].x() - point.x()) < unseen;
    };
    if (isAbove(1)) point.setX(line.last().x());
    if (isAbove(1) && isAbove(2)) line.removeLast();
    line << point;
}

class LayoutBuilder {
public:
    LayoutBuilder(GraphLayout& layout, const Progress& progress) : layout_(layout), progress_(progress) {}

    void build(const std::set<std::string>& unfolded) {
        addBoxes(unfolded);
        for (const OpGraph::Edge& edge : layout_.graph->edges) addEdge(edge);
        placeGroups();
        for (std::size_t link = 0; link < layout_.links.size(); ++link) joinHops(layout_.links[link], routes_[link]);
    }

private:
    void addBoxes(const std::set<std::string>& unfolded) {
        const std::vector<OpGraph::Item>& items = layout_.graph->items;
        layout_.boxOf.assign(items.size(), -1);
        for (int index = 1; index < std::ssize(items); ++index) {
            const OpGraph::Item& item = items[index];
            const int around = layout_.boxOf[item.parent];
            const bool inSight = around < 0 || layout_.boxes[around].open;
            layout_.boxOf[index] = inSight ? static_cast<int>(layout_.boxes.size()) : around;
            if (!inSight) continue;
            children_[around].push_back(layout_.boxOf[index]);
            parents_.push_back(around);
            layout_.boxes.push_back(
                {index, {{}, foldedSize(item)}, !item.children.empty() && unfolded.contains(item.key)});
        }
    }

    void addEdge(const OpGraph::Edge& edge) {
        const int from = layout_.boxOf[edge.from];
        const int to = layout_.boxOf[edge.to];
        if (from == to) return;
        if (const auto known = linkOf_.find({from, to}); known != linkOf_.end()) {
            QString& label = layout_.links[known->second].label;
            if (!label.startsWith(toQt(edge.label)) && !label.endsWith("…")) label += ", …";
            return;
        }
        std::vector<int> route = routeOf(from, to);
        if (route.empty()) return;
        linkOf_[{from, to}] = layout_.links.size();
        layout_.links.push_back({from, to, toQt(edge.label)});
        routes_.push_back(std::move(route));
    }

    /// The hops out of the groups around one box, across, and into those around the other. None if one holds the other.
    std::vector<int> routeOf(int source, int reader) {
        // A box comes after those around it.
        const int outer = std::min(source, reader);
        for (int box = std::max(source, reader); box >= outer; box = parents_[box]) {
            if (box == outer) return {};
        }
        GraphHop::End from{source};
        GraphHop::End to{reader};
        std::vector<int> outwards;
        std::vector<int> inwards;
        while (parents_[from.box] != parents_[to.box]) {
            const bool isExit = parents_[from.box] > parents_[to.box];
            const int group = parents_[isExit ? from.box : to.box];
            const auto [port, isNew] = portOf_.try_emplace({group, source}, std::ssize(ports_));
            if (isNew) ports_.push_back({isExit});
            const GraphHop::End border{.port = port->second};
            if (isExit) {
                outwards.push_back(hopOf(group, from, border));
                from = {group, border.port};
            } else {
                inwards.push_back(hopOf(group, border, to));
                to = {group, border.port};
            }
        }
        outwards.push_back(hopOf(parents_[from.box], from, to));
        outwards.insert(outwards.end(), inwards.rbegin(), inwards.rend());
        return outwards;
    }

    int hopOf(int group, GraphHop::End from, GraphHop::End to) {
        const auto [entry, isNew] = hopOf_.try_emplace({from, to}, std::ssize(hops_));
        if (isNew) hops_.push_back({group, from, to});
        return entry->second;
    }

    void placeGroups() {
        std::map<int, std::vector<GraphHop*>> hopsIn;
        for (GraphHop& hop : hops_) hopsIn[hop.group].push_back(&hop);
        insets_.resize(layout_.boxes.size());
        for (auto entry = children_.rbegin(); entry != children_.rend(); ++entry) {
            progress_.check();
            const int group = entry->first;
            const QSizeF inner = placeLevel(layout_, entry->second, hopsIn[group], ports_);
            if (group < 0) {
                layout_.size = inner;
                continue;
            }
            constexpr double top = GraphLayout::headerHeight + 3;
            QRectF& rect = layout_.boxes[group].rect;
            rect.setSize(
                {std::max(rect.width(), inner.width() + 2 * groupPadding), top + inner.height() + groupPadding});
            insets_[group] = {(rect.width() - inner.width()) / 2, top};
        }
        for (int box = 0; box < std::ssize(layout_.boxes); ++box)
            layout_.boxes[box].rect.translate(cornerIn(parents_[box]));
    }

    QPointF cornerIn(int group) const {
        return group < 0 ? QPointF() : layout_.boxes[group].rect.topLeft() + insets_[group];
    }

    void joinHops(GraphLayout::Link& link, const std::vector<int>& route) const {
        for (const int index : route) {
            const GraphHop& hop = hops_[index];
            const QPointF corner = cornerIn(hop.group);
            link.far = link.far || hop.far;
            if (hop.from.box >= 0 && hop.to.box >= 0)
                link.named = QLineF(hop.points[1], hop.points[2]).translated(corner);
            for (const QPointF point : hop.points) extendLine(link.points, point + corner);
        }
        link.bounds = link.points.boundingRect().adjusted(-4, -4, 4, 4);
    }

    GraphLayout& layout_;
    const Progress& progress_;
    std::vector<int> parents_;                  ///< of each box; -1 for the root
    std::map<int, std::vector<int>> children_;  ///< by the box around them
    std::vector<QPointF> insets_;               ///< from an unfolded box's corner to that of its children
    std::vector<GraphPort> ports_;
    std::vector<GraphHop> hops_;
    std::vector<std::vector<int>> routes_;       ///< each link's hops
    std::map<std::pair<int, int>, int> portOf_;  ///< by group, and the box that its tensors come from
    std::map<std::pair<GraphHop::End, GraphHop::End>, int> hopOf_;
    std::map<std::pair<int, int>, std::size_t> linkOf_;
};

}  // namespace

QPainterPath GraphLayout::Link::path() const {
    QPainterPath result(points.first());
    for (qsizetype i = 1; i < points.size(); ++i) {
        const QPointF bend(0, std::clamp(std::abs(points[i].y() - points[i - 1].y()), layerGap, 80.0) / 2);
        if (points[i].x() == points[i - 1].x()) {
            result.lineTo(points[i]);
        } else {
            result.cubicTo(points[i - 1] + bend, points[i] - bend, points[i]);
        }
    }
    return result;
}

int GraphLayout::boxOfRow(int row) const {
    return row < 0 || row >= std::ssize(graph->itemOfRow) || graph->itemOfRow[row] < 0 ? -1
                                                                                       : boxOf[graph->itemOfRow[row]];
}

GraphLayout layOutGraph(std::shared_ptr<const OpGraph> graph, const std::set<std::string>& unfolded,
                        const Progress& progress) {
    GraphLayout layout{std::move(graph)};
    LayoutBuilder(layout, progress).build(unfolded);
    return layout;
}

}  // namespace etscope
