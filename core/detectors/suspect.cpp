#include "core/detectors/suspect.h"

#include <algorithm>

#include "core/compare/op_names.h"
#include "core/detectors/evidence.h"
#include "core/detectors/reference_model.h"

namespace etscope {

std::optional<OpRef> soleOpOf(const Capture& target, const Suspect& suspect) {
    const std::vector<OpRef>& ops = suspect.candidates;
    const Step& step = suspect.op.in(target);
    if (ops.empty()) return suspect.op.inner || step.kind == OpKind::Kernel ? std::optional(suspect.op) : std::nullopt;
    const MethodInfo* method = target.methodOf(target.runs[suspect.op.run]);
    const CompiledPartition* compiled = method ? method->compiledAt(step.instruction) : nullptr;
    if (!compiled || ops.size() != 2 || suspect.isSpread()) return std::nullopt;
    const auto isThisPair = [&](const BackendNode& node) {
        return compiled->idOf(node.op) == ops[0].inner && compiled->idOf(node.clamp) == ops[1].inner;
    };
    return std::ranges::any_of(compiled->backendNodes, isThisPair) ? std::optional(ops[0]) : std::nullopt;
}

std::string suspectLabel(const Capture& target, const Suspect& suspect) {
    return suspect.isSpread() ? fmt::format("one of {} ops", suspect.candidates.size()) : opLabel(target, suspect.op);
}

std::vector<Suspect> suspectsFrom(const StepReplay& replayed, const Graph& graph, RunId run, Suspect::Basis basis) {
    std::vector<Suspect> suspects;
    for (const StepFault& fault : replayed.faults) {
        const Value& output = graph.values[fault.inner ? fault.inner : graph.steps[fault.step].outputs[fault.slot]];
        // An op that wrote over another's tensor gave the right result itself, and the memory plan is at fault.
        const bool overwrote = fault.cause.kind == CauseKind::Overwritten;
        const Tensor& right = fault.inner ? fault.expected : replayed.expected[fault.slot];
        const Tensor& expected = overwrote ? output.tensor : right;
        OpRef op = fault.culprit.exists() ? fault.culprit : OpRef{run, fault.step};
        op.run = run;
        std::vector<OpRef> candidates = fault.candidates;
        for (OpRef& candidate : candidates) candidate.run = run;
        const bool isLowered = fault.cause.kind == CauseKind::CoarseTable ||
                               ranOnReferenceModel(*graph.capture, graph.run->steps[op.step]);
        suspects.push_back({.op = op,
                            .stage = overwrote || isLowered ? Stage::Lowering : Stage::Kernel,
                            .basis = basis,
                            .cause = fault.cause,
                            .error = std::isnan(fault.relativeError) ? INFINITY : fault.relativeError,
                            .tensors = {expected, output.tensor, output.quantisationStep, fault.slot},
                            .precision = replayed.precision,
                            .candidates = std::move(candidates),
                            .fromOutputs = graph.run->hasOnlyOutputs(),
                            .fromInside = static_cast<bool>(fault.inner)});
    }
    return suspects;
}

void Detection::conclude() {
    if (suspects.empty()) {
        status = Status::Clear;
    } else {
        status = std::ranges::all_of(suspects, &Suspect::shared) ? Status::Shared : Status::Found;
    }
}

}  // namespace etscope
