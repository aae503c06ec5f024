#include "core/replay/state_history.h"

#include <algorithm>

#include "core/replay/state.h"
#include "core/replay/study.h"

namespace etscope {

StateHistory::Place StateHistory::placeOf(const Run& run, const StatePort& port) const {
    const Capture& capture = *study_.capture;
    if (!isShared(capture, run, port)) return {run.method, port.id};
    return {-1, capture.planOf(run)->values[port.id].offset};
}

CarriedState StateHistory::seenBy(const Run& run, const Dataflow& flow, const Buffers& buffers) const {
    CarriedState state;
    for (const StatePort& port : flow.state) {
        const auto held = buffers.find(placeOf(run, port));
        const Tensor& planned = flow.values[port.before].tensor;
        if (held != buffers.end() && held->second.count() == planned.count())
            state[port.id] = held->second.reshaped(planned.shape());
    }
    // Only etscope's runner leaves results out, and it starts with fresh buffers.
    if (run.tensors.empty() || study_.capture->leftOutBytes > 0)
        return withFirstValues(flow, *study_.capture->planOf(run), std::move(state));
    return withUnknowns(flow, std::move(state));
}

StateHistory::Buffers StateHistory::after(RunId id, Buffers buffers) const {
    const Capture& capture = *study_.capture;
    const Run& run = capture.runs[id];
    if (!capture.planOf(run)) return buffers;
    const auto keepsBuffers = [](const auto& partition) { return !partition.second.buffers.empty(); };
    const bool looksInside = run.tensors.empty() || capture.leftOutBytes > 0 ||
                             std::ranges::any_of(capture.methods[run.method].compiled, keepsBuffers);
    const auto flow = study_.model(run.method).dataflow(run, looksInside ? Partitions::Expanded : Partitions::Folded);
    if (flow->state.empty()) return buffers;
    const std::vector<Tensor> inputs = study_.inputs(id);
    const CarriedState left = stateAfter(Graph(flow, &capture, &run, {inputs, seenBy(run, *flow, buffers)}));
    for (const StatePort& port : flow->state) {
        if (left.contains(port.id)) {
            buffers[placeOf(run, port)] = left.at(port.id);
        } else if (port.after != port.before) {
            buffers.erase(placeOf(run, port));
        }
    }
    return buffers;
}

/// When the checkpoints outgrow their memory, every other one goes.
void StateHistory::keep(RunId next, const Buffers& buffers) {
    constexpr std::uint64_t mostBytes = std::uint64_t{128} << 20U;
    constexpr std::size_t mostCheckpoints = 64;
    latest_ = {next, buffers};
    if (next % stride_ != 0) return;
    checkpoints_[next] = buffers;
    std::uint64_t bytes = 0;
    for (const auto& entry : buffers) bytes += entry.second.extent();
    if (checkpoints_.size() < 2 || (checkpoints_.size() <= mostCheckpoints && checkpoints_.size() * bytes <= mostBytes))
        return;
    stride_ *= 2;
    std::erase_if(checkpoints_, [&](const auto& entry) { return entry.first % stride_ != 0; });
}

CarriedState StateHistory::before(RunId run, const Dataflow& flow, const Progress& progress) {
    const std::scoped_lock lock(mutex_);
    std::pair<RunId, Buffers> start{RunId(0), {}};
    if (const auto later = checkpoints_.upper_bound(run); later != checkpoints_.begin()) start = *std::prev(later);
    if (latest_.first <= run && latest_.first > start.first) start = latest_;
    auto& [next, buffers] = start;
    while (next < run) {
        progress.check();
        buffers = after(next, std::move(buffers));
        ++next;
        keep(next, buffers);
    }
    return seenBy(study_.capture->runs[run], flow, buffers);
}

}  // namespace etscope
