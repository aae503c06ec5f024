#include "core/quant/rewiring.h"

#include <algorithm>
#include <cmath>

namespace etscope {
namespace {

Results rowsOf(const Tensor& table, const Call& call) {
    const std::int64_t width = table.shape()[1];
    Array result(call.shape());
    const std::vector<double>& indices = call.tensor("indices").values;
    require(std::ssize(indices) * width == result.count());
    for (std::size_t i = 0; i < indices.size(); ++i) {
        require(indices[i] >= 0 && indices[i] < static_cast<double>(table.shape()[0]));
        table.read(static_cast<std::int64_t>(indices[i]) * width, std::span(result.values).subspan(i * width, width));
    }
    return one(std::move(result));
}

/// What a quantise op hands on where it does not work as the program says: real numbers, not integers.
Array requantised(Array values, Range clamps, const Setting& setting) {
    if (std::isfinite(clamps[0])) {
        for (double& value : values.values) value = std::min(std::max(value, clamps[0]), clamps[1]);
    }
    if (setting.mode == Setting::Mode::Float) return values;
    Range range = setting.range;
    if (setting.mode == Setting::Mode::Fitted) {
        for (const double value : values.values) range = {std::min(range[0], value), std::max(range[1], value)};
    }
    for (double& value : values.values) value = onGrid(value, range, setting.steps);
    return values;
}

}  // namespace

Rewiring::Rewiring(const Graph& graph, const std::vector<Quantiser>& quantisers, const Scenario& scenario)
    : unrounded(graph.values.size()), graph_(graph), scenario_(scenario) {
    for (int index = 0; index < std::ssize(quantisers); ++index) {
        const Quantiser& quantiser = quantisers[index];
        if (const auto change = scenario.changes.find(index); change != scenario.changes.end()) {
            std::ranges::copy(quantiser.nodes(), std::back_inserter(changed));
            add(quantiser, change->second);
        } else if (scenario.base == Scenario::Unquantised && !quantiser.isWeight) {
            add(quantiser, {Setting::Mode::Float});
        } else if (scenario.base == Scenario::Unquantised && quantiser.floats.hasData()) {
            add(quantiser, {.mode = Setting::Mode::Weights, .weights = quantiser.floats});
        }
    }
}

EvaluationOptions Rewiring::options(std::size_t run, Bindings& bindings, const Progress& progress) const {
    for (const auto& [value, tensor] : weights_) bindings[value] = tensor;
    EvaluationOptions options = scenario_.rounding;
    options.bindings = &bindings;
    options.onlyBindings = true;
    options.unrounded = &unrounded;
    options.progress = &progress;
    options.hook = [this, run](NodeId node, const Call& call) {
        Results results = resultsOf(node, call);
        if (scenario_.watch) scenario_.watch(run, node, call, results);
        return results;
    };
    return options;
}

void Rewiring::add(const Quantiser& quantiser, const Setting& setting) {
    if (setting.mode == Setting::Mode::Own) return;
    if (quantiser.isWeight && !quantiser.dequantise.empty()) {
        for (const NodeId node : quantiser.dequantise) weights_[graph_.nodes[node].outputs[0]] = setting.weights;
        return;
    }
    for (const NodeId node : quantiser.nodes()) replaced_[node] = {&quantiser, setting};
    for (const ValueId value : quantiser.integers) unrounded[value] = true;
}

Results Rewiring::resultsOf(NodeId node, const Call& call) const {
    const auto found = replaced_.find(node);
    if (found == replaced_.end()) return call.run();
    const auto& [quantiser, setting] = found->second;
    if (setting.mode == Setting::Mode::Weights) return rowsOf(setting.weights, call);
    if (graph_.nodes[node].is(Trait::Dequantises)) return one(call.spent("input"));
    return one(requantised(call.spent("input"), quantiser->clamps, setting));
}

}  // namespace etscope
