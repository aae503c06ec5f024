#include "core/replay/full_biases.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"

namespace etscope {

std::vector<std::int64_t> channelsWithFullBias(const Graph& graph, const Node& node) {
    // A device adds the input's zero point times the weights to it, which may take as much again.
    constexpr double halfOfRange = 0x1p30;
    const Argument* bias = node.role == Node::Role::Inner && node.is(Trait::Product) ? node.argument("bias") : nullptr;
    const NodeId producer =
        bias && !bias->values.empty() && bias->values[0] ? graph.values[bias->values[0]].producer : NodeId();
    if (!producer || !graph.nodes[producer].is(Trait::Dequantises)) return {};
    const Tensor& stored = graph.values[graph.nodes[producer].inputs[0]].tensor;
    if (stored.dtype() != DType::Int32 || !stored.hasData()) return {};
    const std::vector<double> integers = stored.withQuantisation(nullptr).values();
    std::vector<std::int64_t> channels;
    for (std::int64_t channel = 0; channel < std::ssize(integers); ++channel) {
        if (std::abs(integers[channel]) > halfOfRange) channels.push_back(channel);
    }
    return channels;
}

std::optional<Cause> fullBiasCause(const Graph& graph, const Node& node, const TrialOutput& output) {
    // The other channels are a step off here and there.
    constexpr double leastShare = 0.9;
    const std::vector<std::int64_t> channels = channelsWithFullBias(graph, node);
    const Shape& shape = output.expected.shape;
    if (channels.empty() || shape.size() < 2 || shape != graph.values[node.outputs[0]].tensor.shape())
        return std::nullopt;
    // A convolution has its channels on the axis after the batch, and a linear layer on the last.
    const std::size_t axis = node.argument("groups") ? 1 : shape.size() - 1;
    const std::int64_t stride = rowMajorStrides(shape)[axis];
    const std::vector<double> actual = output.actual.values();
    double error = 0;
    double inThose = 0;
    for (std::int64_t i = 0; i < output.expected.count(); ++i) {
        const double residual = actual[i] - output.expected.values[i];
        error += residual * residual;
        inThose += std::ranges::binary_search(channels, i / stride % shape[axis]) ? residual * residual : 0;
    }
    if (!(inThose > leastShare * error)) return std::nullopt;
    return Cause{.kind = CauseKind::FullBias,
                 .evidence = fmt::format(
                     "in {} its weights are so small that the bias fills int32, and {} of the error lies there",
                     counted(std::ssize(channels), "channel"), formatPercent(inThose / error)),
                 .cure = {Cure::Action::RaiseWeightScale}};
}

}  // namespace etscope
