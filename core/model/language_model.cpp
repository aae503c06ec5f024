#include "core/model/language_model.h"

#include <algorithm>

#include "core/base/text.h"

namespace etscope {

bool holdsIds(const Tensor& tensor) {
    return tensor.isKnown() && (tensor.dtype() == DType::Int64 || tensor.dtype() == DType::Int32);
}

const Tensor* positionInput(const Graph& graph) {
    for (const ValueId input : graph.inputs.subspan(1)) {
        const Tensor& tensor = graph.values[input].tensor;
        if (holdsIds(tensor) && tensor.rank() <= 1) return &tensor;
    }
    return nullptr;
}

bool takesTokens(const Graph& graph) {
    // Wider than the hidden state of any model that fits on a device.
    constexpr std::int64_t smallestVocabulary = 8192;
    if (graph.inputs.empty() || !graph.run) return false;
    const Tensor& tokens = graph.values[graph.inputs[0]].tensor;
    if (!holdsIds(tokens) || tokens.rank() != 2 || tokens.shape()[0] != 1) return false;
    if (!graph.flow->state.empty() || positionInput(graph)) return true;
    if (const Method* plan = graph.capture->planOf(*graph.run)) {
        const auto isNumber = [&](int id) { return plan->values[id].kind == ProgramValue::Kind::Int; };
        const std::string name = lowerCase(plan->name);
        if (std::ranges::any_of(plan->inputs, isNumber) || contains(name, "prefill") || contains(name, "decode"))
            return true;
    }
    return std::ranges::any_of(graph.run->outputs, [](const Tensor& output) {
        return output.rank() > 1 && output.shape().back() >= smallestVocabulary;
    });
}

}  // namespace etscope
