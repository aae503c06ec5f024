#include "core/model/precision.h"

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {

PartitionPrecision precisionOf(const Graph& graph, int step) {
    const Run& run = *graph.run;
    const Step& call = run.steps[step];

    const Backend& backend = backendOf(graph.capture->nameOf(call));
    PartitionPrecision result{backend.floats.value_or(DType::Float16), backend.integers == Backend::Integers::Always,
                              backend.floats ? "the backend's default" : "assumed for this backend"};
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
        }
    }
    // XNNPACK names each op's data type in its events, which come just before the call's own.
    for (int index = call.event - 1; index >= 0 && run.events[index].step == step; --index) {
        const std::string& name = graph.capture->names[run.events[index].name];
        for (const char* mark : {"QS8", "QU8", "QC8", "QD8", "QP8", "QC4", "QB4"})
            result.quantised = result.quantised || contains(name, mark);
        if (contains(name, ", F16")) result.dtype = DType::Float16, result.basis = "from the backend's events";
    }
    return result;
}

}  // namespace etscope
