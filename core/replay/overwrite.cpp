#include "core/replay/overwrite.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/tensor/diff.h"

namespace etscope {
namespace {

/// A tensor as later results left it, and the step that wrote over it first.
struct Damage {
    Tensor tensor;
    int writer = -1;
};

/// The program's entry for a value; null unless it lies in an arena.
const ProgramValue* placeOfValue(const Graph& graph, ValueId id) {
    const Method& plan = *graph.capture->planOf(*graph.run);
    const Value& value = graph.values[id];
    const auto input = std::ranges::find(graph.inputs, id);
    int planned = -1;
    if (value.step >= 0) {
        planned = plan.instructions[graph.run->steps[value.step].instruction].outputs[value.slot];
    } else if (input != graph.inputs.end()) {
        planned = plan.inputs[input - graph.inputs.begin()];
    }
    return planned >= 0 && plan.values[planned].storage == ProgramValue::Storage::Planned ? &plan.values[planned]
                                                                                          : nullptr;
}

Damage damageBefore(const Graph& graph, ValueId id, int step) {
    const ProgramValue* place =
        graph.capture->planOf(*graph.run) && graph.isLogged(id) ? placeOfValue(graph, id) : nullptr;
    if (!place) return {};
    const Tensor& whole = graph.values[id].tensor;
    std::vector<std::uint8_t> bytes(whole.bytes().begin(), whole.bytes().end());
    int writer = -1;
    for (int later = graph.values[id].step + 1; later < step; ++later) {
        for (const ValueId output : graph.steps[later].outputs) {
            const ProgramValue* other = placeOfValue(graph, output);
            const Bytes written = graph.values[output].tensor.bytes();
            if (!other || other->arena != place->arena) continue;
            const std::uint64_t first = std::max(place->offset, other->offset);
            const std::uint64_t last = std::min(place->offset + bytes.size(), other->offset + written.size());
            if (first >= last) continue;
            const Bytes overlap = written.subspan(first - other->offset, last - first);
            const auto into = bytes.begin() + static_cast<std::ptrdiff_t>(first - place->offset);
            if (writer < 0 && !std::equal(overlap.begin(), overlap.end(), into)) writer = later;
            std::ranges::copy(overlap, into);
        }
    }
    const auto store = std::make_shared<const std::vector<std::uint8_t>>(std::move(bytes));
    return {whole.over(*store, store), writer};
}

StepFault overwriteFault(const Graph& graph, ValueId victim, const Damage& damage, const std::string& need) {
    const Value& value = graph.values[victim];
    const std::string what = value.step >= 0
                                 ? fmt::format("the result of #{}", graph.run->steps[value.step].instruction)
                                 : "the method's " + value.name;
    return {damage.writer,
            0,
            diff(value.tensor, damage.tensor).relativeError(),
            {CauseKind::Overwritten,
             fmt::format("the memory plan puts its result over {}, which {}", what, need),
             {},
             {Cure::Action::PlanWithoutReuse}}};
}

}  // namespace

std::optional<StepFault> findOverwrite(const Trial& trial, int step) {
    const Graph& graph = trial.graph;
    if (trial.evaluation.bindings) return std::nullopt;
    Bindings damaged;
    std::optional<StepFault> fault;
    for (const ValueId input : graph.steps[step].inputs) {
        const ValueId source = graph.flow->viewSource(input);
        const Damage damage = damageBefore(graph, source, step);
        if (damage.writer < 0) continue;
        damaged[source] = damage.tensor;
        if (!fault)
            fault = overwriteFault(graph, source, damage,
                                   fmt::format("#{} still needs", graph.run->steps[step].instruction));
    }
    EvaluationOptions options = trial.evaluation;
    options.bindings = &damaged;
    return fault && trial.explains(options) ? fault : std::nullopt;
}

std::vector<StepFault> findOverwrittenOutputs(const Graph& graph) {
    std::vector<StepFault> faults;
    for (std::size_t i = 0; i < graph.outputs.size() && graph.outputs.size() == graph.run->outputs.size(); ++i) {
        if (!graph.outputs[i]) continue;
        const ValueId source = graph.flow->viewSource(graph.outputs[i]);
        const std::string_view returned = asText(graph.run->outputs[i].bytes());
        if (returned == asText(graph.values[source].tensor.bytes())) continue;
        const Damage damage = damageBefore(graph, source, static_cast<int>(graph.steps.size()));
        if (damage.writer >= 0 && returned == asText(damage.tensor.bytes()))
            faults.push_back(overwriteFault(graph, source, damage, fmt::format("is the method's output {}", i)));
    }
    return faults;
}

}  // namespace etscope
