#include "core/detectors/exported.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/compare/op_names.h"
#include "core/detectors/decompositions.h"
#include "core/detectors/simulation.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/etrecord.h"
#include "core/quant/quant.h"
#include "core/replay/simulate.h"

namespace etscope {
namespace {

/// Whether an output is further from another than rounding or quantisers are likely to leave it.
bool areFarApart(const Tensor& expected, const Tensor& given, bool isLossy) {
    TensorPair pair{expected, given};
    pair.measure({});
    return pair.diff.fails() && (!isLossy || !(pair.diff.snrDb >= leastSnr));
}

/// An op whose nodes in the edge graph give something else.
struct WrongDecomposition {
    const Decomposition* decomposition;
    TensorPair tensors;
    double error;
};

/// Holds one run's edge graph against the exported graph.
class ExportSearch {
public:
    /// `expected` are the model's own outputs, and are empty if they are not known.
    ExportSearch(const Study& study, RunId run, const ExportGraph& exported, std::vector<Tensor> expected,
                 const Progress& progress)
        : graph_(study.graph(run, Study::Detail::Data, Partitions::Recorded)),
          run_(run),
          expected_(std::move(expected)),
          progress_(progress),
          decompositions_(decompositionsOf(graph_, exported)) {
        // A decomposition may round a constant to the model's dtype.
        constexpr double roundings = 8;
        constexpr double leastAllowed = 1e-3;
        allowed_ = std::max(leastAllowed, roundings * unitRoundoff(storedPrecisionOf(graph_)));
        // With nothing known to be wrong, the costliest ops are not worth working out twice.
        if (expected_.empty())
            std::erase_if(decompositions_, [](const Decomposition& each) { return each.operation.is(Trait::Product); });
    }

    double work() const { return arithmeticOf(graph_); }

    /// Returns whether any op could be held against its decomposition. Throws an Error.
    bool run(const Budget& budget, std::vector<Suspect>& suspects) {
        if (decompositions_.empty()) return false;
        Graph filled = graph_;
        simulate(filled, budget, progress_);
        bool heldAny = false;
        for (const Decomposition& each : decompositions_) {
            try {
                hold(each, filled);
                heldAny = true;
            } catch (const Error&) {  // an input has no data, or an argument is only known at run time
                continue;
            }
        }
        if (wrong_.empty() || !reachOutputs()) return heldAny;
        for (const WrongDecomposition& wrong : wrong_) suspects.push_back(suspectOf(wrong));
        return true;
    }

private:
    /// Both are given the same inputs, so that no difference is handed on.
    void hold(const Decomposition& each, const Graph& filled) {
        Bindings inputs;
        for (const ValueId input : each.inputs) inputs[input] = filled.values[input].tensor;
        const Array meant = each.run([&](ValueId input) { return inputs.at(input); });
        const Array given = std::move(
            evaluate(graph_, {each.result}, {.bindings = &inputs, .onlyBindings = true, .progress = &progress_})[0]);
        const Tensor actual = simulatedTensor(given, DType::Float32);
        const TensorPair tensors{simulatedTensor(meant, DType::Float32).reshaped(actual.shape()), actual};
        const double error = diff(tensors.reference, tensors.target).relativeError();
        if (error > allowed_) wrong_.push_back({&each, tensors, error});
    }

    /// The outputs of the edge graph from its inputs, perhaps with the exported ops in the place of the wrong ones.
    std::vector<Array> outputs(const std::vector<ValueId>& values, bool corrected) const {
        Bindings kept;
        EvaluationOptions options{.onlyBindings = true, .progress = &progress_};
        options.keep = [&](ValueId value, const Array& result) {
            const auto reads = [&](const WrongDecomposition& wrong) {
                return std::ranges::count(wrong.decomposition->inputs, value) > 0;
            };
            if (std::ranges::any_of(wrong_, reads)) kept[value] = toTensor(result);
        };
        options.hook = [&](NodeId id, const Call& call) {
            Results results = call.run();
            for (const WrongDecomposition& wrong : wrong_) {
                if (!corrected || graph_.nodes[id].outputs[0] != wrong.decomposition->result) continue;
                results[0] = wrong.decomposition->run(
                    [&](ValueId input) { return kept.contains(input) ? kept[input] : graph_.values[input].tensor; });
            }
            return results;
        };
        return evaluate(graph_, values, options);
    }

    /// Whether the exported ops change the outputs, and towards the model's own if those are known.
    bool reachOutputs() const {
        std::vector<ValueId> values;
        std::vector<Tensor> expected;
        for (std::size_t slot = 0; slot < graph_.outputs.size(); ++slot) {
            if (!graph_.outputs[slot] || !graph_.values[graph_.outputs[slot]].producer) continue;
            values.push_back(graph_.outputs[slot]);
            expected.push_back(slot < expected_.size() ? expected_[slot] : Tensor());
        }
        const std::vector<Array> before = outputs(values, /*corrected=*/false);
        const std::vector<Array> after = outputs(values, /*corrected=*/true);
        for (std::size_t i = 0; i < values.size(); ++i) {
            if (!(diff(viewOf(after[i]), viewOf(before[i])).relativeError() > allowed_)) continue;
            if (expected_.empty()) return true;
            const auto errorOf = [&](const Array& output) { return diff(expected[i], viewOf(output)).relativeError(); };
            if (expected[i].isKnown() && noiseMargin * errorOf(after[i]) < errorOf(before[i])) return true;
        }
        return false;
    }

    Suspect suspectOf(const WrongDecomposition& wrong) const {
        const Decomposition& each = *wrong.decomposition;
        const Node& last = graph_.nodes[graph_.values[each.result].producer];
        const DType meant = each.tensors.back().dtype();
        const DType given = graph_.values[each.result].tensor.dtype();
        const std::string outcome =
            meant == given ? "another result" : fmt::format("{} where it gives {}", nameOf(given), nameOf(meant));
        const bool isOne = each.nodes.size() == 1;
        const std::string evidence = fmt::format(
            "the export turned {} into {} give{} {}", shortName(each.exported->op),
            isOne ? "this op, which" : fmt::format("{} ops, which", each.nodes.size()), isOne ? "s" : "", outcome);
        return {.op = {run_, last.step, last.inner},
                .stage = Stage::Export,
                .basis = Suspect::Basis::Exported,
                .cause = {CauseKind::Decomposed, evidence, {}, {Cure::Action::RewriteOp}},
                .error = wrong.error,
                .tensors = wrong.tensors};
    }

    Graph graph_;
    RunId run_;
    std::vector<Tensor> expected_;
    const Progress& progress_;
    std::vector<Decomposition> decompositions_;
    double allowed_ = 0;
    std::vector<WrongDecomposition> wrong_;
};

class ExportExaminer {
public:
    ExportExaminer(const Comparison& comparison, Progress& progress)
        : comparison_(comparison), target_(*comparison.target->capture), progress_(progress) {
        const Capture* reference = comparison.reference ? comparison.reference->capture.get() : nullptr;
        isReferenceEdge_ = reference && reference->kind == Capture::Kind::PyTorch && !reference->hasOriginalOutputs;
    }

    ExportEvidence run() {
        // A wrong decomposition is rare, so with no sign of one a comparison looks only where that takes no time.
        constexpr double workForAGlance = 1e8;
        const auto failing =
            std::ranges::find_if(comparison_.runs, [&](const RunPair& pair) { return missesOwnOutputs(pair); });
        if (failing != comparison_.runs.end()) {
            search(*failing, ownOutputsOf(*failing), comparison_.options.budget.work());
            noteDifference(*failing);
        } else if (const RunPair* pair = unconfirmedRun()) {
            search(*pair, {}, comparison_.options.thorough ? comparison_.options.budget.work() : workForAGlance);
            if (!evidence_.suspects.empty()) noteDifference(*pair);
        }
        return std::move(evidence_);
    }

private:
    /// What the model itself gave for a run's inputs; empty if no file says.
    std::vector<Tensor> ownOutputsOf(const RunPair& pair) const {
        if (!isReferenceEdge_ && pair.sameInputs()) return pair.referenceOutputs();
        const TestCase* testCase = comparison_.target->testCase(pair.target);
        return testCase ? testCase->expectedTensors() : std::vector<Tensor>();
    }

    bool isLossy(const RunPair& pair) const {
        return precisionOf(comparison_.target->graph(pair.target, Study::Detail::Ops)).isLossy();
    }

    bool missesOwnOutputs(const RunPair& pair) const {
        const Run& run = target_.runs[pair.target];
        if (!run.complete || !pair.sameInputs()) return false;
        const std::vector<Tensor> own = ownOutputsOf(pair);
        for (std::size_t slot = 0; slot < std::min(own.size(), run.outputs.size()); ++slot) {
            if (areFarApart(own[slot], run.outputs[slot], /*isLossy=*/false) &&
                areFarApart(own[slot], run.outputs[slot], isLossy(pair)))
                return true;
        }
        return false;
    }

    /// The first run with inputs, unless the model's own outputs have shown already that the graph is right.
    const RunPair* unconfirmedRun() const {
        if (!comparison_.options.thorough && !isReferenceEdge_) return nullptr;
        const auto isConfirmed = [&](const RunPair& pair) { return !ownOutputsOf(pair).empty(); };
        if (std::ranges::any_of(comparison_.runs, isConfirmed)) return nullptr;
        const auto hasExportedGraph = [&](const RunPair& pair) {
            return exportedGraphOf(pair) && target_.runs[pair.target].complete;
        };
        const auto found = std::ranges::find_if(comparison_.runs, hasExportedGraph);
        return found == comparison_.runs.end() ? nullptr : &*found;
    }

    std::shared_ptr<const ExportGraph> exportedGraphOf(const RunPair& pair) const {
        const MethodInfo* method = target_.methodOf(target_.runs[pair.target]);
        try {
            return target_.record && method && method->plan && method->graph
                       ? target_.record->exportedGraph(method->name)
                       : nullptr;
        } catch (const Error&) {  // the rest of the record is usable
            return nullptr;
        }
    }

    void search(const RunPair& pair, std::vector<Tensor> expected, double mostWork) {
        const std::shared_ptr<const ExportGraph> exported = exportedGraphOf(pair);
        if (!exported) return;
        progress_.begin("Holding the edge graph against the exported one");
        try {
            ExportSearch search(*comparison_.target, pair.target, *exported, std::move(expected), progress_);
            if (search.work() <= mostWork && search.run(comparison_.options.budget, evidence_.suspects))
                evidence_.conclude();
        } catch (const Error& error) {
            evidence_.reason = fmt::format("The edge graph cannot be simulated: {}.", error.what());
        }
    }

    /// Whether PyTorch's own file shows that its edge graph does not give the model's outputs.
    bool referenceShowsIt(const RunPair& pair) const {
        if (!comparison_.reference || !comparison_.reference->capture->hasOriginalOutputs) return false;
        const Graph graph = comparison_.reference->graph(pair.reference, Study::Detail::Ops);
        if (std::ranges::any_of(graph.nodes, [](const Node& node) { return node.is(Trait::Random); })) return false;
        const PartitionPrecision precision = precisionOf(graph);
        for (std::size_t slot = 0; slot < std::min(graph.outputs.size(), graph.run->outputs.size()); ++slot) {
            if (graph.outputs[slot] &&
                areFarApart(graph.run->outputs[slot], graph.values[graph.outputs[slot]].tensor, precision.isLossy()))
                return true;
        }
        return false;
    }

    /// Says what no suspect does: that the sides agree only since both run the edge graph, or that the op is not known.
    void noteDifference(const RunPair& pair) {
        const auto add = [&](Severity severity, const char* message, const char* fix) {
            evidence_.findings.push_back({severity, FindingCode::ExportDiffers, message, fix, pair.target});
        };
        const bool bothRunEdge = isReferenceEdge_ && !pair.fails();
        if (bothRunEdge && !evidence_.suspects.empty()) {
            for (Suspect& suspect : evidence_.suspects) suspect.shared = true;
            add(Severity::Error,
                "Both sides run the edge graph, and that does not compute what the exported graph does.", "");
        } else if (bothRunEdge) {
            add(Severity::Warning, "Both sides run the edge graph, and neither gives the bundled outputs.",
                "Record PyTorch's side again from the model itself, which keeps the model's own outputs too.");
        } else if (evidence_.suspects.empty() && referenceShowsIt(pair)) {
            add(Severity::Error,
                "Even in PyTorch, the edge graph does not give the model's own outputs, so the export is wrong.",
                target_.record ? "" : "Put the ETRecord beside the program, so that the op can be named.");
        }
    }

    const Comparison& comparison_;
    const Capture& target_;
    Progress& progress_;
    bool isReferenceEdge_ = false;  ///< the reference is PyTorch, but has only what the edge graph gave
    ExportEvidence evidence_;
};

}  // namespace

ExportEvidence examineExport(const Comparison& comparison, Progress& progress) {
    return ExportExaminer(comparison, progress).run();
}

}  // namespace etscope
