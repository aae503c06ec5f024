#include <algorithm>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/compare/coverage.h"
#include "core/compare/paired_run.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/export_graph.h"
#include "core/replay/interpreter.h"
#include "core/replay/overwrite.h"

namespace etscope {
namespace {

/// Another capture's program, lined up with one run, to lend its ops to that run's delegate calls.
class LentProgram {
public:
    LentProgram(const Study& lender, const Graph& target) : graph_(lenderGraph(lender, target)) {
        computeValues();
        alignment_ = align(graph_, target);
        bindings_ = bindCounterparts(graph_, target, alignment_);
    }
    LentProgram(const LentProgram&) = delete;
    LentProgram& operator=(const LentProgram&) = delete;

    StepReplay replay(const Graph& target, int step, const StepReplayOptions& options) const {
        return replayWithReference(graph_, target, alignment_, bindings_, step, options);
    }

private:
    static Graph lenderGraph(const Study& lender, const Graph& target) {
        const Model& model = lender.model(methodFor(*lender.capture, target));
        std::vector<Tensor> inputs;
        for (const ValueId input : target.inputs) inputs.push_back(target.values[input].tensor);
        return {model.dataflow(model.plannedRun(), Model::Partitions::Folded),
                lender.capture.get(),
                &model.plannedRun(),
                {inputs}};
    }

    static int methodFor(const Capture& lender, const Graph& target) {
        if (!lender.program) fail("{}: there is no program here to take ops from.", lender.request.path.string());
        const MethodInfo* own = target.capture->methodOf(*target.run);
        const std::string name = own ? own->name : "forward";
        const auto same = std::find_if(lender.methods.begin(), lender.methods.end(),
                                       [&](const MethodInfo& method) { return method.name == name; });
        if (same == lender.methods.end() && lender.methods.size() != 1)
            fail("{}: it has no method {}.", lender.files.program.string(), name);
        return same == lender.methods.end() ? 0 : static_cast<int>(same - lender.methods.begin());
    }

    /// The matcher tells results of one shape apart by their values, which a bare program does not have.
    void computeValues() {
        Bindings computed;
        for (const Node& node : graph_.nodes) {
            try {
                std::vector<Array> results = evaluate(graph_, node.outputs, {&computed});
                for (std::size_t i = 0; i < results.size(); ++i) {
                    Tensor& tensor = graph_.values[node.outputs[i]].tensor;
                    if (results[i].count() != tensor.count()) continue;
                    if (tensor.dtype() == DType::Float32) {
                        tensor = Tensor::owning(DType::Float32, tensor.shape(),
                                                std::vector<float>(results[i].values.begin(), results[i].values.end()));
                    } else {
                        computed[node.outputs[i]] = toTensor(std::move(results[i]));
                    }
                }
            } catch (const Error&) {  // what follows from this op is matched by structure alone
                continue;
            }
        }
    }

    Graph graph_;
    Alignment alignment_;
    Bindings bindings_;
};

OpPair pairWithReplay(OpRef op, const Graph& graph, const StepReplay& replayed, const TolerancePolicy& tolerance) {
    OpPair pair{op, op};
    for (int slot = 0; slot < std::ssize(replayed.expected); ++slot) {
        if (!replayed.expected[slot].isKnown()) continue;
        const Value& output = graph.values[graph.steps[op.step].outputs[slot]];
        pair.tensors.push_back({replayed.expected[slot], output.tensor, output.quantisationStep, slot});
        pair.tensors.back().measure(tolerance);
    }
    return pair;
}

}  // namespace

Comparison replay(StudyHandle target, const CompareOptions& options, const StudyHandle& program, Progress& progress) {
    using Outcome = StepReplay::Verdict;
    Comparison result{Comparison::Kind::Replay, nullptr, std::move(target), options};
    const Capture& capture = *result.target->capture;
    CoverageTally coverage(*result.target);
    std::map<OpKey, OpPair> worst;
    for (const RunId run : chosenRuns(capture, options.targetRun)) {
        result.runs.push_back({{}, run});
        if (options.outputsOnly || (!capture.runs[run].hasValues() && !coverage.isEmpty())) continue;
        progress.begin("Replaying ops", capture.runs[run].steps.size());
        const Graph graph = result.target->graph(run);
        std::optional<LentProgram> lent;
        if (program) lent.emplace(*program, graph);
        std::vector<StepReplay> replayed(graph.steps.size());
        std::vector<Suspect::Basis> bases(replayed.size(), Suspect::Basis::Replay);
        std::vector<OpPair> pairs(replayed.size());
        const StepReplayOptions stepOptions{options.keepReplayed, nullptr, &progress};
        parallelFor(replayed.size(), [&](std::size_t index) {
            const int step = static_cast<int>(index);
            progress.advance();
            if (graph.steps[step].outputs.empty()) return;
            replayed[step] = replayStep(graph, step, stepOptions);
            if (lent && replayed[step].verdict == Outcome::NotReplayed &&
                (!graph.hasDataflow || !graph.steps[step].whyOpaque.empty())) {
                replayed[step] = lent->replay(graph, step, stepOptions);
                bases[step] = Suspect::Basis::ReferenceProgram;
            }
            pairs[step] = pairWithReplay({run, step}, graph, replayed[step], options.tolerance);
        });
        if (!graph.run->complete)
            result.suspects.push_back(stoppedSuspect({run, static_cast<int>(replayed.size()) - 1}));
        coverage.add(graph, run, replayed);
        const auto blame = [&](const StepReplay& outcome, int step, Suspect::Basis basis) {
            std::ranges::move(suspectsFrom(outcome, graph, {run, step}, basis, options.tolerance),
                              std::back_inserter(result.suspects));
        };
        blame({.faults = findOverwrittenOutputs(graph)}, -1, Suspect::Basis::Replay);
        for (int step = 0; step < std::ssize(replayed); ++step) {
            if (graph.steps[step].expanded) notePartition(result.partitions, capture, {run, step}, replayed[step]);
            if (replayed[step].verdict == Outcome::NotReplayed) continue;
            blame(replayed[step], step, bases[step]);
            worst[keyOf(capture, {run, step})].merge(std::move(pairs[step]));
        }
    }
    for (auto& entry : worst) result.ops.push_back(std::move(entry.second));
    result.replay = coverage.result();
    rankSuspects(capture, result.suspects);
    return result;
}

}  // namespace etscope
