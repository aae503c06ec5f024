#include "core/analysis/graph/quantisation.h"

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "core/formats/op_name.h"

namespace etscope {
namespace {

/// The numbers in a scalar or tensor argument; none if they are not known.
std::vector<double> numbersOf(const Graph& graph, const Argument& argument) {
    if (const auto* real = std::get_if<double>(&argument.literal)) return {*real};
    if (const auto* integer = std::get_if<std::int64_t>(&argument.literal)) return {static_cast<double>(*integer)};
    if (argument.values.size() != 1 || argument.values[0] < 0) return {};
    const Tensor& tensor = graph.values[argument.values[0]].tensor;
    return tensor.hasData() ? tensor.values() : std::vector<double>();
}

/// All these ops start with the same arguments, so their positions hold in records too.
std::shared_ptr<const Quantisation> parametersOf(const Graph& graph, const Node& node, const Tensor& tensor) {
    if (node.arguments.size() < 4 || contains(node.op, "group") || contains(node.op, "affine") || tensor.count() == 0)
        return nullptr;
    Quantisation result{numbersOf(graph, node.arguments[1]), numbersOf(graph, node.arguments[2])};
    const Argument& zeroPoints = node.arguments[2];
    if (zeroPoints.values.empty() && std::holds_alternative<std::monostate>(zeroPoints.literal))
        result.zeroPoints.resize(result.scales.size());
    std::int64_t groups = 1;
    if (node.op.ends_with("per_channel")) {
        const auto* given = std::get_if<std::int64_t>(&node.arguments[3].literal);
        if (!given || *given < -tensor.rank() || *given >= tensor.rank()) return nullptr;
        const std::int64_t axis = (*given + tensor.rank()) % tensor.rank();
        groups = tensor.shape()[axis];
        result.period = rowMajorStrides(tensor.shape())[axis];
    } else if (node.op.ends_with("per_token") && tensor.rank() > 0) {
        result.period = tensor.shape().back();
        groups = tensor.count() / result.period;
    }
    const bool usable = std::ssize(result.scales) == groups && std::ssize(result.zeroPoints) == groups &&
                        std::all_of(result.scales.begin(), result.scales.end(),
                                    [](double scale) { return scale > 0 && std::isfinite(scale); });
    return usable ? std::make_shared<const Quantisation>(std::move(result)) : nullptr;
}

}  // namespace

void attachQuantisation(Graph& graph) {
    for (const Node& node : graph.nodes) {
        if (node.inputs.empty() || node.outputs.size() != 1) continue;
        Value& input = graph.values[node.inputs[0]];
        Value& output = graph.values[node.outputs[0]];
        if (!isQuantise(node.op) && !isDequantise(node.op)) {
            // Moving data leaves it on its grid.
            if (node.inputs.size() == 1 && isCopy(node.op) && input.tensor.dtype() == output.tensor.dtype())
                output.quantisationStep = input.quantisationStep;
            continue;
        }
        Value& integers = isQuantise(node.op) ? output : input;
        const auto parameters = isFloat(integers.tensor.dtype()) ? nullptr : parametersOf(graph, node, integers.tensor);
        if (!parameters) continue;
        if (!integers.tensor.quantisation()) integers.tensor = integers.tensor.withQuantisation(parameters);
        integers.quantisationStep = output.quantisationStep = parameters->largestScale();
    }
}

}  // namespace etscope
