#include "core/detectors/divergence.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/detectors/lent_program.h"
#include "core/detectors/reference_model.h"
#include "core/formats/executorch/export_graph.h"
#include "core/replay/cause.h"

namespace etscope {
namespace {

/// The errors of two inputs add up to the root of 2 times the larger. Anything beyond that is worth a look.
constexpr double someGrowth = 1.5;

Cause weightCause(const WeightPair& weight) {
    const TensorPair& tensors = weight.tensors;
    if (!tensors.diff.compared())
        return {CauseKind::Weights, fmt::format("the programs differ: {} has another shape", weight.name)};
    const Cause pattern = tensors.diff.count <= limits::patternElements
                              ? nameCause(toArray(tensors.reference), tensors.target.values(), tensors.target.dtype())
                              : Cause();
    if (pattern.kind == CauseKind::Permuted)
        return {.kind = CauseKind::Layout,
                .evidence = fmt::format("in its weight {}, {}", weight.name, pattern.evidence),
                .cure = {Cure::Action::MakeWeightContiguous}};
    return {CauseKind::Weights,
            fmt::format("the programs differ: {} is off by up to {}", weight.name, formatNumber(tensors.diff.maxAbs))};
}

/// Each side masks with the most negative number of its own dtype.
bool differMostInMask(const TensorPair& tensors) {
    const std::int64_t at = tensors.diff.maxAbsAt;
    return tensors.diff.compared() && at >= 0 && tensors.reference.dtype() != tensors.target.dtype() &&
           areBothMasks(tensors.reference.at(at), tensors.target.at(at));
}

/// The search in one pair of runs.
class Blame {
public:
    Blame(const PairedRun& pair, const ErrorGrowth& growth, StepReplayOptions how)
        : pair_(pair), target_(pair.target), growth_(growth), how_(std::move(how)) {
        findProgramDifferences();
        if (!pair.reference.hasDataflow || growth.isQuantised()) return;
        bindings_ = bindCounterparts(pair.reference, target_, pair.alignment);
        if (pair.runs.sameInputs()) return;
        for (const ValueId input : pair.reference.inputs) bindings_->try_emplace(input);
    }

    /// For a step that replay does not find wrong.
    std::vector<Suspect> examine(int step, StepReplay::Verdict own) const {
        using Outcome = StepReplay::Verdict;
        const ErrorGrowth::Link& link = growth_.ofStep(step);
        if (std::vector<Suspect> differing = differencesInside(step); !differing.empty()) return differing;
        if (!link.pair) return {};
        const TensorPair& tensors = *link.pair->worst();
        if (const auto difference = differences_.find(target_.steps[step].node); difference != differences_.end())
            return {{at(step), Stage::Export, Suspect::Basis::Program, difference->second, link.error(), tensors}};
        if (std::isinf(link.inherited) || differMostInMask(tensors)) return {};
        if (!tensors.diff.compared())
            return pair_.runs.sameInputs() ? std::vector{otherShape(step)} : std::vector<Suspect>();
        if (link.unseenInput) return {};

        const bool grows = link.factor() > someGrowth;
        if (std::vector<Suspect> theirs = grows ? wrongInReference(step) : std::vector<Suspect>(); !theirs.empty())
            return theirs;
        const bool mayGuessInside = own == Outcome::Healthy && !growth_.isQuantised() && pair_.runs.sameInputs();
        std::vector<Suspect> inside = mayGuessInside ? leapInside(step) : std::vector<Suspect>();
        // An op that does what its own program says may still not do what the reference's says.
        if (bindings_ && (own == Outcome::NotReplayed || link.factor() > ErrorGrowth::leap)) {
            const StepReplay lent =
                replayWithReference(pair_.reference, target_, pair_.alignment, *bindings_, step, how_);
            if (lent.verdict == Outcome::Healthy) return {};
            if (lent.verdict == Outcome::Wrong && inside.empty()) {
                std::vector<Suspect> found =
                    suspectsFrom(lent, target_, pair_.runs.target, Suspect::Basis::ReferenceProgram);
                for (Suspect& suspect : found) suspect.stage = own == Outcome::Healthy ? Stage::Export : stageOf(step);
                return found;
            }
        }
        return own == Outcome::NotReplayed && grows && pair_.runs.sameInputs() ? guess(step) : inside;
    }

private:
    OpRef at(int step, InnerId inner = {}) const { return {pair_.runs.target, step, inner}; }
    /// Of a step that does not give what it should.
    Stage stageOf(int step) const {
        return ranOnReferenceModel(*target_.capture, target_.run->steps[step]) ? Stage::Lowering : Stage::Kernel;
    }

    void findProgramDifferences() {
        for (const Match& match : pair_.alignment.nodes) {
            if (auto cause = programDifference(pair_.reference, target_, match))
                differences_.try_emplace(NodeId(match.target), std::move(*cause));
        }
        const Capture& capture = *target_.capture;
        std::map<OpId, const WeightPair*> byReader;
        for (const WeightPair& weight : pair_.comparison.weights) {
            if (weight.change == "different") byReader.try_emplace(weight.reader.id(capture), &weight);
        }
        for (NodeId id(0); id < std::ssize(target_.nodes) && !byReader.empty(); ++id) {
            const Node& node = target_.nodes[id];
            if (node.role == Node::Role::View || (node.role == Node::Role::Inner && !node.inner)) continue;
            const auto weight = byReader.find(at(node.step, node.inner).id(capture));
            if (weight == byReader.end()) continue;
            // A weight's own dequantise op has no counterpart, so the op that uses the weight takes the blame.
            const auto readers = target_.flow->readersOf(node.outputs[0]);
            const bool handsOn = !growth_.ofStep(node.step).pair && !node.inner && !readers.empty();
            differences_[handsOn ? readers[0].first : id] = weightCause(*weight->second);
        }
    }

    /// Whether an op is one of several steps in which only the target says something, and those add no error together.
    /// Its arguments then tell nothing, as when a pool's padding has become an op of its own.
    bool isRespelling(NodeId id) const {
        const Node& node = target_.nodes[id];
        const auto isUnmatchedWork = [&](NodeId other) {
            return other && target_.nodes[other].step == node.step &&
                   !target_.values[target_.nodes[other].outputs[0]].constant &&
                   !target_.nodes[other].is(Trait::KeepsValues) && !growth_.ofNode(other).pair;
        };
        const auto isSibling = [&](NodeId other) {
            const Node& sibling = target_.nodes[other];
            return node.recorded && sibling.recorded && node.recorded->handle == sibling.recorded->handle &&
                   !sibling.is(Trait::KeepsValues) && !target_.values[sibling.outputs[0]].constant;
        };
        std::vector<NodeId> steps;
        std::ranges::copy_if(target_.steps[node.step].inside, std::back_inserter(steps), isSibling);
        const bool followsOwnOp = std::ranges::any_of(
            node.inputs, [&](ValueId input) { return isUnmatchedWork(target_.values[input].producer); });
        if (steps.empty() || (steps.size() == 1 && !followsOwnOp)) return false;
        return growth_.ofNode(steps.back()).error() <= ErrorGrowth::leap * growth_.ofNode(steps.front()).expected();
    }

    /// The ops of a partition that differ from the reference's, unless they are seen to give the same.
    std::vector<Suspect> differencesInside(int step) const {
        std::vector<Suspect> suspects;
        for (const NodeId id : target_.steps[step].inside) {
            const auto difference = differences_.find(id);
            const InnerId inner = target_.nodes[id].inner;
            const ErrorGrowth::Link& link = growth_.ofNode(id);
            if (difference == differences_.end() || !inner || link.error() <= negligibleError) continue;
            // A backend may put another op that does the same in an op's place, and then the error does not grow there.
            const bool addsNothing = link.factor() <= someGrowth && difference->second.kind == CauseKind::Operator;
            if (addsNothing || (difference->second.kind != CauseKind::Weights && isRespelling(id))) continue;
            suspects.push_back({at(step, inner), Stage::Export, Suspect::Basis::Program, difference->second,
                                link.pair ? link.error() : link.inherited,
                                link.pair ? *link.pair->worst() : TensorPair()});
        }
        return suspects;
    }

    /// For a partition that does what its graph says: the first op at which the simulated error leaps, as a guess.
    std::vector<Suspect> leapInside(int step) const {
        for (const NodeId id : target_.steps[step].inside) {
            const ErrorGrowth::Link& link = growth_.ofNode(id);
            if (link.factor() > ErrorGrowth::leap && !isRespelling(id))
                return {{link.pair->target, Stage::Export, Suspect::Basis::Growth,
                         Cause{.evidence = "the simulated tensors leave the reference's here"}, link.error(),
                         *link.pair->worst()}};
        }
        return {};
    }

    Suspect otherShape(int step) const {
        const TensorPair& tensors = *growth_.ofStep(step).pair->worst();
        const Cause cause{CauseKind::OtherShape,
                          fmt::format("it gives {} where the reference gives {}", formatList(tensors.target.shape()),
                                      formatList(tensors.reference.shape()))};
        return {at(step), Stage::Export, Suspect::Basis::Program, cause, INFINITY, tensors};
    }

    std::vector<Suspect> wrongInReference(int step) const {
        const OpRef twin = growth_.ofStep(step).pair->reference;
        std::vector<Suspect> theirs = suspectsFrom(replayStep(pair_.reference, twin.step, how_), pair_.reference,
                                                   twin.run, Suspect::Basis::Replay);
        if (theirs.empty()) return {};
        Suspect& first = theirs[0];
        first.twin = std::exchange(first.op, at(step));
        first.inReference = true;
        first.candidates.clear();
        return {std::move(first)};
    }

    /// For an op that cannot be replayed: its error leaps, or grows and has the pattern of a fault.
    std::vector<Suspect> guess(int step) const {
        if (const NodeId node = target_.steps[step].node; node && target_.nodes[node].is(Trait::Random)) return {};
        const ErrorGrowth::Link& link = growth_.ofStep(step);
        const TensorPair& tensors = *link.pair->worst();
        Cause cause;
        if (tensors.target.count() <= limits::patternElements) {
            Array expected = toArray(tensors.reference);
            expected.noise.assign(expected.values.size(), link.expected() * tensors.diff.referenceRms);
            cause = nameCause(expected, tensors.target.values(),
                              tensors.target.quantisation() ? DType::Float32 : tensors.target.dtype());
        }
        if (cause.kind == CauseKind::Unknown && link.factor() <= ErrorGrowth::leap) return {};
        return {{at(step), stageOf(step), Suspect::Basis::Growth, std::move(cause), link.error(), tensors}};
    }

    const PairedRun& pair_;
    const Graph& target_;
    const ErrorGrowth& growth_;
    StepReplayOptions how_;
    std::optional<Bindings> bindings_;
    std::map<NodeId, Cause> differences_;  ///< of the target's nodes from the reference's
};

}  // namespace

DivergenceDetector::DivergenceDetector(const Study& target, Budget budget, Progress& progress)
    : budget_(std::move(budget)), progress_(progress), caches_(target) {}

/// Once a model with state has had other inputs or has lost its cache, the sides have different pasts, until a new chat
/// begins.
void DivergenceDetector::followPast(const PairedRun& pair) {
    Findings reportedByHealth;
    const NodeId loss = caches_.add(pair.target, pair.runs.target, reportedByHealth);
    const std::vector<CacheWrite> writes = cacheWritesOf(pair.target);
    const bool hasState = !pair.target.flow->state.empty();
    const bool newChat = writes.empty() ? pair.runs.tokens && !hasState : writes[0].position == 0;
    pastsDiffer_ = (pastsDiffer_ && !newChat) || loss || !pair.runs.samePast || (!pair.runs.sameInputs() && hasState);
    if (!loss) return;
    const Node& node = pair.target.nodes[loss];
    const auto own = std::ranges::find(pair.ops, node.step, [](const OpPair& op) { return op.target.step; });
    evidence_.suspects.push_back({.op = {pair.runs.target, node.step, node.inner},
                                  .stage = Stage::Input,
                                  .cause = {.kind = CauseKind::StaleState,
                                            .evidence = "its cache no longer holds what the earlier runs wrote",
                                            .cure = {Cure::Action::KeepMethodLoaded}},
                                  .error = INFINITY,
                                  .tensors = own != pair.ops.end() && own->worst() ? *own->worst() : TensorPair()});
}

void DivergenceDetector::add(const PairedRun& pair, const ErrorGrowth& growth,
                             const std::vector<StepReplay>& replayed) {
    followPast(pair);
    for (const OutputPair& output : pair.runs.outputs) {
        if (!(output.tensors.diff.relativeError() > worstError_)) continue;
        worstError_ = output.tensors.diff.relativeError();
        evidence_.trend = growth.trend();
    }
    if (std::ranges::none_of(pair.ops, [](const OpPair& op) { return op.relativeError() > negligibleError; })) return;

    const Blame blame(pair, growth, {.progress = &progress_, .budget = budget_});
    std::vector<std::vector<Suspect>> found(replayed.size());
    progress_.begin("Looking for where the error enters", found.size());
    parallelFor(found.size(), [&](std::size_t index) {
        const int step = static_cast<int>(index);
        progress_.advance();
        const bool stoppedHere = !pair.target.run->complete && index + 1 == found.size();
        const bool agrees = growth.ofStep(step).error() <= negligibleError;
        if (pair.target.steps[step].outputs.empty() || stoppedHere || agrees || !replayed[step].faults.empty()) return;
        found[step] = blame.examine(step, replayed[step].verdict);
    });
    bool faultBefore = false;
    for (int step = 0; step < std::ssize(found); ++step) {
        for (Suspect& suspect : found[step]) {
            // A fault's pattern is handed on with its error, so it marks only the first op.
            const bool echo = suspect.basis == Suspect::Basis::Growth && faultBefore &&
                              growth.ofStep(step).factor() <= ErrorGrowth::leap;
            // With different pasts, only what an op shows by itself is held against it.
            if (echo || (pastsDiffer_ && suspect.basis != Suspect::Basis::Replay)) continue;
            evidence_.suspects.push_back(std::move(suspect));
            faultBefore = true;
        }
        faultBefore = faultBefore || !replayed[step].faults.empty();
    }
}

DivergenceEvidence DivergenceDetector::finish() {
    evidence_.conclude();
    return std::move(evidence_);
}

}  // namespace etscope
