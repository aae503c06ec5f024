#include "core/model/precision.h"
#include <algorithm>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/capture/compile_specs.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {

bool isQuantisedAtOnce(const Graph& graph, const Node& node) {
    const std::vector<NodeId>& readers = graph.values[node.outputs[0]].consumers;
    return !readers.empty() && std::ranges::all_of(readers, [&](NodeId id) {
        const Node& reader = graph.nodes[id];
        return reader.step == node.step &&
               (reader.is(Trait::Quantises) || (reader.is(Trait::Clamps) && isQuantisedAtOnce(graph, reader)));
    });
}

PartitionPrecision precisionOf(const Graph& graph, int step) {
    const Run& run = *graph.run;
    const Step& call = run.steps[step];

    const Backend& backend = backendOf(graph.capture->nameOf(call));
    const Delegate* delegate = graph.capture->delegateOf(run, call);
    const std::optional<FloatFormat> given = graph.capture->request.precision;
    const bool isGiven = given && backend.floats != Backend::Floats::None;
    const StatedFloats floats = isGiven ? StatedFloats{*given, "as you said"} : floatsOf(backend, delegate);
    PartitionPrecision result{
        .dtype = dtypeOf(floats.format),
        .quantised = backend.integers == Backend::Integers::Always || (delegate && quantisesItsWeights(*delegate)),
        .basis = floats.basis,
        .assumed = floats.assumed,
        .tf32 = floats.format == FloatFormat::Tf32};
    // A backend that may do either shows which by its ops, or else by the integers that go in or come out.
    for (const NodeId node : graph.steps[step].inside)
        result.quantised |= graph.nodes[node].is(Trait::Quantises | Trait::Dequantises);
    for (const Tensor& tensor : std::span(run.tensors).subspan(call.firstTensor, call.inputCount + call.outputCount))
        result.quantised |= !isFloat(tensor.dtype()) && tensor.dtype() != DType::Bool && sizeOf(tensor.dtype()) <= 2;
    if (backend.integers == Backend::Integers::Never)
        return {.dtype = result.dtype, .quantised = false, .basis = result.basis};
    const auto needsNoFloats = [&](NodeId id) {
        const Node& node = graph.nodes[id];
        const Value& output = graph.values[node.outputs[0]];
        return output.constant || !isFloat(output.tensor.dtype()) ||
               node.is(Trait::Dequantises | Trait::Copies | Trait::Picks) || isQuantisedAtOnce(graph, node);
    };
    result.isAllIntegers =
        backend.floats == Backend::Floats::None ||
        (backend.foldsQuantisers && result.quantised && std::ranges::all_of(graph.steps[step].inside, needsNoFloats));
    // XNNPACK names each op's data type in its events, which come just before the call's own.
    for (int index = call.event - 1; index >= 0 && run.events[index].step == step; --index) {
        const std::string& name = graph.capture->names[run.events[index].name];
        for (const char* mark : {"QS8", "QU8", "QC8", "QD8", "QP8", "QC4", "QB4"})
            result.quantised = result.quantised || contains(name, mark);
        if (!isGiven && contains(name, ", F16"))
            result = {DType::Float16, result.quantised, "from the backend's events"};
    }
    return result;
}

DType storedPrecisionOf(const Graph& graph) {
    DType coarsest = DType::Float32;
    for (const Value& value : graph.values) {
        if (value.producer && value.tensor.isKnown() && isFloat(value.tensor.dtype()))
            coarsest = coarserOf(coarsest, value.tensor.dtype());
    }
    return coarsest;
}

PartitionPrecision precisionOf(const Graph& graph) {
    PartitionPrecision coarsest{storedPrecisionOf(graph)};
    coarsest.quantised = std::ranges::any_of(
        graph.nodes, [](const Node& node) { return node.is(Trait::Quantises | Trait::Dequantises); });
    for (int step = 0; step < std::ssize(graph.steps); ++step) {
        if (graph.run->steps[step].kind != OpKind::Delegate) continue;
        const PartitionPrecision own = precisionOf(graph, step);
        coarsest.quantised = coarsest.quantised || own.quantised;
        const bool addsTf32 = own.tf32 && coarsest.dtype == DType::Float32;
        coarsest.tf32 = coarsest.tf32 || own.tf32;
        if (!addsTf32 && coarserOf(coarsest.dtype, own.dtype) == coarsest.dtype) continue;
        coarsest.dtype = own.dtype;
        coarsest.isAllIntegers = own.isAllIntegers;
        coarsest.basis = own.basis;
        coarsest.assumed = own.assumed;
    }
    return coarsest;
}

}  // namespace etscope
