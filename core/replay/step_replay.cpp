#include "core/replay/step_replay.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/error.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/precision.h"
#include "core/replay/hypotheses.h"
#include "core/replay/inner_replay.h"
#include "core/replay/locate.h"
#include "core/replay/overwrite.h"
#include "core/replay/state.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

/// 64-bit integers lose digits on the way to float64.
void requireExactIntegers(const Tensor& tensor) {
    if (isFloat(tensor.dtype()) || sizeOf(tensor.dtype()) < 8) return;
    const TensorSummary summary = summarise(tensor);
    if (summary.min <= -0x1p53 || summary.max >= 0x1p53) fail("it works on integers beyond 2^53");
}

/// The memory that replaying a step takes.
std::int64_t bytesToReplay(const Graph& graph, const StepPorts& ports) {
    constexpr std::int64_t perInput = sizeof(double);
    // About every other op gives the noise of its results too.
    constexpr std::int64_t perPlainOutput = sizeof(double) * 3 / 2;
    // A partition's always have noise, and a tensor of their size is at work beside them.
    const std::int64_t perOutput = ports.expanded ? 4 * sizeof(double) : perPlainOutput;
    std::int64_t bytes = 0;
    for (const ValueId value : ports.outputs) bytes += perOutput * graph.values[value].tensor.count();
    for (const ValueId value : ports.node ? graph.nodes[ports.node].inputs : ports.logged) {
        if (value && !graph.values[value].constant) bytes += perInput * graph.values[value].tensor.count();
    }
    return bytes;
}

class StepReplayer {
public:
    StepReplayer(const Graph& graph, int step, const StepReplayOptions& options)
        : graph_(graph),
          source_(options.standIn ? *options.standIn->graph : graph),
          step_(step),
          values_(graph.steps[step].outputs),
          options_(options),
          hasManyOps_(graph.run->steps[step].kind == OpKind::Delegate) {}

    StepReplayer(const Graph& graph, const std::vector<ValueId>& values, const StepReplayOptions& options)
        : graph_(graph), source_(graph), values_(values), options_(options), hasManyOps_(true) {}

    StepReplay run(const SecondOpinion& review = {}) {
        Trial trial = prepare();
        if (isExactCopy(trial.outputs[0])) {
            result_.verdict = StepReplay::Verdict::Healthy;
            result_.expected = {options_.keepExpected ? trial.outputs[0].logged : Tensor()};
            return std::move(result_);
        }
        trial.run();
        if (!trial.isWrong()) holdToTables(trial);
        if (trial.isWrong() && trial.outputs.size() > 1 && hasManyOps_) forgiveLaterOutputs(trial);
        if (review && (trial.isWrong() || trial.worst().judgement.relativeError > options_.reviewsAbove)) review(trial);
        if (trial.isWrong() && !spansSteps()) tryOtherState(trial);
        if (!assumption_.empty()) weighAssumption(trial);
        const bool unstable = !trial.isWrong() && !quantised_ && judgeCarefully(trial);
        if (!trial.isWrong() && !isJudged(trial)) fail("{}", whyNotJudged(trial));
        result_.verdict = trial.isWrong() ? StepReplay::Verdict::Wrong : StepReplay::Verdict::Healthy;
        if (trial.isWrong()) {
            const std::optional<StepFault> overwrite = spansSteps() ? std::nullopt : findOverwrite(trial, step_);
            result_.faults =
                overwrite ? std::vector{*overwrite} : locateFaults(trial, step_, unstable, options_.budget);
            // A known mistake that gives the outputs exactly shows that the ties are right.
            if (inDoubt_ && !overwrite && !std::ranges::all_of(result_.faults, &StepFault::isProven))
                fail("its tensors cannot be tied to the ETRecord's graph for sure");
        }
        result_.expected.resize(values_.size());
        for (TrialOutput& output : trial.outputs) {
            result_.relativeError = std::max(result_.relativeError, output.judgement.relativeError);
            if (output.expected.count() != output.actual.count() || !(options_.keepExpected || output.judgement.wrong))
                continue;
            result_.expected[output.slot] =
                toTensor(std::move(output.expected))
                    .withQuantisation(isReal(output.target) ? nullptr : output.logged.quantisation());
        }
        return std::move(result_);
    }

private:
    bool spansSteps() const { return step_ < 0; }
    bool readsLeftOut() const {
        const auto isLeftOut = [&](ValueId input) { return graph_.isLeftOut(graph_.flow->viewSource(input)); };
        return !spansSteps() && std::ranges::any_of(graph_.steps[step_].inputs, isLeftOut);
    }
    bool isReal(ValueId target) const { return isFloat(source_.values[target].tensor.dtype()); }

    /// Much of what a transformer logs is its tensors once more in another shape, which takes no arithmetic to judge.
    bool isExactCopy(const TrialOutput& output) const {
        const Node* node = spansSteps() || hasManyOps_ || options_.standIn || !graph_.steps[step_].node
                               ? nullptr
                               : &graph_.nodes[graph_.steps[step_].node];
        if (!node || !node->is(Trait::Copies) || !node->is(Trait::KeepsValues) || !node->rule->run ||
            node->inputs.size() != 1 || graph_.steps[step_].outputs.size() != 1 || !graph_.isLogged(node->inputs[0]))
            return false;
        const Tensor& input = graph_.values[node->inputs[0]].tensor;
        return input.count() == output.logged.count() && input.count() > 0 && input.isRowMajor() &&
               identical(input.reshaped(output.logged.shape()), output.logged);
    }

    std::string_view whyNotJudged(const Trial& trial) const {
        if (!spansSteps() && readsState(trial)) return "it reads state that no run of the dump wrote";
        const auto isReal = [](const TrialOutput& output) { return output.logged.isReal(); };
        if (spansSteps() && std::ranges::none_of(trial.outputs, isReal))
            return "it leads only to indices or truth values, which any rounding on the way can change";
        return "its result has no single right value for these inputs";
    }

    void allow(DType dtype) { evaluation_.precision = coarserOf(dtype, evaluation_.precision.value_or(dtype)); }

    /// Takes in what is known of a step on the way.
    void addStep(int step) {
        const StepPorts& ports = graph_.steps[step];
        if (!graph_.run->complete && step + 1 == std::ssize(graph_.steps))
            fail("the run stopped at this op, so its logged values mean nothing");
        if (ports.node && graph_.nodes[ports.node].is(Trait::Random)) fail("its result is random or undefined");
        inDoubt_ = inDoubt_ || ports.inDoubt;
        if (graph_.run->steps[step].kind != OpKind::Delegate) return;
        const PartitionPrecision precision = precisionOf(graph_, step);
        quantised_ = quantised_ || precision.quantised;
        if (quantised_ && options_.standIn)
            fail("it computes in integers, and no ETRecord gives its quantisation steps");
        const std::optional<DType> before = evaluation_.precision;
        allow(precision.dtype);
        // Integers are summed exactly.
        if (precision.isAllIntegers && !spansSteps()) evaluation_.kernel = Rounding::Kernel::Careful;
        evaluation_.tf32 = evaluation_.tf32 || precision.tf32;
        const std::string& id = graph_.capture->nameOf(graph_.run->steps[step]);
        const Backend& backend = backendOf(id);
        if (precision.assumed) {
            assumption_ = fmt::format("{} computes in {}", backend.title.empty() ? std::string_view(id) : backend.title,
                                      precision.name());
        } else {
            knownPrecision_ = coarserOf(knownPrecision_, precision.dtype);
        }
        if (!result_.precision.empty() && before == evaluation_.precision && !precision.tf32) return;
        result_.precision = precision.isAllIntegers ? "integers, in which all its ops work"
                                                    : fmt::format("{}, {}", precision.name(), precision.basis);
    }

    /// Finds out whether another precision than the assumed one gives another verdict. Even so, a known mistake that
    /// gives the outputs to the finest precision shows a fault.
    void weighAssumption(Trial& trial) {
        // Most searches find nothing, as for any healthy device that does use the assumed precision.
        constexpr double shareOfWork = 1.0 / 16;
        const bool wasWrong = trial.isWrong();
        if (wasWrong && evaluation_.tf32) return;
        Trial other = trial;
        other.evaluation.precision = wasWrong ? DType::BFloat16 : knownPrecision_;
        other.evaluation.tf32 = false;
        other.run();
        if (other.isWrong() == wasWrong) return;
        const Budget budget(options_.budget.bytes(), shareOfWork * options_.budget.work());
        const std::vector<StepFault> faults = locateFaults(wasWrong ? trial : other, step_, /*unstable=*/false, budget);
        if (faults.empty() || !std::ranges::all_of(faults, &StepFault::isProven)) {
            result_.assumption = assumption_;
        } else if (!wasWrong) {
            trial.evaluation = other.evaluation;
            trial.outputs = std::move(other.outputs);
            result_.precision = fmt::format("{}, in which that mistake gives the outputs", nameOf(knownPrecision_));
        }
    }

    std::vector<TrialOutput> loggedOutputs() {
        const StandIn* standIn = options_.standIn;
        std::vector<TrialOutput> outputs;
        for (int slot = 0; slot < std::ssize(values_); ++slot) {
            const ValueId target = standIn ? standIn->targets[slot] : values_[slot];
            if (!target || !graph_.isLogged(values_[slot])) continue;
            const Tensor& logged = graph_.values[values_[slot]].tensor;
            requireExactIntegers(logged);
            outputs.push_back({slot, target, logged, isReal(target) ? logged : logged.withQuantisation(nullptr)});
            if (!standIn || !isFloat(logged.dtype())) continue;
            allow(logged.dtype());
            knownPrecision_ = coarserOf(knownPrecision_, logged.dtype());
        }
        return outputs;
    }

    Trial prepare() {
        // A number that was printed is too coarse to go on from.
        evaluation_ = {.restartsAtTargets = !graph_.capture->printed, .progress = options_.progress};
        std::vector<TrialOutput> outputs = loggedOutputs();
        if (!spansSteps() && (!outputs.empty() || !graph_.run->complete)) addStep(step_);
        if (outputs.empty()) fail("its output has no data");
        if (options_.standIn) {
            evaluation_.bindings = options_.standIn->bindings;
            evaluation_.onlyBindings = true;
        }
        if (spansSteps()) addStepsBefore(outputs);
        hasManyOps_ = hasManyOps_ || readsLeftOut();
        return {source_, std::move(outputs), evaluation_, hasManyOps_ || options_.standIn};
    }

    void addStepsBefore(const std::vector<TrialOutput>& outputs) {
        std::vector<ValueId> targets;
        std::ranges::transform(outputs, std::back_inserter(targets), &TrialOutput::target);
        const Interpreter interpreter(graph_, targets, evaluation_);
        hasManyOps_ = interpreter.accumulatesNoise();
        std::set<int> steps;
        for (const NodeId id : interpreter.nodes()) {
            const Node& node = graph_.nodes[id];
            quantised_ = quantised_ || (hasManyOps_ && node.is(Trait::Quantises));
            if (node.step >= 0 && steps.insert(node.step).second) addStep(node.step);
        }
    }

    /// An output may have been spoilt on its way out, after the partition's later ops had used the right value.
    static void forgiveLaterOutputs(Trial& trial) {
        const auto feedsOthers = [&](const TrialOutput& output) {
            return output.judgement.wrong && trial.leaves.contains(output.target);
        };
        if (std::ranges::none_of(trial.outputs, feedsOthers)) return;
        Trial whole = trial;
        whole.evaluation.restartsAtTargets = false;
        whole.run();
        for (std::size_t i = 0; i < trial.outputs.size(); ++i) {
            // What is wrong by itself can hide in the noise of the whole way, but then it does not fit better.
            const Judgement& alone = trial.outputs[i].judgement;
            const Judgement& together = whole.outputs[i].judgement;
            if (alone.wrong && !together.wrong && 2 * together.relativeError < alone.relativeError)
                trial.outputs[i] = std::move(whole.outputs[i]);
        }
    }

    bool readsState(const Trial& trial) const {
        return std::ranges::any_of(trial.leaves, [&](const auto& leaf) { return isCarried(leaf.first); });
    }
    bool isCarried(ValueId value) const {
        return source_.values[value].origin == Value::Origin::State && source_.values[value].tensor.isSimulated();
    }

    /// The method may have been loaded again since the earlier runs. Its buffers then hold their first values, zeros,
    /// or anything.
    void tryOtherState(Trial& trial) {
        // etscope's own runner loads each method once.
        if (options_.standIn || graph_.capture->runFacts || !readsState(trial)) return;
        for (const double fill : {0.0, double{NAN}}) {
            Bindings state;
            for (const StatePort& port : source_.flow->state) {
                if (!trial.leaves.contains(port.before) || !isCarried(port.before)) continue;
                const Tensor first = firstValueOf(*source_.flow, *graph_.capture->planOf(*graph_.run), port);
                state[port.before] = fill == 0 ? first : filledState(first, fill);
            }
            Trial other = trial;
            other.evaluation.bindings = &state;
            other.run();
            if (other.isWrong()) continue;
            if (!isJudged(other) && graph_.capture->loads.size() < 2) return;
            result_.stateLost = true;
            trial.outputs = std::move(other.outputs);
            return;
        }
    }

    /// The noise of a naive kernel can excuse anything, and often the naive kernel is the bug. An op is unstable if it
    /// keeps fewer than half of the digits that a careful kernel would.
    static bool judgeCarefully(Trial& trial) {
        const auto mayBe = [&](const TrialOutput& output) {
            const DType dtype = output.logged.dtype();
            return isFloat(dtype) &&
                   output.judgement.rawError >
                       std::sqrt(unitRoundoff(coarserOf(dtype, trial.evaluation.precision.value_or(dtype))));
        };
        if (std::ranges::none_of(trial.outputs, mayBe)) return false;
        Trial careful = trial;
        careful.evaluation.kernel = Rounding::Kernel::Careful;
        careful.run();
        for (TrialOutput& output : careful.outputs) {
            Judgement& judgement = output.judgement;
            judgement.wrong =
                judgement.wrong && mayBe(output) && judgement.relativeError > std::sqrt(relativeNoise(output.expected));
        }
        if (careful.isWrong()) trial.outputs = std::move(careful.outputs);
        return trial.isWrong();
    }

    /// An op counts as judged by its main result, not by a few elements or a side result.
    bool isJudged(const Trial& trial) const {
        const bool partlyKnown = readsState(trial);
        return std::ranges::any_of(trial.outputs, [&](const TrialOutput& output) {
            const std::int64_t judged = output.judgement.judged;
            const bool mostly = 2 * judged >= output.logged.count() || output.nanInputs ||
                                (judged > 0 && (partlyKnown || !isFloat(output.logged.dtype())));
            return mostly && output.expected.count() == output.actual.count() &&
                   (hasManyOps_ || &output == trial.outputs.data());
        });
    }

    const Graph& graph_;
    const Graph& source_;
    int step_ = -1;  ///< none if it judges values of any steps
    const std::vector<ValueId>& values_;
    const StepReplayOptions& options_;
    bool hasManyOps_;
    EvaluationOptions evaluation_;
    std::string assumption_;                 ///< what a backend on the way is taken to compute in
    DType knownPrecision_ = DType::Float32;  ///< the coarsest of the others
    bool inDoubt_ = false;
    bool quantised_ = false;
    StepReplay result_;
};

}  // namespace

StepReplay replayStep(const Graph& graph, int step, const StepReplayOptions& options) {
    if (!(options.standIn ? *options.standIn->graph : graph).hasDataflow)
        return {.reason = "the capture has no program"};
    if (const std::vector<ValueId> inner = loggedInside(graph, step); !inner.empty() && !options.standIn)
        return replayInside(graph, step, inner, options);
    const Budget::Turn turn(options.budget, bytesToReplay(graph, graph.steps[step]));
    try {
        return StepReplayer(graph, step, options).run();
    } catch (const Error& error) {
        return {.reason = error.what()};
    }
}

StepReplay replayValues(const Graph& graph, const std::vector<ValueId>& values, const SecondOpinion& review,
                        const StepReplayOptions& options) {
    StepPorts ports{.outputs = values};
    std::erase(ports.outputs, ValueId());
    const Budget::Turn turn(options.budget, bytesToReplay(graph, ports));
    try {
        return StepReplayer(graph, values, options).run(review);
    } catch (const Error& error) {
        return {.reason = error.what()};
    }
}

}  // namespace etscope
