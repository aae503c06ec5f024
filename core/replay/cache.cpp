#include "core/replay/cache.h"
#include "core/base/error.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/sizes.h"

#include <algorithm>

namespace etscope {
namespace {

ValueId tensorArgument(const Node& node, std::string_view name) {
    const Argument* argument = node.argument(name);
    return argument && argument->values.size() == 1 ? argument->values[0] : ValueId();
}

/// Whether no op's tensor was logged, but the inputs that give all sizes and positions are sure.
bool followsFromInputs(const Graph& graph) {
    return graph.run->tensors.empty() && graph.run->hasLoggedInputs();
}

Tensor placesIn(const Graph& graph, ValueId indices) {
    const Tensor& logged = graph.values[indices].tensor;
    try {
        return logged.hasData() || !followsFromInputs(graph) ? logged : smallResult(graph, indices);
    } catch (const Error&) {  // they depend on more than a few integers
        return {};
    }
}

std::optional<CacheWrite> writeAt(const Graph& graph, NodeId id, ValueId cache) {
    const Node& node = graph.nodes[id];
    const Tensor& whole = graph.values[cache].tensor;
    CacheWrite write{id, cache};
    const Argument* indices = node.argument("indices");
    if (const Argument* start = node.argument("start_pos"); start && !indices) {
        const auto* position = std::get_if<std::int64_t>(&graph.literalOf(*start));
        const ValueId value = tensorArgument(node, "value");
        const bool hasSizes = value && (graph.values[value].tensor.hasData() || followsFromInputs(graph));
        if (!position || !hasSizes || graph.values[value].tensor.rank() < 2) return std::nullopt;
        write.position = *position;
        write.length = graph.values[value].tensor.shape()[1];
    } else if (indices && indices->isList &&
               std::ranges::count_if(indices->values, [](ValueId value) { return value >= 0; }) == 1 &&
               indices->values.back()) {
        constexpr double largestPosition = 0x1p40;
        const Tensor places = placesIn(graph, indices->values.back());
        if (!places.hasData() || places.count() == 0 ||
            places.at(places.count() - 1) - places.at(0) != static_cast<double>(places.count() - 1) ||
            std::abs(places.at(0)) > largestPosition)
            return std::nullopt;
        write.axis = static_cast<int>(indices->values.size()) - 1;
        write.position = static_cast<std::int64_t>(places.at(0));
        write.length = places.count();
    } else {
        return std::nullopt;
    }
    // Attention's caches have an axis of heads and one of features besides.
    if (whole.rank() < 3 || write.axis >= whole.rank()) return std::nullopt;
    write.capacity = whole.shape()[write.axis];
    return write;
}

}  // namespace

std::vector<CacheWrite> cacheWritesOf(const Graph& graph) {
    std::vector<CacheWrite> writes;
    for (const StatePort& port : graph.flow->state) {
        for (const NodeId id : graph.values[port.before].consumers) {
            if (!writesPartOf(graph.nodes[id], port.before)) continue;
            if (const auto write = writeAt(graph, id, port.before)) writes.push_back(*write);
        }
    }
    return writes;
}

}  // namespace etscope
