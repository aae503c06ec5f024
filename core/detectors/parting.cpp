#include "core/detectors/parting.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/compare/op_names.h"
#include "core/match/match.h"
#include "core/model/precision.h"
#include "core/replay/simulate.h"

namespace etscope {
namespace {

/// The relative error by which one op may differ. A backend folds weights in the model's dtype, rounds a bias to
/// integers and the scales of groups to bfloat16, and drops a quantiser between two ops that it runs in floats.
double allowedFor(const PartitionPrecision& precision) {
    constexpr double withQuantisers = 0.05;
    constexpr double roundings = 100;
    constexpr double leastAllowed = 1e-4;
    const double ofFloats = std::clamp(roundings * unitRoundoff(precision.dtype), leastAllowed, withQuantisers);
    return precision.quantised ? withQuantisers : ofFloats;
}

std::string labelOf(const Node& node) {
    const std::string name = shortName(node.name);
    return node.source && !node.source->module.empty() ? fmt::format("{} ({})", name, node.source->module) : name;
}

class PartingSearch {
public:
    PartingSearch(const Reading& recorded, const Reading& compiled, int step, const Progress& progress)
        : recorded_(recorded), compiled_(compiled), step_(step), progress_(progress) {
        PartitionPrecision precision = precisionOf(compiled.graph, step);
        precision.dtype = coarserOf(precision.dtype, storedPrecisionOf(compiled.graph));
        precision.quantised = precision.quantised || precisionOf(recorded.graph, step).quantised;
        allowed_ = allowedFor(precision);
        for (const NodeId id : compiled.graph.steps[step].inside) {
            if (compiled.graph.nodes[id].recorded) twins_[compiled.graph.nodes[id].recorded] = id;
        }
    }

    std::optional<Parting> run(PartingTally& tally) {
        std::optional<Parting> first;
        for (const NodeId id : recorded_.graph.steps[step_].inside) {
            const Node& node = recorded_.graph.nodes[id];
            if (!twins_.contains(node.recorded) || recorded_.graph.values[node.outputs[0]].constant) continue;
            const Node& twin = compiled_.graph.nodes[twins_.at(node.recorded)];
            tally.work -= 2 * arithmeticOf(recorded_.graph, node);
            if (tally.work < 0) return first;
            std::optional<Parting> parting = compareOp(node, twin);
            if (node.is(Trait::Product) && weightOf(compiled_.graph, twin))
                ++(parting ? tally.weighedApart : tally.weighedAlike);
            if (!first) first = std::move(parting);
            if (first && tally.weighedAlike > 0) break;
        }
        if (first) return first;
        const std::vector<ValueId>& outputs = recorded_.graph.steps[step_].outputs;
        for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
            if (auto parting = compare(outputs[slot], compiled_.graph.steps[step_].outputs[slot])) return parting;
        }
        return std::nullopt;
    }

private:
    /// A backend may choose a scale for each row where the record has one in all. So what goes into a quantiser is
    /// compared, and what comes out is only taken over.
    std::optional<Parting> compareOp(const Node& node, const Node& twin) {
        if (node.is(Trait::Quantises)) return compare(node.inputs[0], twin.inputs[0]);
        if (node.is(Trait::Dequantises)) takeOver(node.outputs[0], twin.outputs[0]);
        if (node.is(Trait::KeepsValues | Trait::ChoosesScale)) return std::nullopt;
        const Node* norm = foldedNormAfter(node);
        std::optional<Parting> parting = compare((norm ? norm : &node)->outputs[0], twin.outputs[0], &node);
        if (!parting || parting->op) return parting;
        parting->op = twin.inner;
        if (norm) {
            parting->evidence = fmt::format("the backend folded {} into it wrongly", labelOf(*norm));
        } else if (node.op == twin.op || node.is(Trait::Product)) {
            parting->evidence = "the backend compiled it with other weights or arguments than the ETRecord has";
        } else {
            parting->evidence = fmt::format("the backend compiled it as {}", shortName(twin.name));
        }
        return parting;
    }

    /// The batch norm that alone reads an op's result, if the compiled graph has no op for it.
    const Node* foldedNormAfter(const Node& node) const {
        const Graph& graph = recorded_.graph;
        const Node* last = &node;
        while (node.is(Trait::Product) && graph.values[last->outputs[0]].consumers.size() == 1) {
            last = &graph.nodes[graph.values[last->outputs[0]].consumers[0]];
            if (last->step != step_ || twins_.contains(last->recorded)) break;
            if (last->is(Trait::BatchNorm)) return last;
            if (!last->is(Trait::KeepsValues)) break;
        }
        return nullptr;
    }

    void takeOver(ValueId theirs, ValueId ours) {
        const Tensor& wanted = recorded_.graph.values[theirs].tensor;
        const Tensor given = simulatedValue(compiled_, ours);
        compiled_.known[ours] = given;
        if (given.count() == wanted.count()) recorded_.known[theirs] = given.reshaped(wanted.shape());
    }

    /// What the ops give, even for an output that was logged.
    Tensor simulatedValue(const Reading& reading, ValueId value) const {
        const Value& own = reading.graph.values[value];
        if (!own.producer || reading.graph.nodes[own.producer].step != step_) return reading.valueOf(value, progress_);
        if (const auto known = reading.known.find(value); known != reading.known.end()) return known->second;
        const std::vector<Array> results =
            evaluate(reading.graph, {value}, {.bindings = &reading.known, .progress = &progress_});
        return simulatedTensor(results[0], own.tensor.dtype());
    }

    /// `own` is the record's op that is being compared, if any. The result has no op unless one was left out.
    std::optional<Parting> compare(ValueId theirs, ValueId ours, const Node* own = nullptr) {
        const Tensor meant = simulatedValue(recorded_, theirs);
        const Node* dropped = droppedBefore(theirs, own);
        takeOver(theirs, ours);
        const Tensor& given = compiled_.known.at(ours);
        if (given.count() != meant.count()) return std::nullopt;
        TensorPair tensors{meant, given.reshaped(meant.shape())};
        const double error = diff(tensors.reference, tensors.target).relativeError();
        if (!(error > allowed_)) return std::nullopt;
        if (dropped && !hasFusedBefore(ours))
            return Parting{dropped->inner, "the backend left it out of the compiled graph", tensors, error};
        return Parting{{}, "its compiled graph gives another result than the ETRecord's", tensors, error};
    }

    /// The nearest op on the way to a value that does work and that `test` accepts, since the last values that were
    /// compared.
    template <typename Test>
    const Node* findBefore(const Reading& reading, ValueId value, Test test) const {
        std::vector<ValueId> values = {value};
        for (std::size_t next = 0; next < values.size(); ++next) {
            const Value& each = reading.graph.values[values[next]];
            if (!each.producer || each.constant || (next > 0 && reading.known.contains(values[next]))) continue;
            const Node& node = reading.graph.nodes[each.producer];
            if (node.step != step_) continue;
            if (!node.is(Trait::KeepsValues | Trait::ChoosesScale) && test(node)) return &node;
            for (const ValueId input : node.inputs) {
                if (std::ranges::count(values, input) == 0) values.push_back(input);
            }
        }
        return nullptr;
    }

    const Node* droppedBefore(ValueId value, const Node* own) const {
        if (recorded_.known.contains(value)) return nullptr;
        const Node* norm = own ? foldedNormAfter(*own) : nullptr;
        return findBefore(recorded_, value,
                          [&](const Node& node) { return &node != norm && !twins_.contains(node.recorded); });
    }

    /// Whether the compiled graph has an op of its own there, which may stand for those that have no twin.
    bool hasFusedBefore(ValueId value) const {
        return findBefore(compiled_, value, [](const Node& node) { return !node.recorded; }) != nullptr;
    }

    Reading recorded_;
    Reading compiled_;
    int step_;
    const Progress& progress_;
    double allowed_ = 0;
    std::map<const ExportNode*, NodeId> twins_;
};

}  // namespace

Tensor Reading::valueOf(ValueId value, const Progress& progress) const {
    if (const auto bound = known.find(value); bound != known.end()) return bound->second;
    const Value& own = graph.values[value];
    const bool isView = own.producer && graph.nodes[own.producer].role == Node::Role::View;
    if (!own.producer || (own.tensor.hasData() && !isView)) return own.tensor;
    return simulatedTensor(evaluate(graph, {value}, {.bindings = &known, .progress = &progress})[0],
                           own.tensor.dtype());
}

std::optional<Parting> findParting(const Reading& recorded, const Reading& compiled, int step, PartingTally& tally,
                                   const Progress& progress) {
    return PartingSearch(recorded, compiled, step, progress).run(tally);
}

}  // namespace etscope
