#include <fmt/core.h>
#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/detectors/simulation.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/precision.h"
#include "core/quant/simulated_method.h"

namespace etscope {
namespace {

/// A relative error for each output of a method.
using OutputErrors = std::vector<double>;

/// How many times its estimate the noise of a tensor may be. The norm of a few elements scatters by two over the root
/// of their number.
double marginFor(const Tensor& tensor) {
    return noiseMargin * (1 + 2 / std::sqrt(static_cast<double>(std::max<std::int64_t>(tensor.count(), 1))));
}

/// What rounding alone makes of each output.
OutputErrors roundingErrors(const SimulatedMethod& model, const EvaluationOptions& how, Progress& progress) {
    // The norm of this many residuals is good to a tenth. Small outputs take several passes to give them.
    constexpr std::int64_t wantedResiduals = 64;
    constexpr std::int64_t mostPasses = 8;
    std::int64_t smallest = wantedResiduals;
    for (const ValueId output : model.outputs())
        smallest = std::min(smallest, model.graph().values[output].tensor.count());
    std::vector<Scenario> passes(std::min(wantedResiduals / std::max<std::int64_t>(smallest, 1), mostPasses));
    for (std::size_t pass = 0; pass < passes.size(); ++pass)
        passes[pass] = {.base = Scenario::Unquantised, .seed = pass + 1, .rounding = how};
    std::vector losses(passes.size(), std::vector<RunLoss>(model.runCount()));
    const auto visit = [&](const Outcome& outcome) {
        losses[outcome.scenario][outcome.run] = lossBetween(outcome.floats, outcome.outputs);
    };
    model.simulate(model.allRuns(), passes, visit, progress);
    for (std::size_t pass = 1; pass < passes.size(); ++pass) {
        for (std::size_t run = 0; run < model.runCount(); ++run) losses[0][run] += losses[pass][run];
    }
    return worstErrors(losses[0]);
}

/// One side's method, simulated.
struct SideNoise {
    std::shared_ptr<const SimulatedMethod> model;
    std::vector<int> slots;  ///< of its outputs among the logged ones
    OutputErrors errors;     ///< what its sound quantisers and its own rounding make of the outputs
    std::optional<double> missesDevice;
    std::optional<QuantLayer> unsound;  ///< a quantiser that is at fault, whose loss is not noise
};

class NoiseEstimator {
public:
    NoiseEstimator(const Comparison& comparison, const KernelEvidence& kernels, const QuantiserEvidence& quantisers,
                   Progress& progress)
        : comparison_(comparison), kernels_(kernels), quantisers_(quantisers), progress_(progress) {}

    NoiseEvidence run() {
        evidence_.whole = true;
        std::set<int> methods;
        for (const RunPair& pair : comparison_.runs) {
            const Run& run = comparison_.target->capture->runs[pair.target];
            if (!run.complete || run.outputs.empty() || !methods.insert(run.method).second) continue;
            try {
                addMethod(pair);
            } catch (const Error& error) {
                evidence_.reason = error.what();
                evidence_.whole = false;
            }
        }
        if (!evidence_.explained.empty()) evidence_.conclude();
        evidence_.whole = evidence_.whole && evidence_.looked();
        return std::move(evidence_);
    }

private:
    /// Returns the coarsest precision of that side.
    PartitionPrecision notePrecision(const Graph& graph) {
        PartitionPrecision own = precisionOf(graph);
        evidence_.quantised = evidence_.quantised || own.quantised;
        const bool isCoarser = coarserOf(evidence_.precision.dtype, own.dtype) != evidence_.precision.dtype;
        if (isCoarser || (own.tf32 && !evidence_.precision.isReduced())) evidence_.precision = own;
        return own;
    }

    /// `replayedClean` says that each op is known to be within its rounding, so the sum of them needs no bound.
    SideNoise simulateSide(const StudyHandle& study, RunId run, std::optional<int> onlyRun,
                           std::shared_ptr<const QuantReport> report, bool replayedClean) {
        const Capture& capture = *study->capture;
        const int method = capture.runs[run].method;
        const Budget& budget = comparison_.options.budget;
        if (!capture.planOf(capture.runs[run]))
            fail("{}: there is no program here to simulate.", capture.request.path.string());
        const RunChoice runs{.only = onlyRun, .ofDump = true};
        if (!capture.furtherInputs.empty()) report = nullptr;
        if (!report && std::ranges::count(quantisedMethods(capture), method) > 0)
            report = std::make_shared<const QuantReport>(analyseQuantisation(
                nullptr, study, method, {.rank = false, .runs = runs, .budget = budget}, progress_));
        SideNoise side{report ? report->model
                              : std::make_shared<const SimulatedMethod>(nullptr, study, method, runs, budget)};
        if (report && report->layers[0].cause) side.unsound = report->layers[0];
        const SimulatedMethod& model = *side.model;
        for (const Quantiser& quantiser : model.quantisers())
            evidence_.bits = std::min(evidence_.bits > 0 ? evidence_.bits : quantiser.bits(), quantiser.bits());

        std::vector<RunLoss> fromDevice(model.runCount());
        const Scenario asItIs{report ? Scenario::Quantised : Scenario::Unquantised};
        const auto visit = [&](const Outcome& outcome) {
            fromDevice[outcome.run] =
                lossBetween(outcome.outputs, SimulatedMethod::loggedIn(outcome.graph, outcome.outputs));
            if (outcome.run == 0) side.slots = SimulatedMethod::slotsIn(outcome.graph, outcome.outputs);
        };
        model.simulate(model.allRuns(), {&asItIs, 1}, visit, progress_);
        const OutputErrors ofDevice = worstErrors(fromDevice);
        const OutputErrors ofQuantisers = report ? worstErrors(report->losses) : OutputErrors(ofDevice.size());
        side.errors = report ? worstErrors(report->soundLosses) : ofQuantisers;
        std::optional<OutputErrors> naive;
        for (std::size_t output = 0; output < ofDevice.size(); ++output) {
            // Once one value has rounded the other way, a device's quantisers make a noise of their own.
            const double margin = marginFor(model.graph().values[model.outputs()[output]].tensor);
            const double ofFlips = std::max(ofQuantisers[output], side.errors[output]);
            bool fits = ofDevice[output] <= margin * ofFlips || (replayedClean && !report);
            if (!fits && !naive) {
                const PartitionPrecision precision = precisionOf(model.graph());
                naive = roundingErrors(model, {.precision = precision.dtype, .tf32 = precision.tf32}, progress_);
            }
            fits = fits || ofDevice[output] <= margin * std::hypot(ofFlips, (*naive)[output]);
            if (fits) {
                side.errors[output] = std::max(side.errors[output], ofDevice[output]);
            } else {
                side.missesDevice = std::fmin(side.missesDevice.value_or(NAN), snrAt(ofDevice[output]));
            }
        }
        return side;
    }

    /// A reference that ran on a device in less than float32 has a noise of its own. It is the largest of any output.
    double noiseOfReference(const RunPair& pair, const Graph& graph) {
        const PartitionPrecision precision = notePrecision(graph);
        if (graph.capture->kind != Capture::Kind::Dump || !precision.isLossy()) return 0;
        const SideNoise side = simulateSide(comparison_.reference, pair.reference, comparison_.options.referenceRun,
                                            nullptr, /*replayedClean=*/false);
        if (side.unsound) {
            const QuantLayer& layer = *side.unsound;
            evidence_.unsoundInReference = {pair.reference, layer.shownAt.step, layer.shownAt.inner};
            const std::string place = layer.isInput ? "its input" : layer.module.empty() ? layer.node : layer.module;
            evidence_.findings.push_back({.severity = Severity::Error,
                                          .code = FindingCode::UnsoundReference,
                                          .message = fmt::format("The reference has an unsound quantiser, at {}: {}.",
                                                                 place, layer.cause->evidence),
                                          .fix = "Check the reference by itself for the cure.",
                                          .side = Reference});
        }
        return std::ranges::max(side.errors);
    }

    /// PyTorch's dynamic quantisers take one scale for a whole tensor. Returns the noise of that, if it is what the
    /// bundled outputs have.
    double noiseOfBundle(const SideNoise& own) {
        const SimulatedMethod& model = *own.model;
        Settings byTensor;
        for (int index = 0; index < std::ssize(model.quantisers()); ++index) {
            const Quantiser& quantiser = model.quantisers()[index];
            if (quantiser.dynamic && model.graph().nodes[quantiser.quantise[0]].compiled)
                byTensor[index] = {.mode = Setting::Mode::Fitted, .steps = quantiser.steps()};
        }
        if (byTensor.empty() || snrAt(std::ranges::max(own.errors)) < leastSnr) return 0;
        const std::array scenarios = {Scenario{}, Scenario{.changes = byTensor}};
        std::vector fromBundle(scenarios.size(), std::vector<RunLoss>(model.runCount()));
        std::vector<RunLoss> ofCoarse(model.runCount());
        const auto visit = [&](const Outcome& outcome) {
            fromBundle[outcome.scenario][outcome.run] =
                lossBetween(expectedOutputsOf(comparison_, model.run(outcome.run).id, own.slots), outcome.outputs);
            if (outcome.scenario == 1) ofCoarse[outcome.run] = lossBetween(outcome.floats, outcome.outputs);
        };
        model.simulate(model.allRuns(), scenarios, visit, progress_);
        if (!(qualityOf(fromBundle[1]).snr > qualityOf(fromBundle[0]).snr)) return 0;
        evidence_.coarserBundle = true;
        return std::ranges::max(worstErrors(ofCoarse));
    }

    /// Whether the outputs of a method's runs, taken together, differ from the reference's by more than any noise may.
    bool isBelowFloor(int method) const {
        double signal = 0;
        double noise = 0;
        for (const RunPair& pair : comparison_.runs) {
            if (comparison_.target->capture->runs[pair.target].method != method) continue;
            for (const OutputPair& output : pair.outputs) {
                const TensorDiff& diff = output.tensors.diff;
                signal += static_cast<double>(diff.count) * diff.referenceRms * diff.referenceRms;
                noise += static_cast<double>(diff.count) * diff.mse;
            }
        }
        return !(snrAt(std::sqrt(noise / signal)) >= leastSnr);
    }

    void addMethod(const RunPair& pair) {
        const Graph target = comparison_.target->graph(pair.target, Study::Detail::Ops);
        const int method = target.run->method;
        notePrecision(target);
        evidence_.carriesState = evidence_.carriesState || !target.flow->state.empty();
        DType ofReference = DType::Float32;
        double referenceNoise = 0;
        if (comparison_.reference) {
            const Graph reference = comparison_.reference->graph(pair.reference, Study::Detail::Ops);
            ofReference = storedPrecisionOf(reference);
            referenceNoise = noiseOfReference(pair, reference);
        }
        for (const OutputPair& output : pair.outputs) {
            if (isFloat(output.tensors.reference.dtype()))
                ofReference = coarserOf(ofReference, output.tensors.reference.dtype());
        }
        const auto report = std::ranges::find(quantisers_.reports, method, &QuantReport::method);
        const bool replayedClean = kernels_.status == Detection::Status::Clear && !kernels_.coverage.isPartial();
        const SideNoise own = simulateSide(comparison_.target, pair.target, comparison_.options.targetRun,
                                           report == quantisers_.reports.end() ? nullptr : *report, replayedClean);
        evidence_.whole = evidence_.whole && own.model->gaps().empty();
        if (own.missesDevice) evidence_.missesDevice = own.missesDevice;
        if (comparison_.kind == Comparison::Kind::Bundled) {
            referenceNoise = noiseOfBundle(own);
            const bool isQuantised = report != quantisers_.reports.end();
            if (isQuantised && own.model->hasState() && (*report)->snr() >= leastSnr && !isBelowFloor(method))
                evidence_.wholeAboveFloor = true;
        }

        // The reference rounds too, as a careful kernel does, and one side's weights may be the other's rounded.
        const DType stored = storedPrecisionOf(target);
        const bool drowned = !own.model->quantisers().empty() && coarserOf(stored, ofReference) == DType::Float32;
        OutputErrors careful(own.errors.size());
        if (!drowned && comparison_.comparesOutputs()) {
            careful = roundingErrors(
                *own.model,
                {.precision = ofReference, .leavesRounded = stored != ofReference, .kernel = Rounding::Kernel::Careful},
                progress_);
        }
        const std::vector<int>& slots = own.slots;
        for (std::size_t output = 0; output < slots.size(); ++output) {
            if (slots[output] < 0) continue;
            evidence_.explained[{method, slots[output]}] =
                marginFor(own.model->graph().run->outputs[slots[output]]) *
                std::hypot(own.errors[output], careful[output], referenceNoise);
        }
    }

    const Comparison& comparison_;
    const KernelEvidence& kernels_;
    const QuantiserEvidence& quantisers_;
    Progress& progress_;
    NoiseEvidence evidence_;
};

}  // namespace

std::vector<Tensor> expectedOutputsOf(const Comparison& comparison, RunId run, const std::vector<int>& slots) {
    std::vector<Tensor> outputs(slots.size());
    const auto pair = std::ranges::find(comparison.runs, run, &RunPair::target);
    if (pair == comparison.runs.end()) return outputs;
    for (const OutputPair& output : pair->outputs) {
        const auto slot = std::ranges::find(slots, output.tensors.slot);
        if (slot != slots.end()) outputs[slot - slots.begin()] = output.tensors.reference;
    }
    return outputs;
}

NoiseEvidence estimateNoise(const Comparison& comparison, const KernelEvidence& kernels,
                            const QuantiserEvidence& quantisers, Progress& progress) {
    return NoiseEstimator(comparison, kernels, quantisers, progress).run();
}

}  // namespace etscope
