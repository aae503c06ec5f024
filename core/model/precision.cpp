#include "core/model/precision.h"
#include <algorithm>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {

PartitionPrecision precisionOf(const Graph& graph, int step) {
    const Run& run = *graph.run;
    const Step& call = run.steps[step];

    const Backend& backend = backendOf(graph.capture->nameOf(call));
    PartitionPrecision result{backend.floats.value_or(DType::Float16), backend.integers == Backend::Integers::Always,
                              backend.floats ? "the backend's default" : "assumed for this backend", !backend.floats};
    // A backend that may do either shows which by its ops, or else by the integers that go in or come out.
    for (const NodeId node : graph.steps[step].inside)
        result.quantised |= graph.nodes[node].is(Trait::Quantises | Trait::Dequantises);
    for (const Tensor& tensor : std::span(run.tensors).subspan(call.firstTensor, call.inputCount + call.outputCount))
        result.quantised |= !isFloat(tensor.dtype()) && tensor.dtype() != DType::Bool && sizeOf(tensor.dtype()) <= 2;
    if (backend.integers == Backend::Integers::Never) return {result.dtype, false, result.basis};
    if (const Method* plan = graph.capture->planOf(run)) {
        for (const auto& [key, value] : plan->delegates[plan->instructions[call.instruction].delegate].compileSpecs) {
            const bool isSet = value.find_first_not_of('\0') != std::string::npos && !isOneOf(value, "0 False false");
            if ((contains(key, "fp16") && isSet) || (contains(key, "precision") && contains(value, "16"))) {
                result.dtype = DType::Float16;
            } else if (contains(key, "precision") && contains(value, "32")) {
                result.dtype = DType::Float32;
            } else {
                continue;
            }
            result.basis = "from the compile spec " + key;
            result.assumed = false;
        }
    }
    // XNNPACK names each op's data type in its events, which come just before the call's own.
    for (int index = call.event - 1; index >= 0 && run.events[index].step == step; --index) {
        const std::string& name = graph.capture->names[run.events[index].name];
        for (const char* mark : {"QS8", "QU8", "QC8", "QD8", "QP8", "QC4", "QB4"})
            result.quantised = result.quantised || contains(name, mark);
        if (contains(name, ", F16")) result = {DType::Float16, result.quantised, "from the backend's events"};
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
        // A backend that only knows integers has no floats to round.
        const bool onlyIntegers =
            backendOf(graph.capture->nameOf(graph.run->steps[step])).integers == Backend::Integers::Always;
        if (onlyIntegers || coarserOf(coarsest.dtype, own.dtype) == coarsest.dtype) continue;
        coarsest.dtype = own.dtype;
        coarsest.basis = own.basis;
        coarsest.assumed = own.assumed;
    }
    return coarsest;
}

}  // namespace etscope
