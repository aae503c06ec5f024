#include "core/replay/disturbance.h"

#include <algorithm>
#include <numbers>

#include "core/replay/exact_integers.h"
#include "core/replay/wide_tables.h"

namespace etscope {

Disturbance::Disturbance(const Graph& graph, std::span<const NodeId> nodes, std::span<const ValueId> targets,
                         std::uint64_t seed)
    : graph_(graph), exact_(exactNodesAmong(graph, nodes, targets)), seed_(seed), state_(seed) {}

double Disturbance::dither() {
    // This is Knuth's linear congruential generator. Its top 24 bits are mapped to the range from -1 to 1.
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return (static_cast<double>(state_ >> 40U) * 0x1p-23 - 1) * std::numbers::sqrt3;
}

void Disturbance::round(Array& array, double sigma) {
    for (double& value : array.values) value *= 1 + sigma * dither();
}

/// One pass rounds every tie up and the next down, so that they make each flip that the device can have made.
void Disturbance::nudgeOffTies(Array& array, double step) {
    // The scales are products of three float32 numbers, and a sum is taken in units of 2^-20 of a step.
    constexpr double ofScales = 0x1p-21;
    constexpr double ofSums = 0x1p-17;
    for (double& value : array.values) {
        const double direction = seed_ == 1 ? 1 : seed_ == 2 ? -1 : dither();
        value += direction * (ofScales * std::abs(value) + ofSums * step);
    }
}

/// One factor takes the error of both. Some kernels round to 11 bits and others drop the rest, which shrinks a product.
void Disturbance::cutToTf32(Array& array) {
    constexpr double lastPlace = 0x1p-10;
    // The last place of a number is on average this share of 2^-10 times the number.
    constexpr double meanShare = 0.72;
    for (double& value : array.values) value *= 1 - lastPlace * meanShare * (1 + dither() / 2);
}

Results Disturbance::resultsOf(NodeId id, const Call& call, const Operands& operands, bool tf32,
                               const std::function<Results(const Call&)>& run) {
    const Node& node = graph_.nodes[id];
    if (exact_[id] && node.is(Trait::Quantises)) {
        Array input = operands.array(node.inputs[0]);
        nudgeOffTies(input, graph_.values[node.outputs[0]].quantisationStep);
        return run(call.with(node.inputs[0], input));
    }
    if (tf32 && node.is(Trait::Product) && node.role == Node::Role::Inner) {
        const auto factor =
            std::ranges::find_if(node.inputs, [&](ValueId input) { return !graph_.values[input].constant; });
        if (factor == node.inputs.end()) return run(call);
        Array input = operands.array(*factor);
        cutToTf32(input);
        return run(call.with(*factor, input));
    }
    const std::optional<WideTable> table = WideTable::of(graph_, node);
    if (!table) return run(call);
    const Array& input = operands.array(node.inputs[0]);
    Results results = run(call);
    const double most = WideTable::harmlessSteps * table->step();
    for (std::size_t i = 0; i < input.values.size(); ++i) {
        double& value = results[0].values[i];
        if (std::isfinite(value)) value += std::clamp(table->at(input.values[i]) - value, -most, most);
    }
    return results;
}

/// Once any value has rounded the other way, later ones are as likely to as in an unrelated run.
void Disturbance::flipSteps(Array& integers, const Node& node) {
    // Two unrelated roundings of one number differ by a step about a quarter of the time, which is how often the dither
    // lies beyond this.
    constexpr double flipsBeyond = 1.3;
    // TOSA rescales to 16 bits by a multiplier of only 16 bits, which costs up to two steps more.
    constexpr double wideFlipsBeyond = 0.5;
    const bool isWide = node.step >= 0 && graph_.steps[node.step].followsTosa &&
                        sizeOf(graph_.values[node.outputs[0]].tensor.dtype()) > 1;
    const double perDither = 1 / (isWide ? wideFlipsBeyond : flipsBeyond);
    for (double& value : integers.values) value += static_cast<int>(dither() * perDither);
}

void Disturbance::disturb(Array& result, ValueId output, const Rounding& rounding) {
    const NodeId id = graph_.values[output].producer;
    const Node& node = graph_.nodes[id];
    if (exact_[id]) return;
    // Every kernel rounds a stored weight alike. What is computed from weights alone can still round either way.
    if (node.is(Trait::Quantises) && graph_.values[node.inputs[0]].origin != Value::Origin::Constant)
        return flipSteps(result, node);
    if (!isFloat(graph_.values[output].tensor.dtype())) return;
    // With no estimate from the op, a result that is not exact has at least been rounded once.
    if (rounding.kernel == Rounding::Kernel::Ignored && !node.is(Trait::Copies | Trait::Dequantises | Trait::Clamps)) {
        for (double& value : result.values)
            value *= 1 + (static_cast<float>(value) == value ? 0 : rounding.sigma) * dither();
    }
    for (std::size_t i = 0; i < result.noise.size(); ++i)
        result.values[i] += std::isfinite(result.noise[i]) ? result.noise[i] * dither() : 0;
}

}  // namespace etscope
