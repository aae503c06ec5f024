#include "core/analysis/replay/step_replay.h"

#include <algorithm>

#include "core/analysis/replay/evaluate.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/op_name.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

/// 64-bit integers lose digits on the way to float64.
void requireExactIntegers(const Tensor& tensor) {
    if (isFloat(tensor.dtype()) || sizeOf(tensor.dtype()) < 8) return;
    const TensorSummary summary = summarise(tensor);
    if (summary.min <= -0x1p53 || summary.max >= 0x1p53) fail("it works on integers beyond 2^53");
}

void replayInto(StepReplay& result, const Graph& graph, int step, const StepReplayOptions& options) {
    const StepPorts& ports = graph.steps[step];
    const Graph& source = options.standIn ? *options.standIn->graph : graph;
    const bool isDelegate = graph.run->steps[step].kind == OpKind::Delegate;
    if (!source.hasDataflow) fail("the capture has no program");
    if (!graph.run->complete && step + 1 == std::ssize(graph.steps))
        fail("the run stopped at this op, so its logged values mean nothing");
    if (ports.node >= 0 && isRandom(graph.nodes[ports.node].op)) fail("its result is random or undefined");

    std::vector<int> slots;
    std::vector<int> targets;
    EvaluationOptions evaluation{.propagateNoise = true, .progress = options.progress};
    for (int slot = 0; slot < std::ssize(ports.outputs); ++slot) {
        const Tensor& logged = graph.values[ports.outputs[slot]].tensor;
        const int target = options.standIn ? options.standIn->targets[slot] : ports.outputs[slot];
        if (target < 0 || !logged.hasData()) continue;
        slots.push_back(slot);
        targets.push_back(target);
        if (options.standIn && isFloat(logged.dtype()))
            evaluation.precision = coarserOf(logged.dtype(), evaluation.precision.value_or(logged.dtype()));
    }
    if (targets.empty()) fail("its output has no data");
    if (isDelegate) {
        const PartitionPrecision precision = precisionOf(graph, step);
        if (precision.quantised && options.standIn)
            fail("it computes in integers, and no ETRecord gives its quantisation steps");
        evaluation.precision = coarserOf(precision.dtype, evaluation.precision.value_or(precision.dtype));
        result.precision = fmt::format("{}, {}", nameOf(*evaluation.precision), precision.basis);
    }
    if (options.standIn) {
        evaluation.bindings = options.standIn->bindings;
        evaluation.onlyBindings = true;
    }

    JudgeOptions judging{.sampledNoise = isDelegate || options.standIn};
    for (const int leaf : leavesOf(source, targets, evaluation)) {
        const bool bound = options.standIn && options.standIn->bindings->contains(leaf);
        const Tensor& tensor = bound ? options.standIn->bindings->at(leaf) : source.values[leaf].tensor;
        judging.nanInputs =
            judging.nanInputs || (tensor.hasData() && isFloat(tensor.dtype()) && summarise(tensor).nans > 0);
    }
    std::vector<Array> expected = evaluate(source, targets, evaluation);
    result.expected.resize(ports.outputs.size());
    bool judged = false;
    for (std::size_t i = 0; i < slots.size(); ++i) {
        const Tensor& logged = graph.values[ports.outputs[slots[i]]].tensor;
        if (expected[i].count() != logged.count()) continue;
        requireExactIntegers(logged);
        expected[i].shape = logged.shape();
        const bool realValues = isFloat(source.values[targets[i]].tensor.dtype());
        const Array actual = toArray(realValues ? logged : logged.withQuantisation(nullptr));
        judging.dtype = logged.dtype();
        const Judgement judgement = judge(expected[i], actual.values, judging);

        // An op counts as judged by its main result, not by a few elements or a side result.
        const bool mostly = 2 * judgement.judged >= logged.count() || judging.nanInputs ||
                            (judgement.judged > 0 && !isFloat(logged.dtype()));
        judged = judged || judgement.wrong || (mostly && (i == 0 || isDelegate));
        if (!result.judgement.wrong && (judgement.wrong || judgement.rms >= result.judgement.rms)) {
            result.judgement = judgement;
            result.slot = slots[i];
            if (judgement.wrong) result.cause = nameCause(expected[i], actual.values, logged.dtype());
        }
        if (options.keepExpected || judgement.wrong) {
            result.expected[slots[i]] =
                toTensor(std::move(expected[i])).withQuantisation(realValues ? nullptr : logged.quantisation());
        }
    }
    if (!judged) fail("rounding alone could give any result for these inputs");
    result.verdict = result.judgement.wrong ? StepReplay::Verdict::Wrong : StepReplay::Verdict::Healthy;
}

}  // namespace

PartitionPrecision precisionOf(const Graph& graph, int step) {
    const Run& run = *graph.run;
    const Step& call = run.steps[step];
    const std::string& backend = graph.capture->nameOf(call);
    PartitionPrecision result{DType::Float32, false, "the backend's default"};
    if (!isOneOf(backend, "XnnpackBackend VulkanBackend CudaBackend"))
        result = {DType::Float16, false, "assumed for this backend"};
    result.quantised = isOneOf(backend, "EthosUBackend ArmBackend QnnBackend NeutronBackend VgfBackend");
    if (const Method* plan = graph.capture->planOf(run)) {
        for (const auto& [key, value] : plan->delegates[plan->instructions[call.instruction].delegate].compileSpecs) {
            const bool isSet = value.find_first_not_of('\0') != std::string::npos && !isOneOf(value, "0 False false");
            if ((contains(key, "fp16") && isSet) || (contains(key, "precision") && contains(value, "16"))) {
                result.dtype = DType::Float16;
            } else if (contains(key, "precision") && contains(value, "32")) {
                result.dtype = DType::Float32;
            } else {
                continue;
            }
            result.basis = "from the compile spec " + key;
        }
    }
    // XNNPACK names each op's data type in its events, which come just before the call's own.
    for (int index = call.event - 1; index >= 0 && run.events[index].step == step; --index) {
        const std::string& name = graph.capture->names[run.events[index].name];
        for (const char* mark : {"QS8", "QU8", "QC8", "QD8", "QP8", "QC4", "QB4"})
            result.quantised = result.quantised || contains(name, mark);
        if (contains(name, ", F16")) result.dtype = DType::Float16, result.basis = "from the backend's events";
    }
    return result;
}

StepReplay replayStep(const Graph& graph, int step, const StepReplayOptions& options) {
    StepReplay result;
    try {
        replayInto(result, graph, step, options);
    } catch (const Error& error) {
        result = {.reason = error.what()};
    }
    return result;
}

}  // namespace etscope
