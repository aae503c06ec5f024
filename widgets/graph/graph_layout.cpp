#include "widgets/graph/graph_layout.h"

#include <igraph.h>

#include <mutex>
#include <numeric>

#include "core/base/error.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr double nodeGap = 16;
constexpr double layerGap = 26;
constexpr double groupPadding = 10;
/// A routed link takes a place in every layer that it crosses, so this bounds the work.
constexpr int longestRouted = 40;

/// The order within each layer and the vertical alignments, as igraph's x for each vertex.
std::vector<double> columnsOf(const std::vector<igraph_integer_t>& layers, const std::vector<igraph_integer_t>& edges) {
    static std::mutex mutex;  // Debian builds igraph without thread safety
    const std::scoped_lock lock(mutex);
    igraph_set_error_handler(igraph_error_handler_ignore);
    igraph_vector_int_t edgeView;
    igraph_vector_int_t layerView;
    igraph_vector_int_view(&edgeView, edges.data(), std::ssize(edges));
    igraph_vector_int_view(&layerView, layers.data(), std::ssize(layers));
    std::vector<double> columns;
    igraph_t graph;
    igraph_matrix_t places;
    if (igraph_create(&graph, &edgeView, std::ssize(layers), true) == IGRAPH_SUCCESS) {
        if (igraph_matrix_init(&places, 0, 0) == IGRAPH_SUCCESS) {
            if (igraph_layout_sugiyama(&graph, &places, nullptr, nullptr, &layerView, 1, 1, 12, nullptr) ==
                IGRAPH_SUCCESS)
                columns.assign(&MATRIX(places, 0, 0), &MATRIX(places, 0, 0) + layers.size());
            igraph_matrix_destroy(&places);
        }
        igraph_destroy(&graph);
    }
    if (columns.empty()) fail("The graph could not be laid out.");
    return columns;
}

/// The children of one group. Their places are from the corner of their own bounds.
class Level {
public:
    /// With `entrance`, the first box is the group itself, as a point at the top.
    Level(GraphLayout& layout, const std::vector<int>& boxes, const std::vector<int>& links, bool entrance)
        : layout_(layout), boxes_(boxes), links_(links), first_(entrance ? 1 : 0), layers_(boxes.size()) {
        for (const int box : boxes) sizes_.push_back(layout.boxes[box].rect.size());
        if (entrance) sizes_[0] = {0, 0};
    }

    QSizeF place() {
        assignLayers();
        std::vector<igraph_integer_t> edges;
        std::vector<std::vector<int>> routes;
        for (const int index : links_) {
            GraphLayout::Link& link = layout_.links[index];
            const int from = vertexOf(link.from);
            const int to = vertexOf(link.to);
            link.far = from > to || layers_[to] - layers_[from] > longestRouted;
            std::vector<int>& route = routes.emplace_back(1, from);
            for (auto layer = layers_[from] + 1; !link.far && layer < layers_[to]; ++layer) {
                route.push_back(static_cast<int>(layers_.size()));
                layers_.push_back(layer);
                sizes_.emplace_back(0, 0);
            }
            route.push_back(to);
            for (std::size_t i = 1; !link.far && i < route.size(); ++i)
                edges.insert(edges.end(), {route[i - 1], route[i]});
        }
        std::vector<double> heights(std::ranges::max(layers_) + 1);
        for (std::size_t i = 0; i < layers_.size(); ++i)
            heights[layers_[i]] = std::max(heights[layers_[i]], sizes_[i].height());
        std::vector<double> tops = {0};
        for (const double height : heights) tops.push_back(tops.back() + height + layerGap);
        const std::vector<double> xs =
            spread(heights.size() == layers_.size() || edges.empty() ? ownColumns() : columnsOf(layers_, edges));
        double width = 0;
        for (std::size_t i = 0; i < xs.size(); ++i) width = std::max(width, xs[i] + sizes_[i].width() / 2);
        for (std::size_t i = first_; i < boxes_.size(); ++i)
            layout_.boxes[boxes_[i]].rect.moveTo(xs[i] - sizes_[i].width() / 2, tops[layers_[i]]);
        for (std::size_t i = 0; i < links_.size(); ++i) {
            QPolygonF& points = layout_.links[links_[i]].points;
            for (const int vertex : routes[i]) {
                const auto layer = static_cast<std::size_t>(layers_[vertex]);
                points << QPointF(xs[vertex],
                                  tops[layer] + (vertex == routes[i].front() ? sizes_[vertex].height() : 0));
                if (vertex != routes[i].back()) points << QPointF(xs[vertex], tops[layer] + heights[layer]);
            }
        }
        return {width, tops.back() - layerGap};
    }

private:
    int vertexOf(int box) const { return static_cast<int>(std::ranges::lower_bound(boxes_, box) - boxes_.begin()); }

    /// Boxes are in the order of execution, so a link that leads back is the one that closes a cycle.
    void assignLayers() {
        std::vector<std::vector<int>> readers(boxes_.size());
        for (const int index : links_) {
            const int from = vertexOf(layout_.links[index].from);
            const int to = vertexOf(layout_.links[index].to);
            if (from < to) readers[from].push_back(to);
        }
        for (std::size_t from = 0; from < readers.size(); ++from) {
            for (const int to : readers[from]) layers_[to] = std::max(layers_[to], layers_[from] + 1);
        }
        // What could run long before it is needed, such as an input or a mask, goes just above its first reader.
        for (std::size_t from = readers.size(); from-- > first_;) {
            if (!readers[from].empty())
                layers_[from] = layers_[std::ranges::min(readers[from], {}, [&](int to) { return layers_[to]; })] - 1;
        }
    }

    /// Where there is nothing to untangle.
    std::vector<double> ownColumns() const {
        std::vector<double> counts(layers_.size());
        std::vector<double> columns;
        columns.reserve(layers_.size());
        for (const igraph_integer_t layer : layers_) columns.push_back(counts[layer]++);
        return columns;
    }

    /// igraph takes every vertex to be as wide as the next. This keeps its order and its columns, and gives each the
    /// room that it needs: midway between packing them to the left and to the right.
    std::vector<double> spread(const std::vector<double>& columns) const {
        std::vector<int> order(columns.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, {}, [&](int vertex) { return columns[vertex]; });
        std::vector<double> xs(columns.size());
        for (const double direction : {0.5, -0.5}) {
            std::vector<double> edge(layers_.size());
            double x = 0;
            for (std::size_t first = 0, end = 0; first < order.size(); first = end) {
                std::set<igraph_integer_t> taken;
                for (; end < order.size() && columns[order[end]] == columns[order[first]] &&
                       taken.insert(layers_[order[end]]).second;
                     ++end)
                    x = std::max(x, edge[layers_[order[end]]] + sizes_[order[end]].width() / 2);
                for (const int vertex : std::span(order).subspan(first, end - first)) {
                    xs[vertex] += direction * x;
                    edge[layers_[vertex]] = x + sizes_[vertex].width() / 2 + nodeGap;
                }
            }
            std::ranges::reverse(order);
        }
        double left = INFINITY;
        for (std::size_t i = 0; i < xs.size(); ++i) left = std::min(left, xs[i] - sizes_[i].width() / 2);
        for (double& x : xs) x -= left;
        return xs;
    }

    GraphLayout& layout_;
    const std::vector<int>& boxes_;
    const std::vector<int>& links_;
    std::size_t first_;
    std::vector<igraph_integer_t> layers_;  ///< of the boxes, then of the points where links cross a layer
    std::vector<QSizeF> sizes_;
};

/// By the number of letters, since fonts are the UI thread's.
QSizeF foldedSize(const OpGraph::Item& item) {
    const auto letters = static_cast<double>(item.name.size());
    if (item.kind == OpGraph::Kind::Input || item.kind == OpGraph::Kind::Output) return {30 + 7 * letters, 22};
    return {std::clamp(7 * letters + (item.children.empty() ? 56 : 74), 164.0, 250.0), 38};
}

}  // namespace

QPainterPath GraphLayout::Link::path() const {
    QPainterPath result(points.first());
    for (qsizetype i = 1; i < points.size(); ++i) {
        const QPointF bend(0, std::max(layerGap, std::min(80.0, std::abs(points[i].y() - points[i - 1].y()))) / 2);
        i % 2 == 1 || points[i].x() == points[i - 1].x()
            ? result.lineTo(points[i])
            : result.cubicTo(points[i - 1] + bend, points[i] - bend, points[i]);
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
    const std::vector<OpGraph::Item>& items = layout.graph->items;
    layout.boxOf.assign(items.size(), -1);
    // For each box, and last for the root.
    std::vector<std::vector<int>> children(items.size() + 1);
    std::vector<std::vector<int>> links(items.size() + 1);
    std::vector<int> parents;
    const auto slotOf = [&](int box) { return box < 0 ? items.size() : static_cast<std::size_t>(box); };
    for (int index = 1; index < std::ssize(items); ++index) {
        const OpGraph::Item& item = items[index];
        const int around = layout.boxOf[index] = layout.boxOf[item.parent];
        if (around >= 0 && !layout.boxes[around].open) continue;
        children[slotOf(around)].push_back(layout.boxOf[index] = static_cast<int>(layout.boxes.size()));
        parents.push_back(around);
        layout.boxes.push_back({index, {{}, foldedSize(item)}, !item.children.empty() && unfolded.contains(item.key)});
    }
    std::map<std::pair<int, int>, int> known;
    std::vector<std::set<int>> entered(layout.boxes.size());
    for (const OpGraph::Edge& edge : layout.graph->edges) {
        int from = layout.boxOf[edge.from];
        int to = layout.boxOf[edge.to];
        // A box comes after those around it, so the later one is never the other's ancestor.
        while (parents[from] != parents[to]) {
            int& deeper = parents[from] > parents[to] ? from : to;
            if (&deeper == &to && parents[to] != from) entered[parents[to]].insert(to);
            deeper = parents[deeper];
        }
        if (from == to) continue;
        const auto [entry, isNew] = known.try_emplace({from, to}, layout.links.size());
        if (isNew)
            links[slotOf(parents[from])].push_back(entry->second), layout.links.push_back({from, to, toQt(edge.label)});
        QString& label = layout.links[entry->second].label;
        if (!label.startsWith(toQt(edge.label)) && !label.endsWith("…")) label += ", …";
    }
    std::vector<QPointF> insets(layout.boxes.size());
    for (int box = static_cast<int>(layout.boxes.size()) - 1; box >= -1; --box) {
        if (children[slotOf(box)].empty()) continue;
        progress.check();
        // Where a group's input goes to several of its ops, as in a residual block, that must be seen.
        const bool entrance = box >= 0 && entered[box].size() > 1;
        if (entrance) {
            children[box].insert(children[box].begin(), box);
            for (const int to : entered[box]) {
                links[box].push_back(static_cast<int>(layout.links.size()));
                layout.links.push_back({box, to});
            }
        }
        const QSizeF inner = Level(layout, children[slotOf(box)], links[slotOf(box)], entrance).place();
        if (box < 0) {
            layout.size = inner;
            break;
        }
        QRectF& rect = layout.boxes[box].rect;
        rect.setSize({std::max(rect.width(), inner.width() + 2 * groupPadding),
                      inner.height() + GraphLayout::headerHeight + groupPadding + 3});
        insets[box] = {(rect.width() - inner.width()) / 2, GraphLayout::headerHeight + 3};
    }
    const auto cornerAround = [&](int box) {
        return parents[box] < 0 ? QPointF() : layout.boxes[parents[box]].rect.topLeft() + insets[parents[box]];
    };
    for (int box = 0; box < std::ssize(layout.boxes); ++box) layout.boxes[box].rect.translate(cornerAround(box));
    for (GraphLayout::Link& link : layout.links) {
        link.points.translate(cornerAround(link.to));
        link.bounds = link.points.boundingRect().adjusted(-4, -4, 4, 4);
    }
    return layout;
}

}  // namespace etscope
