#include "widgets/graph/graph_level.h"

#include <igraph.h>

#include <map>
#include <mutex>
#include <numeric>

#include "core/base/error.h"

namespace etscope {
namespace {

constexpr double nodeGap = 16;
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
    constexpr int mostSweeps = 12;
    if (igraph_create(&graph, &edgeView, std::ssize(layers), /*directed=*/true) == IGRAPH_SUCCESS) {
        if (igraph_matrix_init(&places, 0, 0) == IGRAPH_SUCCESS) {
            if (igraph_layout_sugiyama(&graph, &places, nullptr, nullptr, &layerView, /*hgap=*/1, /*vgap=*/1,
                                       mostSweeps, nullptr) == IGRAPH_SUCCESS)
                columns.assign(&MATRIX(places, 0, 0), &MATRIX(places, 0, 0) + layers.size());
            igraph_matrix_destroy(&places);
        }
        igraph_destroy(&graph);
    }
    if (columns.empty()) fail("The graph could not be laid out.");
    return columns;
}

/// The children of one group, between the ports at its top and at its bottom. Their places are from the corner of
/// their own bounds.
class Level {
public:
    Level(GraphLayout& layout, const std::vector<int>& boxes, std::vector<GraphHop*> hops,
          std::vector<GraphPort>& ports)
        : layout_(layout), boxes_(boxes), hops_(std::move(hops)), ports_(ports) {
        for (const int box : boxes) sizes_.push_back(layout.boxes[box].rect.size());
        for (const GraphHop* hop : hops_) {
            for (const GraphHop::End& end : {hop->from, hop->to}) {
                if (end.box < 0 && vertexOfPort_.try_emplace(end.port, std::ssize(sizes_)).second)
                    sizes_.emplace_back(0, 0);
            }
        }
        layers_.resize(sizes_.size());
    }

    QSizeF place() {
        assignLayers();
        const std::vector<igraph_integer_t> edges = route();
        const bool isChain = std::set(layers_.begin(), layers_.end()).size() == layers_.size();
        xs_ = spread(isChain || edges.empty() ? ownColumns() : columnsOf(layers_, edges));
        double width = 0;
        for (std::size_t i = 0; i < xs_.size(); ++i) width = std::max(width, xs_[i] + sizes_[i].width() / 2);
        const double entryGap = gapForPorts(/*exits=*/false);
        const double exitGap = gapForPorts(/*exits=*/true);
        for (const auto& [port, vertex] : vertexOfPort_) ports_[port].x = xs_[vertex] - width / 2;

        std::vector<double> heights(exitLayer_ + 1);
        for (std::size_t i = 0; i < layers_.size(); ++i)
            heights[layers_[i]] = std::max(heights[layers_[i]], sizes_[i].height());
        std::vector<double> tops = {0, entryGap};
        for (igraph_integer_t layer = 1; layer < exitLayer_; ++layer)
            tops.push_back(tops.back() + heights[layer] + (layer + 1 == exitLayer_ ? exitGap : layerGap));
        for (std::size_t i = 0; i < boxes_.size(); ++i)
            layout_.boxes[boxes_[i]].rect.moveTo(xs_[i] - sizes_[i].width() / 2, tops[layers_[i]]);
        for (std::size_t i = 0; i < hops_.size(); ++i) {
            GraphHop& hop = *hops_[i];
            const int first = routes_[i].front();
            const int last = routes_[i].back();
            hop.points << QPointF(xOf(hop.from), tops[layers_[first]] + sizes_[first].height());
            for (const int vertex : std::span(routes_[i]).first(routes_[i].size() - 1)) {
                const double x = vertex == first ? xOf(hop.from) : xs_[vertex];
                const double top = tops[layers_[vertex]];
                if (vertex != first) hop.points << QPointF(x, top);
                hop.points << QPointF(x, top + heights[layers_[vertex]]);
            }
            hop.points << QPointF(xOf(hop.to), tops[layers_[last]]);
        }
        return {width, tops.back()};
    }

private:
    int vertexOf(GraphHop::End end) const {
        return end.box < 0 ? vertexOfPort_.at(end.port)
                           : static_cast<int>(std::ranges::lower_bound(boxes_, end.box) - boxes_.begin());
    }

    double xOf(GraphHop::End end) const {
        return xs_[vertexOf(end)] + (end.box >= 0 && end.port >= 0 ? ports_[end.port].x : 0);
    }

    /// Boxes come after those that feed them, so a hop that leads back closes a loop of the model.
    static bool leadsBack(const GraphHop& hop) { return hop.to.box >= 0 && hop.from.box > hop.to.box; }

    /// The first layer is for the ports that lead in, and the last for those that lead out.
    void assignLayers() {
        std::vector<std::vector<int>> readers(boxes_.size());
        for (const GraphHop* hop : hops_) {
            if (hop->from.box >= 0 && hop->to.box >= 0 && !leadsBack(*hop))
                readers[vertexOf(hop->from)].push_back(vertexOf(hop->to));
        }
        std::fill_n(layers_.begin(), boxes_.size(), 1);
        for (std::size_t from = 0; from < readers.size(); ++from) {
            for (const int to : readers[from]) layers_[to] = std::max(layers_[to], layers_[from] + 1);
        }
        // What could run long before it is needed, such as an input or a mask, goes just above its first reader.
        for (std::size_t from = readers.size(); from-- > 0;) {
            if (!readers[from].empty())
                layers_[from] = layers_[std::ranges::min(readers[from], {}, [&](int to) { return layers_[to]; })] - 1;
        }
        exitLayer_ = std::ranges::max(layers_) + 1;
        for (const auto& [port, vertex] : vertexOfPort_) layers_[vertex] = ports_[port].isExit ? exitLayer_ : 0;
    }

    /// Gives each hop a vertex in every layer that it crosses. Returns the pairs of vertices that are joined.
    std::vector<igraph_integer_t> route() {
        std::vector<igraph_integer_t> edges;
        for (GraphHop* hop : hops_) {
            const int from = vertexOf(hop->from);
            const int to = vertexOf(hop->to);
            hop->far = leadsBack(*hop) || layers_[to] - layers_[from] > longestRouted;
            std::vector<int>& route = routes_.emplace_back(1, from);
            for (auto layer = layers_[from] + 1; !hop->far && layer < layers_[to]; ++layer) {
                route.push_back(static_cast<int>(layers_.size()));
                layers_.push_back(layer);
                sizes_.emplace_back(0, 0);
            }
            route.push_back(to);
            for (std::size_t i = 1; !hop->far && i < route.size(); ++i)
                edges.insert(edges.end(), {route[i - 1], route[i]});
        }
        return edges;
    }

    /// Puts each port that has only one hop in line with it. Returns the height that the others need to fan out.
    double gapForPorts(bool exits) {
        std::map<int, std::vector<double>> neighbours;
        for (std::size_t i = 0; i < hops_.size(); ++i) {
            const GraphHop& hop = *hops_[i];
            const std::vector<int>& route = routes_[i];
            if ((exits ? hop.to : hop.from).box >= 0 || hop.far) continue;
            const double next =
                route.size() == 2 ? xOf(exits ? hop.from : hop.to) : xs_[route[exits ? route.size() - 2 : 1]];
            neighbours[exits ? route.back() : route.front()].push_back(next);
        }
        double gap = 0;
        for (const auto& [port, places] : neighbours) {
            if (places.size() == 1) {
                xs_[port] = places[0];
            } else {
                gap = layerGap;
            }
        }
        return gap;
    }

    /// The columns for a level with nothing to untangle: each layer's vertices in their own order.
    std::vector<double> ownColumns() const {
        std::vector<double> counts(exitLayer_ + 1);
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
            std::vector<double> edge(exitLayer_ + 1);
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
    std::vector<GraphHop*> hops_;
    std::vector<GraphPort>& ports_;
    std::map<int, int> vertexOfPort_;
    // For the boxes, then the group's ports, then the points where hops cross a layer.
    std::vector<igraph_integer_t> layers_;
    std::vector<QSizeF> sizes_;
    std::vector<double> xs_;
    std::vector<std::vector<int>> routes_;  ///< each hop's vertices
    igraph_integer_t exitLayer_ = 0;
};

}  // namespace

QSizeF placeLevel(GraphLayout& layout, const std::vector<int>& boxes, std::vector<GraphHop*> hops,
                  std::vector<GraphPort>& ports) {
    return Level(layout, boxes, std::move(hops), ports).place();
}

}  // namespace etscope
