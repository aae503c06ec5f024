#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/analysis/compare/paired_run.h"
#include "core/analysis/compare/runs.h"
#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/formats/op_name.h"

namespace etscope {
namespace {

/// Two float32 kernels for one op differ by about this much, so smaller errors are not looked into.
constexpr double negligible = 4e-6;
/// A healthy op can multiply its inputs' error by 5 where terms cancel. With a fault's pattern, less growth will do.
constexpr double growthAlone = 10;
constexpr double growthWithPattern = 1.5;
/// The relative error of an 8-bit tensor whose step is not known.
constexpr double quantisedError = 0.03;

bool isQuantised(const Graph& graph) {
    return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
        return isQuantise(node.op) || isDequantise(node.op) ||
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

    std::vector<Suspect> run(const std::vector<WeightPair>& weights) {
        std::vector<std::optional<Suspect>> found(worst_.size());
        if (std::any_of(worst_.begin(), worst_.end(),
                        [](const OpPair* op) { return op && op->relativeError() > negligible; })) {
            std::vector<std::optional<Cause>> differences = programDifferences(weights);
            if (pair_.reference.hasDataflow && !quantised_) {
                bindings_ = bindCounterparts(pair_.reference, target_, pair_.alignment);
                for (const int input : pair_.runs.sameInputs ? std::vector<int>() : pair_.reference.inputs)
                    bindings_->try_emplace(input);
            }
            progress_.begin("Looking for where the error enters", found.size());
            parallelFor(found.size(), [&](std::size_t step) {
                if (!target_.steps[step].outputs.empty() && !(errorOf(step) <= negligible))
                    found[step] = examine(static_cast<int>(step), differences[step]);
                progress_.advance();
            });
        }
        if (!target_.run->complete && pair_.reference.run->complete) {
            found.back() = stoppedSuspect(at(found.size() - 1));
        }
        std::vector<Suspect> suspects;
        for (auto& suspect : found) {
            // A fault's pattern is handed on with its error, so it marks only the first op.
            const bool echo = suspect && suspect->basis == Suspect::Basis::Growth && !suspects.empty() &&
                              growthAt(suspect->op.step) <= growthAlone;
            if (suspect && !echo) suspects.push_back(std::move(*suspect));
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
            for (const int producer : target_.producersOf(static_cast<int>(step))) {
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
            {negligible, (isDelegate ? 8 : 2) * unitRoundoff(dtype), quantised_ ? quantisedError : 0, steps});
    }

    double growthAt(int step) const { return errorOf(step) / std::max(inherited_[step], floorOf(step)); }

    std::vector<std::optional<Cause>> programDifferences(const std::vector<WeightPair>& weights) const {
        std::vector<std::optional<Cause>> differences(worst_.size());
        for (const Match& match : pair_.alignment.nodes) {
            std::optional<Cause>& slot = differences[target_.nodes[match.target].step];
            if (!slot) slot = programDifference(pair_.reference, target_, match);
        }
        const Capture& capture = *target_.capture;
        std::map<std::pair<int, int>, const WeightPair*> byReader;
        for (const WeightPair& weight : weights) {
            if (weight.change == "different")
                byReader.try_emplace({capture.runs[weight.reader.run].method, weight.reader.in(capture).instruction},
                                     &weight);
        }
        for (std::size_t step = 0; step < differences.size() && !byReader.empty(); ++step) {
            const auto weight = byReader.find({target_.run->method, target_.run->steps[step].instruction});
            if (weight == byReader.end()) continue;
            // A weight's own dequantise op has no counterpart, so the op that uses the weight takes the blame.
            const std::vector<int> consumers =
                worst_[step] ? std::vector<int>() : target_.consumersOf(static_cast<int>(step));
            const TensorDiff& diff = weight->second->tensors.diff;
            differences[consumers.empty() ? step : consumers[0]] = Cause{
                "weights",
                fmt::format("the programs differ: {} {}", weight->second->name,
                            diff.compared() ? "is off by up to " + formatNumber(diff.maxAbs) : "has another shape")};
        }
        return differences;
    }

    std::optional<Suspect> examine(int step, const std::optional<Cause>& difference) const {
        using Verdict = StepReplay::Verdict;
        StepReplay own = replayStep(target_, step, {.progress = &progress_});
        if (own.verdict == Verdict::Wrong)
            return suspectFrom(std::move(own), target_, at(step), Suspect::Basis::Replay, tolerance_);
        if (!worst_[step]) return std::nullopt;
        const TensorPair& tensors = *worst_[step]->worst();
        if (difference) return Suspect{at(step), Suspect::Basis::Program, false, *difference, errorOf(step), tensors};
        if (!tensors.diff.compared()) {
            if (std::isinf(inherited_[step]) || !pair_.runs.sameInputs) return std::nullopt;
            return Suspect{
                at(step),
                Suspect::Basis::Program,
                false,
                {"shape", fmt::format("it gives {} where the reference gives {}", formatList(tensors.target.shape()),
                                      formatList(tensors.reference.shape()))},
                INFINITY,
                tensors};
        }
        if (std::isinf(inherited_[step]) || unseenInput_[step]) return std::nullopt;

        const bool grows = growthAt(step) > growthWithPattern;
        if (grows) {
            const OpRef twin = worst_[step]->reference;
            StepReplay theirs = replayStep(pair_.reference, twin.step, {.progress = &progress_});
            if (theirs.verdict == Verdict::Wrong) {
                Suspect suspect =
                    suspectFrom(std::move(theirs), pair_.reference, twin, Suspect::Basis::Replay, tolerance_);
                suspect.op = at(step);
                suspect.inReference = true;
                suspect.twin = twin;
                return suspect;
            }
        }
        // An op that does what its own program says may still not do what the reference's says.
        if (bindings_ && (own.verdict == Verdict::NotReplayed || growthAt(step) > growthAlone)) {
            StepReplay lent = replayWithReference(pair_.reference, target_, pair_.alignment, *bindings_, step,
                                                  {.progress = &progress_});
            if (lent.verdict == Verdict::Wrong)
                return suspectFrom(std::move(lent), target_, at(step), Suspect::Basis::ReferenceProgram, tolerance_);
            if (lent.verdict == Verdict::Healthy) return std::nullopt;
        }
        return own.verdict == Verdict::NotReplayed && grows && pair_.runs.sameInputs ? guess(step) : std::nullopt;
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
        if (cause.name == "unknown" && growthAt(step) <= growthAlone) return std::nullopt;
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
    std::optional<std::unordered_map<int, Tensor>> bindings_;
};

}  // namespace

std::unordered_map<int, Tensor> bindCounterparts(const Graph& reference, const Graph& target,
                                                 const Alignment& alignment) {
    std::unordered_map<int, Tensor> bindings;
    for (std::size_t value = 0; value < target.values.size(); ++value) {
        const Tensor& tensor = target.values[value].tensor;
        const int twin = alignment.counterparts[value];
        if (twin < 0 || !tensor.hasData() || reference.values[twin].origin == Value::Origin::Constant ||
            reference.values[twin].tensor.count() != tensor.count())
            continue;
        bindings[twin] = tensor.reshaped(reference.values[twin].tensor.shape());
    }
    return bindings;
}

StepReplay replayWithReference(const Graph& reference, const Graph& target, const Alignment& alignment,
                               const std::unordered_map<int, Tensor>& bindings, int step, StepReplayOptions options) {
    StandIn standIn{&reference, {}, &bindings};
    for (const int output : target.steps[step].outputs) standIn.targets.push_back(alignment.counterparts[output]);
    if (std::all_of(standIn.targets.begin(), standIn.targets.end(), [](int value) { return value < 0; }))
        return {.reason = "its outputs match nothing in the reference program"};
    options.standIn = &standIn;
    return replayStep(target, step, options);
}

std::vector<Suspect> findSuspects(const PairedRun& pair, const std::vector<WeightPair>& weights, Progress& progress) {
    return Blame(pair, progress).run(weights);
}

}  // namespace etscope
