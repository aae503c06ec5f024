#include "core/replay/wide_tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {
namespace {

constexpr int entrySpacing = 128;

/// Gives an elementwise op a row of inputs in the place of its tensor.
class RowOperands : public Descriptions {
public:
    RowOperands(const Graph& graph, const Array& row)
        : Descriptions(graph), row_(row), described_(DType::Float64, row.shape) {}

    const Tensor& described(ValueId /*value*/) const override { return described_; }
    const Array& array(ValueId /*value*/) const override { return row_; }
    Tensor stored(ValueId /*value*/) const override { return viewOf(row_); }

private:
    const Array& row_;
    Tensor described_;
};

}  // namespace

std::optional<WideTable::Grid> WideTable::gridOf(const Value& integers) {
    const auto& quantisation = integers.tensor.quantisation();
    if (integers.tensor.dtype() != DType::Int16 || !quantisation || quantisation->scales.size() != 1)
        return std::nullopt;
    return Grid{quantisation->scales[0], quantisation->zeroPoints.empty() ? 0 : quantisation->zeroPoints[0]};
}

std::optional<WideTable> WideTable::of(const Graph& graph, const Node& node) {
    if (node.step < 0 || !graph.steps[node.step].followsTosa || node.inputs.size() != 1 || !node.rule->run ||
        !node.is(Trait::Elementwise) || node.is(Trait::Clamps | Trait::Copies | Trait::KeepsValues))
        return std::nullopt;
    const NodeId before = graph.values[node.inputs[0]].producer;
    const std::vector<NodeId>& after = graph.values[node.outputs[0]].consumers;
    if (!before || after.empty() || !graph.nodes[before].is(Trait::Dequantises) ||
        !graph.nodes[after[0]].is(Trait::Quantises))
        return std::nullopt;
    const std::optional<Grid> input = gridOf(graph.values[graph.nodes[before].inputs[0]]);
    const std::optional<Grid> output = gridOf(graph.values[graph.nodes[after[0]].outputs[0]]);
    try {
        return input && output ? std::optional(WideTable(graph, node, *input, *output)) : std::nullopt;
    } catch (const Error&) {  // an argument is not known
        return std::nullopt;
    }
}

WideTable::WideTable(const Graph& graph, const Node& node, Grid input, Grid output)
    : graph_(&graph), node_(&node), input_(input), output_(output), entries_(exactResults(entryCount, entrySpacing)) {
    for (double& entry : entries_)
        entry = output.real(std::isnan(entry) ? 0 : std::nearbyint(output.integer(limited(entry))));
}

std::vector<double> WideTable::exactResults(int count, int spacing) const {
    Array row({count});
    for (int i = 0; i < count; ++i) row.values[i] = input_.real(INT16_MIN + i * spacing);
    Results results =
        Call(*node_, RowOperands(*graph_, row), Rounding(DType::Float64, Rounding::Kernel::Ignored)).run();
    require(!results.empty() && results[0].count() == count);
    return std::move(results[0].values);
}

double WideTable::at(double input) const {
    if (std::isnan(input)) return input;
    const double place = (std::clamp<double>(input_.integer(input), INT16_MIN, INT16_MAX) - INT16_MIN) / entrySpacing;
    const auto below = static_cast<std::size_t>(place);
    return std::lerp(entries_[below], entries_[below + 1], place - static_cast<double>(below));
}

double WideTable::limited(double value) const {
    return std::clamp(value, output_.real(INT16_MIN), output_.real(INT16_MAX));
}

WideTable::Loss WideTable::loss() const {
    const std::vector<double> exact = exactResults((entryCount - 1) * entrySpacing, 1);
    Loss found;
    for (int i = 0; i < std::ssize(exact); ++i) {
        const double input = input_.real(INT16_MIN + i);
        const double steps = std::abs(at(input) - exact[i]) / step();
        if (limited(exact[i]) != exact[i] || steps <= harmlessSteps) continue;
        found = {std::max(found.steps, steps), found.steps == 0 ? input : found.from, input};
    }
    return found;
}

TableLookups::TableLookups(const Graph& graph, const std::vector<NodeId>& among) {
    for (const NodeId id : among) {
        const std::optional<WideTable> table = WideTable::of(graph, graph.nodes[id]);
        if (!table) continue;
        tables_.emplace(id, *table);
        nodes.push_back(id);
    }
}

Results TableLookups::resultsOf(NodeId id, const Call& call) {
    if (!tables_.contains(id)) return call.run();
    const WideTable& table = tables_.at(id);
    const std::vector<double> inputs = call.tensor("self").values;
    Results results = call.run();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const double exact = std::exchange(results[0].values[i], table.at(inputs[i]));
        const double steps = std::abs(results[0].values[i] - table.limited(exact)) / table.step();
        if (!(steps > worstSteps_)) continue;
        worst = id;
        worstSteps_ = steps;
        worstInput_ = inputs[i];
    }
    return results;
}

Cause TableLookups::cause() const {
    return {.kind = CauseKind::CoarseTable,
            .evidence = fmt::format(
                "its 16-bit TABLE interpolates between {} entries, which is {} off for an input of {}",
                WideTable::entryCount, counted(std::llround(worstSteps_), "step"), formatNumber(worstInput_)),
            .cure = {Cure::Action::AvoidTable}};
}

}  // namespace etscope
