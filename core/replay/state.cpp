#include "core/replay/state.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/replay/cache.h"
#include "core/replay/interpreter.h"

namespace etscope {
Tensor carriedTensor(Array array, DType dtype) {
    if (sizeOf(dtype) > 2 && dtype != DType::Float32) return toTensor(std::move(array)).asSimulated();
    return Tensor::owning(DType::Float32, array.shape, std::vector<float>(array.values.begin(), array.values.end()))
        .asSimulated();
}

bool isShared(const Capture& capture, const Run& run, const StatePort& port) {
    if (port.id < 0) return false;
    const ProgramValue& buffer = capture.planOf(run)->values[port.id];
    return buffer.storage == ProgramValue::Storage::Planned && buffer.arena == Program::stateArena &&
           capture.program->sharesState();
}

CarriedState stateAfter(const Graph& graph) {
    // A buffer that nothing writes is scratch memory.
    std::vector<StatePort> ports = graph.flow->state;
    std::erase_if(ports, [](const StatePort& port) { return !port.after || port.after == port.before; });
    std::map<ValueId, Tensor> left;
    const auto workOut = [&](const std::vector<ValueId>& values) {
        try {
            std::vector<Array> results = evaluate(graph, values);
            for (std::size_t i = 0; i < values.size(); ++i)
                left[values[i]] = carriedTensor(std::move(results[i]), graph.flow->values[values[i]].tensor.dtype());
        } catch (const Error&) {  // the run did not log what it wrote
            return;
        }
    };
    std::vector<ValueId> unlogged;
    for (const StatePort& port : ports) {
        left[port.after] = graph.values[port.after].tensor;
        if (!left[port.after].hasData()) unlogged.push_back(port.after);
    }
    // With nothing logged, each buffer is at the end of a long way, which they share.
    if (graph.run->tensors.empty()) workOut(unlogged);
    CarriedState state;
    for (const StatePort& port : ports) {
        if (!left[port.after].hasData()) workOut({port.after});
        const Tensor& tensor = left[port.after];
        const Tensor& planned = graph.flow->values[port.before].tensor;
        if (tensor.hasData() && tensor.count() == planned.count())
            state[port.id] = tensor.withQuantisation(nullptr).reshaped(planned.shape()).asSimulated();
    }
    return state;
}

Tensor filledState(const Tensor& like, double value) {
    return Tensor::scalar(value).restrided(like.shape(), Shape(like.rank(), 0)).asSimulated();
}

Tensor firstValueOf(const Dataflow& flow, const Method& plan, const StatePort& port) {
    const Tensor& stored = port.id < 0 ? flow.values[port.before].tensor : plan.values[port.id].tensor;
    return stored.hasData() ? stored : filledState(stored, 0);
}

CarriedState withFirstValues(const Dataflow& flow, const Method& plan, CarriedState state) {
    for (const StatePort& port : flow.state) {
        if (state.contains(port.id) || flow.values[port.before].tensor.count() > limits::replayElements) continue;
        const Tensor first = firstValueOf(flow, plan, port);
        state[port.id] = carriedTensor(toArray(first), flow.values[port.before].tensor.dtype());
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
