#include "core/detectors/reference_model.h"

#include <fmt/core.h>
#include <algorithm>

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/run_facts.h"
#include "core/replay/cause.h"
#include "core/tensor/diff.h"

namespace etscope {
namespace {

bool isEthosCall(const Capture& capture, const Step& step) {
    return step.kind == OpKind::Delegate && backendOf(capture.nameOf(step)).artifacts == Backend::Artifacts::Vela;
}

/// Whether both sides ran the same instructions, with the same blobs.
bool runSameBlobs(const Graph& reference, const Graph& target) {
    const Method* theirs = reference.capture->planOf(*reference.run);
    const Method* ours = target.capture->planOf(*target.run);
    const auto blob = [](const Delegate& delegate) { return asText(delegate.blob); };
    return theirs && ours && reference.run->complete && target.run->complete &&
           std::ranges::equal(theirs->delegates, ours->delegates, {}, blob, blob) &&
           std::ranges::equal(theirs->instructions, ours->instructions, {}, &Instruction::name, &Instruction::name) &&
           std::ranges::equal(reference.run->steps, target.run->steps, {}, &Step::instruction, &Step::instruction);
}

bool holdSameData(const PairedRun& pair, std::span<const ValueId> theirs, std::span<const ValueId> ours) {
    return std::ranges::equal(theirs, ours, [&](ValueId a, ValueId b) {
        return a && b && identical(pair.reference.values[a].tensor, pair.target.values[b].tensor);
    });
}

/// Judges a step by its outputs. Arm's own tests allow an NPU to be one step from the reference model.
StepReplay heldAgainst(const PairedRun& pair, int step) {
    constexpr double mostSteps = 1.5;
    const std::vector<ValueId>& outputs = pair.target.steps[step].outputs;
    StepReplay result{StepReplay::Verdict::Healthy};
    result.expected.resize(outputs.size());
    if (outputs.size() != pair.reference.steps[step].outputs.size()) return {};
    for (int slot = 0; slot < std::ssize(outputs); ++slot) {
        const Value& expected = pair.reference.values[pair.reference.steps[step].outputs[slot]];
        const Tensor& actual = pair.target.values[outputs[slot]].tensor;
        const TensorDiff apart = diff(expected.tensor, actual);
        if (!apart.compared()) return {};
        const double unit = actual.isReal() ? expected.quantisationStep : 1;
        if (unit == 0) return {};
        result.relativeError = std::max(result.relativeError, apart.relativeError());
        if (apart.maxAbs <= mostSteps * unit) continue;
        Cause cause;
        if (actual.count() <= limits::patternElements) {
            Array right = toArray(expected.tensor);
            right.noise.assign(right.values.size(), unit / 2);
            cause = nameCause(right, actual.values(), actual.quantisation() ? DType::Float32 : actual.dtype());
        }
        const std::string pattern = cause.kind == CauseKind::Unknown ? "" : ": " + cause.evidence;
        cause.evidence = fmt::format(
            "Vela or the NPU leaves it up to {} from what Arm's reference model gives for the same inputs{}",
            counted(std::llround(apart.maxAbs / unit), "step"), pattern);
        result.verdict = StepReplay::Verdict::Wrong;
        result.expected[slot] = expected.tensor;
        result.faults.push_back({step, slot, apart.relativeError(), std::move(cause)});
    }
    return result;
}

/// With only the method's outputs, the calls are judged together. That takes a CPU that only converts and copies, since
/// its rounding in any other op could grow to many steps.
std::map<int, StepReplay> heldByOutputs(const PairedRun& pair, const std::vector<int>& calls) {
    const Graph& target = pair.target;
    const auto computesOnCpu = [&](const Node& node) {
        return node.role != Node::Role::View && std::ranges::count(calls, node.step) == 0 &&
               !node.is(Trait::KeepsValues | Trait::Copies);
    };
    if (std::ranges::any_of(target.nodes, computesOnCpu) || !holdSameData(pair, pair.reference.inputs, target.inputs))
        return {};
    std::map<int, StepReplay> held;
    for (int step = 0; step < std::ssize(target.steps); ++step) held[step] = {StepReplay::Verdict::Healthy};
    for (const ValueId output : target.outputs) {
        const int step = output ? target.values[target.flow->viewSource(output)].step : -1;
        if (step < 0) continue;
        held[step] = heldAgainst(pair, step);
        if (held[step].verdict == StepReplay::Verdict::NotReplayed) return {};
        for (StepFault& fault : held[step].faults) {
            for (const int call : calls) fault.candidates.push_back({{}, call});
            if (calls.size() == 1) fault.culprit = std::exchange(fault.candidates, {})[0];
        }
    }
    return held;
}

}  // namespace

bool ranOnReferenceModel(const Capture& capture) {
    return capture.runFacts && capture.runFacts->machine.device == RunFacts::tosaDevice;
}

bool ranOnReferenceModel(const Capture& capture, const Step& step) {
    return ranOnReferenceModel(capture) && isEthosCall(capture, step);
}

std::map<int, StepReplay> holdAgainstReferenceModel(const PairedRun& pair) {
    const Graph& target = pair.target;
    if (!ranOnReferenceModel(*pair.reference.capture) || ranOnReferenceModel(*target.capture) ||
        !runSameBlobs(pair.reference, target))
        return {};
    std::vector<int> calls;
    for (int step = 0; step < std::ssize(target.steps); ++step) {
        if (isEthosCall(*target.capture, target.run->steps[step])) calls.push_back(step);
    }
    if (target.run->hasOnlyOutputs()) return heldByOutputs(pair, calls);
    std::map<int, StepReplay> held;
    for (const int step : calls) {
        if (!holdSameData(pair, pair.reference.steps[step].inputs, target.steps[step].inputs)) continue;
        StepReplay result = heldAgainst(pair, step);
        if (result.verdict != StepReplay::Verdict::NotReplayed) held[step] = std::move(result);
    }
    return held;
}

}  // namespace etscope
