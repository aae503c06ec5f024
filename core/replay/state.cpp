#include "core/replay/state.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/replay/cache.h"
#include "core/replay/interpreter.h"

namespace etscope {
namespace {

Tensor carriedTensor(Array array, DType dtype) {
    if (sizeOf(dtype) > 2 && dtype != DType::Float32) return toTensor(std::move(array)).asSimulated();
    return Tensor::owning(DType::Float32, array.shape, std::vector<float>(array.values.begin(), array.values.end()))
        .asSimulated();
}

}  // namespace

CarriedState stateAfter(const Graph& graph) {
    CarriedState state;
    for (const StatePort& port : graph.flow->state) {
        // A buffer that nothing writes is scratch memory.
        if (!port.after || port.after == port.before) continue;
        const Tensor& planned = graph.flow->values[port.before].tensor;
        Tensor left = graph.values[port.after].tensor;
        try {
            if (!left.hasData()) left = carriedTensor(std::move(evaluate(graph, {port.after})[0]), planned.dtype());
        } catch (const Error&) {  // the run did not log what it wrote
            continue;
        }
        if (left.count() == planned.count())
            state[port.id] = left.withQuantisation(nullptr).reshaped(planned.shape()).asSimulated();
    }
    return state;
}

CarriedState withUnknowns(const Dataflow& flow, CarriedState state) {
    for (const StatePort& port : flow.state) {
        const Value& buffer = flow.values[port.before];
        const auto writes = [&](NodeId node) {
            return writesPartOf(flow.nodes[node], port.before) &&
                   (isFloat(buffer.tensor.dtype()) || !flow.nodes[node].rule->writes.empty());
        };
        if (state.contains(port.id) || buffer.tensor.count() > limits::replayElements ||
            std::ranges::none_of(buffer.consumers, writes))
            continue;
        state[port.id] =
            Tensor::owning(DType::Float32, buffer.tensor.shape(), std::vector<float>(buffer.tensor.count(), NAN))
                .asSimulated();
    }
    return state;
}

}  // namespace etscope
