#include "core/replay/cache.h"
#include "core/formats/executorch/export_graph.h"

#include <algorithm>

namespace etscope {
namespace {

ValueId tensorArgument(const Node& node, std::string_view name) {
    const Argument* argument = node.argument(name);
    return argument && argument->values.size() == 1 ? argument->values[0] : ValueId();
}

std::optional<CacheWrite> writeAt(const Graph& graph, NodeId id, ValueId cache) {
    const Node& node = graph.nodes[id];
    const Tensor& whole = graph.values[cache].tensor;
    CacheWrite write{id, cache};
    const Argument* indices = node.argument("indices");
    if (const Argument* start = node.argument("start_pos"); start && !indices) {
        const auto* position = std::get_if<std::int64_t>(&graph.literalOf(*start));
        const ValueId value = tensorArgument(node, "value");
        if (!position || !value || !graph.values[value].tensor.hasData() || graph.values[value].tensor.rank() < 2)
            return std::nullopt;
        write.position = *position, write.length = graph.values[value].tensor.shape()[1];
    } else if (indices && indices->isList &&
               std::ranges::count_if(indices->values, [](ValueId value) { return value >= 0; }) == 1 &&
               indices->values.back()) {
        const Tensor& places = graph.values[indices->values.back()].tensor;
        if (!places.hasData() || places.count() == 0 ||
            places.at(places.count() - 1) - places.at(0) != static_cast<double>(places.count() - 1) ||
            std::abs(places.at(0)) > 0x1p40)
            return std::nullopt;
        write.axis = static_cast<int>(indices->values.size()) - 1;
        write.position = static_cast<std::int64_t>(places.at(0)), write.length = places.count();
    } else {
        return std::nullopt;
    }
    // Attention's caches have an axis of heads and one of features besides.
    if (whole.rank() < 3 || write.axis >= whole.rank()) return std::nullopt;
    write.capacity = whole.shape()[write.axis];
    return write;
}

}  // namespace

bool writesPartOf(const Node& node, ValueId tensor) {
    return !node.rule->writes.empty() ||
           (node.argument("indices") && node.argument("values") && tensorArgument(node, "self") == tensor);
}

std::vector<CacheWrite> cacheWritesOf(const Graph& graph) {
    std::vector<CacheWrite> writes;
    for (const StatePort& port : graph.flow->state) {
        for (const NodeId id : graph.values[port.before].consumers) {
            if (const auto write =
                    writesPartOf(graph.nodes[id], port.before) ? writeAt(graph, id, port.before) : std::nullopt)
                writes.push_back(*write);
        }
    }
    return writes;
}

}  // namespace etscope
