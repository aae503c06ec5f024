#include <algorithm>
#include <cmath>

#include "core/base/parallel.h"
#include "core/formats/executorch/export_graph.h"
#include "core/match/match.h"
#include "core/quant/quantisers.h"
#include "core/tensor/diff.h"

namespace etscope {
namespace {

/// The batch norm that alone reads a node's result, or null.
const Node* normAfter(const Graph& graph, const Node& node) {
    ValueId value = node.outputs[0];
    while (graph.values[value].consumers.size() == 1) {
        const Node& next = graph.nodes[graph.values[value].consumers[0]];
        if (next.is(Trait::BatchNorm)) return &next;
        if (!next.is(Trait::Quantises | Trait::Dequantises)) break;
        value = next.outputs[0];
    }
    return nullptr;
}

/// The weight as it is once the norm's gain for each output channel is part of it. No data if that cannot be told.
Tensor foldedWeight(const Graph& graph, const Node& norm, const Tensor& weight, int axis) {
    const auto numbers = [&](std::string_view name) {
        const Argument* argument = norm.argument(name);
        const Tensor* tensor = argument && !argument->values.empty() && argument->values[0]
                                   ? &graph.values[argument->values[0]].tensor
                                   : nullptr;
        return tensor && tensor->hasData() ? tensor->values() : std::vector<double>();
    };
    const std::vector<double> variance = numbers("running_var");
    const std::vector<double> gain = numbers("weight");
    const Argument* epsilon = norm.argument("eps");
    if (axis >= weight.rank() || std::ssize(variance) != weight.shape()[axis] ||
        (!gain.empty() && gain.size() != variance.size()))
        return {};
    constexpr double defaultEpsilon = 1e-5;
    const double floor = epsilon ? numberIn(epsilon->literal).value_or(defaultEpsilon) : defaultEpsilon;
    const std::int64_t stride = rowMajorStrides(weight.shape())[axis];
    std::vector<double> line(stride);
    std::vector<float> folded(weight.count());
    for (std::int64_t first = 0; first < weight.count(); first += stride) {
        const std::size_t channel = first / stride % variance.size();
        const double factor = (gain.empty() ? 1 : gain[channel]) / std::sqrt(variance[channel] + floor);
        weight.read(first, line);
        std::ranges::transform(line, &folded[first], [=](double value) { return static_cast<float>(value * factor); });
    }
    return Tensor::owning(DType::Float32, weight.shape(), std::move(folded));
}

/// The ways in which a float op's weight may have become the quantised one.
std::vector<Tensor> formsOfWeight(const Graph& graph, const Node& node) {
    const ValueId value = weightOf(graph, node);
    if (!value || !isFloat(graph.values[value].tensor.dtype())) return {};
    const Tensor& weight = graph.values[value].tensor;
    std::vector<Tensor> forms = {weight};
    if (const Node* norm = normAfter(graph, node))
        forms.insert(forms.end(), {foldedWeight(graph, *norm, weight, 0), foldedWeight(graph, *norm, weight, 1)});
    if (weight.rank() == 2)
        forms.push_back(
            weight.restrided({weight.shape()[1], weight.shape()[0]}, {weight.strides()[1], weight.strides()[0]}));
    return forms;
}

}  // namespace

void findFloatWeights(std::vector<Quantiser>& quantisers, const Graph& reference, const Graph& target) {
    // Even a weight of three levels points much the same way as its floats, and another weight does not.
    constexpr double leastCosine = 0.5;
    std::map<int, int> twins;
    for (const Match& match : align(reference, target).nodes) twins.emplace(match.target, match.reference);
    parallelFor(quantisers.size(), [&](std::size_t index) {
        Quantiser& quantiser = quantisers[index];
        if (!quantiser.isWeight || quantiser.floats.hasData() || !quantiser.owner) return;
        const Node& owner = target.nodes[quantiser.owner];
        const Tensor& stored = target.values[quantiser.stored].tensor;
        double best = INFINITY;
        for (NodeId id(0); id < std::ssize(reference.nodes); ++id) {
            const Node& node = reference.nodes[id];
            const bool matched = twins.contains(quantiser.owner) && twins.at(quantiser.owner) == id;
            const bool sameModule =
                node.source && owner.source && node.source->hasModule && node.source->module == owner.source->module;
            if ((!matched && !sameModule) || node.is(Trait::BatchNorm) || reference.values[node.outputs[0]].constant)
                continue;
            for (Tensor form : formsOfWeight(reference, node)) {
                // A backend runs a convolution of one axis as one of two.
                if (form.hasData() && form.rank() + 1 == stored.rank() && form.count() == stored.count())
                    form = form.reshaped(stored.shape());
                if (!form.hasData() || form.rank() != stored.rank()) continue;
                // A packed embedding has several columns in a byte, so only its rows can be checked.
                if (quantiser.dequantise.empty()) {
                    if (form.rank() == 2 && form.shape()[0] == stored.shape()[0] &&
                        form.shape()[1] == target.values[owner.outputs[0]].tensor.shape().back())
                        quantiser.floats = form;
                    continue;
                }
                const TensorDiff gap = stored.quantisation() ? diff(form, stored) : TensorDiff();
                if (gap.compared() && gap.cosine > leastCosine && gap.relativeError() < best) {
                    best = gap.relativeError();
                    quantiser.floats = form;
                }
            }
        }
    });
}

}  // namespace etscope
