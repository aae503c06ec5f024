#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/compare/paired_run.h"
#include "core/compare/runs.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/op_name.h"
#include "core/model/precision.h"
#include "core/replay/cause.h"
#include "core/replay/overwrite.h"

namespace etscope {
namespace {

/// A healthy op can multiply its inputs' error by 5 where terms cancel. With a fault's pattern, less growth will do.
constexpr double growthAlone = 10;
constexpr double growthWithPattern = 1.5;
/// The relative error of an 8-bit tensor whose step is not known.
constexpr double quantisedError = 0.03;

bool isQuantised(const Graph& graph) {
    return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
        return node.is(Trait::Quantises | Trait::Dequantises) ||
               (node.role == Node::Role::Partition && precisionOf(graph, node.step).quantised);
    });
}

class Blame {
public:
    Blame(const PairedRun& pair, Progress& progress)
        : pair_(pair),
          target_(pair.target),
          tolerance_(pair.comparison.options.tolerance),
          progress_(progress),
          worst_(target_.steps.size()),
          quantised_(isQuantised(pair.target) || isQuantised(pair.reference)) {
        for (const OpPair& op : pair.ops) {
            const OpPair*& worst = worst_[op.target.step];
            if (!std::isnan(op.relativeError()) && (!worst || op.relativeError() > worst->relativeError())) worst = &op;
        }
        inherit();
    }

    std::vector<Suspect> run(const std::vector<WeightPair>& weights, std::vector<PartitionCheck>& partitions) {
        std::vector<std::vector<Suspect>> found(worst_.size());
        if (std::ranges::any_of(worst_, [](const OpPair* op) { return op && op->relativeError() > negligibleError; })) {
            findProgramDifferences(weights);
            if (pair_.reference.hasDataflow && !quantised_) {
                bindings_ = bindCounterparts(pair_.reference, target_, pair_.alignment);
                for (const ValueId input : pair_.runs.sameInputs ? std::span<const ValueId>() : pair_.reference.inputs)
                    bindings_->try_emplace(input);
            }
            progress_.begin("Looking for where the error enters", found.size());
            std::mutex mutex;
            parallelFor(found.size(), [&](std::size_t index) {
                const int step = static_cast<int>(index);
                progress_.advance();
                if (target_.steps[step].outputs.empty() || errorOf(step) <= negligibleError) return;
                const StepReplay own = replayStep(target_, step, {.progress = &progress_});
                found[step] = own.faults.empty()
                                  ? examine(step, own)
                                  : suspectsFrom(own, target_, at(step), Suspect::Basis::Replay, tolerance_);
                const std::scoped_lock lock(mutex);
                if (target_.steps[step].expanded) notePartition(partitions, *target_.capture, at(step), own);
            });
            std::ranges::sort(partitions, {}, [&](const PartitionCheck& check) { return check.op.step; });
        }
        if (!target_.run->complete && pair_.reference.run->complete)
            found.back() = {stoppedSuspect(at(found.size() - 1))};
        std::vector<Suspect> suspects = suspectsFrom({.faults = findOverwrittenOutputs(target_)}, target_, at(0),
                                                     Suspect::Basis::Replay, tolerance_);
        for (std::vector<Suspect>& ofStep : found) {
            for (Suspect& suspect : ofStep) {
                // A fault's pattern is handed on with its error, so it marks only the first op.
                const bool echo = suspect.basis == Suspect::Basis::Growth && !suspects.empty() &&
                                  growthAt(suspect.op.step) <= growthAlone;
                if (!echo) suspects.push_back(std::move(suspect));
            }
        }
        return suspects;
    }

private:
    OpRef at(std::size_t step) const { return {pair_.runs.target, static_cast<int>(step)}; }
    double errorOf(std::size_t step) const { return worst_[step] ? worst_[step]->relativeError() : NAN; }

    /// An op inherits the largest error among its inputs; without dataflow, among all earlier ops.
    void inherit() {
        std::vector<double> passedOn(worst_.size());
        inherited_.resize(worst_.size());
        unseenInput_.resize(worst_.size());
        for (std::size_t step = 0; step < worst_.size(); ++step) {
            if (!target_.hasDataflow && step > 0) inherited_[step] = std::max(inherited_[step - 1], passedOn[step - 1]);
            for (const int producer : target_.flow->producersOf(static_cast<int>(step))) {
                inherited_[step] = std::max(inherited_[step], passedOn[producer]);
                unseenInput_[step] =
                    unseenInput_[step] || !target_.values[target_.steps[producer].outputs[0]].tensor.hasData();
            }
            passedOn[step] = worst_[step] ? errorOf(step) : inherited_[step];
        }
    }

    /// The error that the step's dtypes alone explain.
    double floorOf(int step) const {
        const TensorPair& tensors = *worst_[step]->worst();
        DType dtype = coarserOf(tensors.reference.dtype(), tensors.target.dtype());
        const bool isDelegate = target_.run->steps[step].kind == OpKind::Delegate;
        if (isDelegate) dtype = coarserOf(dtype, precisionOf(target_, step).dtype);
        const double steps = tensors.step > 0 ? tensors.step / tensors.diff.referenceRms / 2 : 0;
        return std::max(
            {negligibleError, (isDelegate ? 8 : 2) * unitRoundoff(dtype), quantised_ ? quantisedError : 0, steps});
    }

    double growthAt(int step) const { return errorOf(step) / std::max(inherited_[step], floorOf(step)); }

    void findProgramDifferences(const std::vector<WeightPair>& weights) {
        for (const Match& match : pair_.alignment.nodes) {
            if (auto cause = programDifference(pair_.reference, target_, match))
                differences_.try_emplace(NodeId(match.target), std::move(*cause));
        }
        const Capture& capture = *target_.capture;
        std::map<OpId, const WeightPair*> byReader;
        for (const WeightPair& weight : weights) {
            if (weight.change == "different") byReader.try_emplace(weight.reader.id(capture), &weight);
        }
        for (NodeId id(0); id < std::ssize(target_.nodes) && !byReader.empty(); ++id) {
            const Node& node = target_.nodes[id];
            if (node.role == Node::Role::View || (node.role == Node::Role::Inner && !node.inner)) continue;
            const auto weight = byReader.find(OpRef{pair_.runs.target, node.step, node.inner}.id(capture));
            if (weight == byReader.end()) continue;
            // A weight's own dequantise op has no counterpart, so the op that uses the weight takes the blame.
            const auto readers = worst_[node.step] || node.inner ? decltype(target_.flow->readersOf({}))()
                                                                 : target_.flow->readersOf(node.outputs[0]);
            const TensorPair& tensors = weight->second->tensors;
            const TensorDiff& diff = tensors.diff;
            const Cause pattern =
                diff.compared() && diff.count <= limits::patternElements
                    ? nameCause(toArray(tensors.reference), tensors.target.values(), tensors.target.dtype())
                    : Cause();
            differences_[readers.empty() ? id : readers[0].first] =
                pattern.kind == CauseKind::Permuted
                    ? Cause{CauseKind::Layout,
                            fmt::format("in its weight {}, {}", weight->second->name, pattern.evidence),
                            {},
                            "Make that weight contiguous before the export."}
                    : Cause{CauseKind::Weights,
                            fmt::format("the programs differ: {} {}", weight->second->name,
                                        diff.compared() ? "is off by up to " + formatNumber(diff.maxAbs)
                                                        : "has another shape")};
        }
    }

    /// For a step that replay does not find wrong.
    std::vector<Suspect> examine(int step, const StepReplay& own) const {
        using Verdict = StepReplay::Verdict;
        const StepPorts& ports = target_.steps[step];
        const bool mayGuess = own.verdict == Verdict::Healthy && !quantised_ && pair_.runs.sameInputs;
        std::vector<Suspect> inside =
            ports.expanded ? suspectsInside(pair_, step, differences_, mayGuess) : std::vector<Suspect>();
        if (!inside.empty() && inside[0].basis == Suspect::Basis::Program) return inside;
        if (!worst_[step]) return {};
        const TensorPair& tensors = *worst_[step]->worst();
        if (const auto difference = differences_.find(ports.node); difference != differences_.end())
            return {{at(step), Suspect::Basis::Program, false, difference->second, errorOf(step), tensors}};
        if (!tensors.diff.compared()) {
            if (std::isinf(inherited_[step]) || !pair_.runs.sameInputs) return {};
            const Cause cause{CauseKind::OtherShape,
                              fmt::format("it gives {} where the reference gives {}",
                                          formatList(tensors.target.shape()), formatList(tensors.reference.shape()))};
            return {{at(step), Suspect::Basis::Program, false, cause, INFINITY, tensors}};
        }
        if (std::isinf(inherited_[step]) || unseenInput_[step]) return {};

        const bool grows = growthAt(step) > growthWithPattern;
        if (grows) {
            const OpRef twin = worst_[step]->reference;
            std::vector<Suspect> theirs = suspectsFrom(replayStep(pair_.reference, twin.step, {.progress = &progress_}),
                                                       pair_.reference, twin, Suspect::Basis::Replay, tolerance_);
            if (!theirs.empty()) {
                theirs.resize(1);
                theirs[0].twin = std::exchange(theirs[0].op, at(step));
                theirs[0].inReference = true;
                theirs[0].candidates.clear();
                return theirs;
            }
        }
        // An op that does what its own program says may still not do what the reference's says.
        if (bindings_ && (own.verdict == Verdict::NotReplayed || growthAt(step) > growthAlone)) {
            const StepReplay lent = replayWithReference(pair_.reference, target_, pair_.alignment, *bindings_, step,
                                                        {.progress = &progress_});
            if (lent.verdict == Verdict::Wrong)
                return inside.empty()
                           ? suspectsFrom(lent, target_, at(step), Suspect::Basis::ReferenceProgram, tolerance_)
                           : inside;
            if (lent.verdict == Verdict::Healthy) return {};
        }
        const std::optional<Suspect> guessed =
            own.verdict == Verdict::NotReplayed && grows && pair_.runs.sameInputs ? guess(step) : std::nullopt;
        return guessed ? std::vector{*guessed} : inside;
    }

    std::optional<Suspect> guess(int step) const {
        const TensorPair& tensors = *worst_[step]->worst();
        Cause cause;
        if (tensors.target.count() <= limits::patternElements) {
            Array expected = toArray(tensors.reference);
            expected.noise.assign(expected.values.size(),
                                  std::max(inherited_[step], floorOf(step)) * tensors.diff.referenceRms);
            cause = nameCause(expected, tensors.target.values(),
                              tensors.target.quantisation() ? DType::Float32 : tensors.target.dtype());
        }
        if (cause.kind == CauseKind::Unknown && growthAt(step) <= growthAlone) return std::nullopt;
        return Suspect{at(step), Suspect::Basis::Growth, false, std::move(cause), errorOf(step), tensors};
    }

    const PairedRun& pair_;
    const Graph& target_;
    const TolerancePolicy& tolerance_;
    Progress& progress_;
    std::vector<const OpPair*> worst_;  ///< by step of the target
    bool quantised_;
    std::vector<double> inherited_;
    std::vector<bool> unseenInput_;
    std::optional<Bindings> bindings_;
    std::map<NodeId, Cause> differences_;  ///< of the target's nodes from the reference's
};

}  // namespace

Bindings bindCounterparts(const Graph& reference, const Graph& target, const Alignment& alignment) {
    Bindings bindings;
    for (std::size_t value = 0; value < target.values.size(); ++value) {
        const Tensor& tensor = target.values[value].tensor;
        const ValueId twin = alignment.counterparts[value];
        if (twin < 0 || !tensor.hasData() || tensor.isSimulated() ||
            reference.values[twin].origin == Value::Origin::Constant ||
            reference.values[twin].tensor.count() != tensor.count())
            continue;
        bindings[twin] = tensor.reshaped(reference.values[twin].tensor.shape());
    }
    return bindings;
}

StepReplay replayWithReference(const Graph& reference, const Graph& target, const Alignment& alignment,
                               const Bindings& bindings, int step, StepReplayOptions options) {
    StandIn standIn{&reference, {}, &bindings};
    for (const int output : target.steps[step].outputs) standIn.targets.push_back(alignment.counterparts[output]);
    if (std::all_of(standIn.targets.begin(), standIn.targets.end(), [](ValueId value) { return !value; }))
        return {.reason = "its outputs match nothing in the reference program"};
    options.standIn = &standIn;
    return replayStep(target, step, options);
}

std::vector<Suspect> findSuspects(const PairedRun& pair, const std::vector<WeightPair>& weights,
                                  std::vector<PartitionCheck>& partitions, Progress& progress) {
    return Blame(pair, progress).run(weights, partitions);
}

}  // namespace etscope
