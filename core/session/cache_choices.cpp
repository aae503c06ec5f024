#include "core/session/cache_choices.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/replay/cache.h"
#include "core/replay/interpreter.h"
#include "core/replay/state.h"

namespace etscope {
namespace {

/// PyTorch's file may leave a cache out. It is then put together from what each run up to this one wrote.
Tensor rebuiltCache(const Graph& graph, const Node& writer, const Progress& progress) {
    const ValueId after = writer.outputs.back();
    Tensor cache = filledState(graph.values[after].tensor, NAN);
    for (const Run& run : std::span(graph.capture->runs.data(), graph.run + 1)) {
        if (run.structure != graph.run->structure) fail("an earlier run logged other ops");
        Graph earlier(graph.flow, graph.capture, &run);
        earlier.values[writer.inputs[0]].tensor = cache;
        cache = toTensor(std::move(evaluate(earlier, {after}, {.progress = &progress})[0])).asSimulated();
    }
    return cache;
}

/// The first positions of what the op left in its cache, a row for each. Unknown if that cannot be told.
Tensor byPosition(const Graph& graph, const Node& writer, std::int64_t positions, const Progress& progress) {
    const ValueId after = writer.outputs.back();
    Tensor cache = graph.values[after].tensor;
    try {
        if (!cache.hasData() && graph.capture->kind == Capture::Kind::PyTorch)
            cache = rebuiltCache(graph, writer, progress);
        if (!cache.hasData()) cache = toTensor(std::move(evaluate(graph, {after})[0])).asSimulated();
    } catch (const Error&) {  // the run did not log what it wrote
        return {};
    }
    const Argument* indices = writer.argument("start_pos") ? nullptr : writer.argument("indices");
    const auto axis = indices ? std::ssize(indices->values) - 1 : 1;
    if (axis < 0 || axis >= cache.rank() || positions < 1 || positions > cache.shape()[axis]) return {};
    Shape shape = cache.shape();
    Shape strides = cache.strides();
    shape[axis] = positions;
    for (Shape* each : {&shape, &strides}) std::rotate(each->begin(), each->begin() + axis, each->begin() + axis + 1);
    const Tensor rows = cache.withQuantisation(nullptr).restrided(shape, strides);
    const std::vector<double> values = rows.values();
    const Tensor flat = Tensor::owning(DType::Float32, {positions, rows.count() / positions},
                                       std::vector<float>(values.begin(), values.end()));
    return cache.isSimulated() ? flat.asSimulated() : flat;
}

/// The reference's op that writes the cache of that name, or in the same program the same op.
const Node* twinWriter(const Graph& graph, const CacheWrite& write, const Graph& reference) {
    const std::string& name = graph.values[write.cache].name;
    for (ValueId id(0); id < std::ssize(reference.values); ++id) {
        const Value& value = reference.values[id];
        if (value.origin != Value::Origin::State) continue;
        for (const NodeId writer : value.consumers) {
            const Node& node = reference.nodes[writer];
            if (!writesPartOf(node, id) || node.outputs.empty()) continue;
            const bool bothNamed = !name.empty() && !value.name.empty();
            const bool isTwin = bothNamed ? value.name == name
                                          : reference.run->structure == graph.run->structure &&
                                                node.step == graph.nodes[write.node].step;
            if (isTwin) return &node;
        }
    }
    return nullptr;
}

}  // namespace

std::vector<CacheChoice> cacheChoices(const Graph& graph, const std::vector<ValueId>& inputs, const Graph* reference,
                                      const Progress& progress) {
    std::vector<CacheChoice> choices;
    for (const CacheWrite& write : cacheWritesOf(graph)) {
        const std::array ends = {write.cache, graph.nodes[write.node].outputs.back()};
        if (std::ranges::none_of(inputs,
                                 [&](ValueId id) { return std::ranges::count(ends, graph.flow->viewSource(id)) > 0; }))
            continue;
        const std::int64_t positions = std::min(write.position + write.length, write.capacity);
        const Tensor own = byPosition(graph, graph.nodes[write.node], positions, progress);
        if (!own.hasData()) continue;
        const Node* twin = reference ? twinWriter(graph, write, *reference) : nullptr;
        const Tensor theirs = twin ? byPosition(*reference, *twin, positions, progress) : Tensor();
        const std::string& name = graph.values[write.cache].name;
        std::int64_t unknown = 0;
        for (std::int64_t position = 0; position < positions && own.isSimulated() && own.count() > 0; ++position)
            unknown += std::isnan(own.at(position * own.shape()[1])) ? 1 : 0;
        choices.push_back(
            {{.name = fmt::format(
                  "cache {}, by position{}",
                  name.empty() ? fmt::format("of #{}", graph.run->steps[graph.nodes[write.node].step].instruction)
                               : name,
                  unknown > 0 ? fmt::format(" ({} that no run wrote, in magenta)", unknown) : ""),
              .tensors = {theirs.shape() == own.shape() ? theirs : Tensor(), own},
              .origin = Value::Origin::State},
             ends});
    }
    return choices;
}

}  // namespace etscope
