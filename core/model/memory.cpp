#include "core/model/memory.h"

#include <algorithm>
#include <numeric>

namespace etscope {

std::vector<std::uint64_t> liveBytes(const Graph& graph, Counted counted) {
    const Method* plan = graph.capture->planOf(*graph.run);
    const int steps = static_cast<int>(graph.steps.size());
    if (!plan || steps == 0) return {};
    std::vector<int> lastUse(graph.values.size(), 0);
    for (int step = 0; step < steps; ++step) {
        for (const ValueId input : graph.steps[step].inputs) lastUse[graph.flow->viewSource(input)] = step;
    }
    for (const ValueId output : graph.outputs) {
        if (output >= 0) lastUse[graph.flow->viewSource(output)] = steps - 1;
    }
    std::vector<std::uint64_t> changes(steps + 1);
    const auto hold = [&](std::uint64_t bytes, int first, int last) {
        changes[first] += bytes;
        changes[std::max(first, last) + 1] -= bytes;
    };
    const auto plannedBytes = [&](int id) {
        const ProgramValue& value = plan->values[id];
        const bool counts = counted == Counted::All || value.sizes != ProgramValue::Sizes::Fixed;
        return counts && value.storage == ProgramValue::Storage::Planned ? value.tensor.extent() : 0;
    };
    for (std::size_t i = 0; i < graph.inputs.size(); ++i)
        hold(plannedBytes(plan->inputs[i]), 0, lastUse[graph.inputs[i]]);
    for (std::size_t id = 0; id < graph.values.size(); ++id) {
        const Value& value = graph.values[id];
        if (value.origin == Value::Origin::State && counted == Counted::All) hold(value.tensor.extent(), 0, steps - 1);
        if (value.step < 0) continue;
        const Instruction& call = plan->instructions[graph.run->steps[value.step].instruction];
        if (!call.inPlace) hold(plannedBytes(call.outputs[value.slot]), value.step, lastUse[id]);
    }
    for (int step = 0; step < steps && counted == Counted::All; ++step)
        hold(plan->instructions[graph.run->steps[step].instruction].scratchBytes, step, step);
    changes.pop_back();
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    return changes;
}

}  // namespace etscope
