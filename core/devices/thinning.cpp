#include "core/devices/thinning.h"

#include <algorithm>

#include "core/capture/capture.h"
#include "core/model/model.h"

namespace etscope {

const Dataflow* Thinning::dataflowOf(const Method& method) {
    const auto [entry, isNew] = flows_.try_emplace(&method);
    if (isNew && !method.hasControlFlow()) {
        const auto info = std::ranges::find(program_.methods, &method, &MethodInfo::plan);
        const Model model(program_, static_cast<int>(info - program_.methods.begin()));
        entry->second = model.dataflow(model.plannedRun());
    }
    return entry->second.get();
}

bool Thinning::leavesOut(const Method& method, int instruction, std::size_t place, const Tensor& logged) {
    // A smaller tensor saves too little.
    constexpr std::uint64_t leastBytes = 4 << 10;
    const Dataflow* flow = logged.extent() < leastBytes ? nullptr : dataflowOf(method);
    if (!flow || instruction < 0 || instruction >= std::ssize(flow->steps)) return false;
    const StepPorts& ports = flow->steps[instruction];
    std::vector<ValueId> values = ports.logged;
    values.insert(values.end(), ports.outputs.begin(), ports.outputs.end());
    if (place >= values.size() || !values[place]) return false;
    const Value& value = flow->values[flow->viewSource(values[place])];
    // The dump keeps no shape of what is left out, so the program must have it.
    if (!value.derivable || value.tensor.count() != logged.count()) return false;
    allowance_ -= static_cast<std::int64_t>(logged.extent());
    return allowance_ < 0;
}

}  // namespace etscope
