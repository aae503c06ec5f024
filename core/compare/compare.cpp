#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/compare/paired_run.h"
#include "core/compare/runs.h"
#include "core/compare/score_outputs.h"
#include "core/compare/tokens.h"
#include "core/replay/input_mistakes.h"
#include "core/replay/simulate.h"

namespace etscope {
namespace {

std::vector<OpPair> pairOps(const RunPair& runs, const Graph& reference, const Graph& target,
                            const Alignment& alignment, const std::vector<ManualMatch>& manual) {
    std::map<std::pair<int, int>, OpPair> bySteps;
    const auto add = [&](const Value& a, const Value& b, MatchBasis basis, bool folded) {
        const OpPair fresh{{runs.reference, a.step}, {runs.target, b.step}, basis, folded};
        OpPair& op = bySteps.try_emplace({b.step, a.step}, fresh).first->second;
        const auto logs = [](const Graph& graph, const Value& value) {
            return graph.run->steps[value.step].outputCount > 0 || (value.tensor.hasData() && value.tensor.count() > 0);
        };
        if (!logs(reference, a) || !logs(target, b)) return;
        op.tensors.push_back(
            pairOf(a, b, basis != MatchBasis::Instruction && (reference.hasDataflow || basis != MatchBasis::Order)));
        op.tensors.back().unread = isUnread(target, b);
    };
    for (const Match& match : alignment.values)
        add(reference.values[match.reference], target.values[match.target], match.basis, match.folded);
    for (const ManualMatch& choice : manual) {
        const MethodInfo* method = target.capture->methodOf(*target.run);
        if (!choice.method.empty() && (!method || method->name != choice.method)) continue;
        std::erase_if(bySteps, [&](const auto& entry) {
            const bool sameReference = reference.run->steps[entry.first.second].instruction == choice.reference;
            return target.run->steps[entry.first.first].instruction == choice.target &&
                   (sameReference || (choice.matched && entry.second.basis != MatchBasis::Manual &&
                                      target.steps[entry.first.first].outputs.size() == 1));
        });
        const auto stepsOf = [](const Graph& graph, int instruction) {
            std::vector<const StepPorts*> steps;
            for (std::size_t i = 0; i < graph.steps.size(); ++i) {
                if (graph.run->steps[i].instruction == instruction && !graph.steps[i].outputs.empty())
                    steps.push_back(&graph.steps[i]);
            }
            return steps;
        };
        const auto left = stepsOf(reference, choice.reference);
        const auto right = stepsOf(target, choice.target);
        for (std::size_t i = 0; choice.matched && i < std::min(left.size(), right.size()); ++i) {
            // Outputs pair in order, skipping the target's that have another size where a later one fits.
            auto next = right[i]->outputs.begin();
            for (const int value : left[i]->outputs) {
                const auto fitting = std::find_if(next, right[i]->outputs.end(), [&](int other) {
                    return target.values[other].tensor.count() == reference.values[value].tensor.count();
                });
                if (fitting != right[i]->outputs.end()) next = fitting;
                if (next != right[i]->outputs.end())
                    add(reference.values[value], target.values[*next++], MatchBasis::Manual, /*folded=*/false);
            }
        }
    }
    std::vector<OpPair> ops;
    for (auto& entry : bySteps) {
        std::stable_sort(entry.second.tensors.begin(), entry.second.tensors.end(),
                         [](const TensorPair& a, const TensorPair& b) { return a.slot < b.slot; });
        ops.push_back(std::move(entry.second));
    }
    return ops;
}

/// Compares one pair of runs after another, and keeps each op's worst.
class Comparer {
public:
    Comparer(Comparison& result, const std::function<void(const PairedRun&)>& visit, Progress& progress)
        : result_(result),
          sides_{result.reference->capture.get(), result.target->capture.get()},
          visit_(visit),
          progress_(progress) {}

    void add(RunPair& runs) {
        const Run& a = sides_[Reference]->runs[runs.reference];
        const Run& b = sides_[Target]->runs[runs.target];
        const bool isNew = seenStructures_.emplace(a.structure, b.structure).second;
        if (!isNew && !(a.hasValues() && b.hasValues())) {
            const Graph bare = Graph::bare(*sides_[Reference], a);
            return compareOutputs(runs, a.outputs.empty() || b.outputs.empty() ? std::span<const Tensor>() : a.outputs,
                                  &bare, Graph::bare(*sides_[Target], b), result_.options.tolerance, progress_);
        }
        progress_.begin("Matching ops");
        const bool outputsOnly = result_.options.outputsOnly;
        const Study::Detail detail = outputsOnly ? Study::Detail::Ops : Study::Detail::Data;
        const Graph reference = result_.reference->graph(runs.reference, detail);
        const Graph target = result_.target->graph(runs.target, detail);
        if (result_.isLoose()) {
            progress_.begin("Comparing tensors");
            std::vector<OpPair> ops = compareLoose(result_, runs, reference, target, progress_);
            const Alignment none;
            const PairedRun pair{result_, runs, reference, target, none, ops};
            if (!outputsOnly) compareBackendTensors(result_, pair, progress_);
            noteCoverage(pair);
            for (OpPair& op : ops) keepWorst(std::move(op));
            return;
        }
        // Two paths through the models are matched once, whichever runs take them.
        const auto [matched, isFirst] =
            alignments_.try_emplace({reference.flow, target.flow, a.hasValues() && b.hasValues()});
        if (isFirst) matched->second = align(reference, target);
        const Alignment& alignment = matched->second;
        std::vector<OpPair> ops = pairOps(runs, reference, target, alignment, result_.options.manualMatches);
        progress_.begin("Comparing tensors", ops.size());
        compareOutputs(runs, a.outputs, &reference, target, result_.options.tolerance, progress_);
        parallelFor(ops.size(), [&](std::size_t i) {
            if (outputsOnly) ops[i].tensors.clear();
            for (TensorPair& tensors : ops[i].tensors) tensors.measure(result_.options.tolerance, progress_);
            progress_.advance();
        });

        PairedRun pair{result_, runs, reference, target, alignment, ops};
        if (!outputsOnly) compareBackendTensors(result_, pair, progress_);
        std::vector<OpPair> inner;
        if (looksInside(pair)) {
            inner = compareInside(pair);
            pair.innerOps = inner;
        }
        if (!outputsOnly) runs.inputDifference = inputDifference(pair, inputWork_, progress_);
        const bool partedBefore = parted_;
        if (takesTokens(target) || takesTokens(reference)) addStep(pair, runs);
        if (!runs.sameInputs() && !partedBefore) partings_.push_back(&runs);
        if (seenMethods_.emplace(a.method, b.method, a.method < 0 || b.method < 0 ? b.structure : 0).second) {
            const std::vector<WeightPair> weights =
                outputsOnly ? std::vector<WeightPair>() : changedWeights(pair, progress_);
            result_.weights.insert(result_.weights.end(), weights.begin(), weights.end());
            if (a.complete && b.complete && a.isTimed() && b.isTimed()) addTime(pair);
        }
        if (visit_) visit_(pair);
        noteCoverage(pair);
        for (OpPair& op : ops) keepWorst(std::move(op));
        for (OpPair& op : inner) {
            OpPair& worst = inner_[keyOf(*sides_[Target], op.target)];
            worst.merge(std::move(op));
        }
    }

    void finish() {
        noteDifferentInputs();
        for (const int side : {0, 1}) {
            result_.opCounts[side] = static_cast<int>(coverage_[side].size());
            for (const auto& entry : coverage_[side]) {
                if (!entry.second.matched) result_.unmatched[side].push_back(entry.second.op);
            }
        }
        for (auto& entry : worst_) result_.ops.push_back(std::move(entry.second));
        for (auto& entry : inner_) result_.innerOps.push_back(std::move(entry.second));
        if (unsimulatedRuns_ == 0) return;
        result_.findings.push_back({Severity::Note, FindingCode::OverBudget,
                                    fmt::format("The ops inside partitions are not compared in {}, which differ less "
                                                "than the others.",
                                                counted(unsimulatedRuns_, "run")),
                                    "--max-work allows more."});
    }

private:
    struct Covered {
        OpRef op;
        bool matched = false;
    };

    /// A generation that is fed token by token shows only as a whole that one side lacks its first token.
    void nameShiftOfGeneration(RunPair& first) const {
        std::array<std::vector<std::int64_t>, 2> fed;
        for (const RunPair* pair = &first; pair != result_.runs.data() + result_.runs.size() && pair->tokens; ++pair) {
            for (const Side side : bothSides)
                std::ranges::copy(pair->tokens->fed[side].tokens, std::back_inserter(fed[side]));
        }
        if (const std::optional<InputMistake> shift = shiftOfTokens(fed[Reference], fed[Target]))
            first.inputDifference = {"the prompt " + shift->clause, shift->cure};
    }

    void noteDifferentInputs() {
        constexpr std::size_t mostNoted = 3;
        for (RunPair* runs : std::span(partings_).first(std::min(partings_.size(), mostNoted))) {
            if (runs->tokens && runs->tokens->fed[Target].position.value_or(0) == 0) nameShiftOfGeneration(*runs);
            const InputDifference& difference = runs->inputDifference;
            const char* remedy =
                runs->tokens
                    ? "Feed both sides the same tokens at the same positions, as etscope.record_generation does."
                    : "Pair other runs with --reference-run and --target-run, or record both with one input.";
            result_.findings.push_back(
                {Severity::Warning, FindingCode::DifferentInputs,
                 fmt::format("Reference run {} and target run {} {} different inputs: {}.", runs->reference,
                             runs->target, difference.isNamed() ? "had" : "seem to have had", difference.clause),
                 difference.isNamed() ? difference.cure : remedy, runs->target});
        }
    }

    /// Notes what each side of a language model was fed, and whether they still share their past.
    void addStep(const PairedRun& pair, RunPair& runs) {
        TokenStep step{{feeds_.read(pair.reference), feeds_.read(pair.target)}};
        step.layers = layerErrors(pair.reference, pair.target, pair.ops, pair.innerOps);
        const std::string other = feedDifference(step.fed);
        const bool isInferred = step.fed[Reference].inferred || step.fed[Target].inferred;
        if (!other.empty() && (runs.sameInputs() || isInferred)) runs.inputDifference = {other};
        const bool carries = !pair.target.flow->state.empty() || pair.target.inputs.size() > 1;
        if (step.fed[Target].position == 0 || !carries) {
            parted_ = false;
        } else if (result_.runs.size() == 1 && runs.sameInputs()) {
            runs.inputDifference = {earlierDifference(runs)};
        }
        parted_ = parted_ || !runs.sameInputs();
        runs.samePast = !parted_;
        runs.tokens = std::make_shared<const TokenStep>(std::move(step));
    }

    /// A pair of runs that was chosen by itself still has a past, back to the start of its chat.
    std::string earlierDifference(const RunPair& runs) {
        std::string first;
        for (int back = 1; back <= std::min<int>(runs.reference, runs.target); ++back) {
            const std::array fed = {
                feeds_.read(result_.reference->graph(RunId(runs.reference - back), Study::Detail::Calls)),
                feeds_.read(result_.target->graph(RunId(runs.target - back), Study::Detail::Calls))};
            if (const std::string other = feedDifference(fed); !other.empty())
                first = fmt::format("already in step {}, {}", runs.target - back, other);
            if (fed[Target].position == 0) break;
        }
        return first;
    }

    /// Simulating both sides takes as long as running them, so it is done only where it can show something. Once the
    /// budget is spent, it is done only while the ops grow worse.
    bool looksInside(const PairedRun& pair) {
        if (pair.alignment.inner.empty() || !visit_ || !pair.target.run->hasValues()) return false;
        double error = 0;
        for (const OpPair& op : pair.ops) error = std::max(error, op.relativeError());
        if (error <= negligibleError && !result_.options.keepReplayed) return false;
        // A step of a generation reads every weight for one token, which takes several times as long for its work.
        constexpr double slownessOfSteps = 8;
        const double work = simulatedWork_ * (pair.target.flow->state.empty() ? 1 : slownessOfSteps);
        if (work > result_.options.budget.work() && error <= worstSimulated_) {
            ++unsimulatedRuns_;
            return false;
        }
        for (const Node& node : pair.target.nodes) simulatedWork_ += arithmeticOf(pair.target, node);
        worstSimulated_ = std::max(worstSimulated_, error);
        return true;
    }

    /// It simulates copies, since simulated tensors are all float32, and replay must see the dtypes that were declared.
    std::vector<OpPair> compareInside(const PairedRun& pair) {
        progress_.begin("Simulating the partitions");
        std::array graphs = {pair.reference, pair.target};
        parallelFor(graphs.size(),
                    [&](std::size_t side) { simulate(graphs[side], result_.options.budget, progress_); });
        return pairInnerOps({result_, pair.runs, graphs[Reference], graphs[Target], pair.alignment, pair.ops},
                            progress_);
    }

    void addTime(const PairedRun& pair) {
        if (sides_[Reference]->isEmulated() || sides_[Target]->isEmulated()) return;
        if (tickRatio(sides_[Reference]->timeUnit, sides_[Target]->timeUnit))
            return result_.times.push_back(compareTime(pair));
        result_.findings.push_back({Severity::Warning, FindingCode::TimeUnits,
                                    "Times are not compared, because one side counts cycles and the other does not.",
                                    "If that is wrong, give the unit with --time-unit."});
    }

    /// An op counts as matched if it has a pair, or if its twin is hidden in a partition or has a batch norm folded in.
    void noteCoverage(const PairedRun& pair) {
        const std::array graphs = {&pair.reference, &pair.target};
        const std::array runs = {pair.runs.reference, pair.runs.target};
        const auto note = [&](int side, int step, bool matched) {
            const OpRef op{runs[side], step};
            coverage_[side].try_emplace(keyOf(*sides_[side], op), Covered{op}).first->second.matched |= matched;
        };
        for (const int side : {0, 1}) {
            for (int step = 0; step < std::ssize(graphs[side]->steps); ++step) {
                if (!graphs[side]->steps[step].outputs.empty()) note(side, step, /*matched=*/false);
            }
        }
        for (const OpPair& op : pair.ops) {
            note(Reference, op.reference.step, /*matched=*/true);
            note(Target, op.target.step, /*matched=*/true);
        }
        for (const Match& match : pair.alignment.nodes) {
            if (!isHidden(match, pair.reference, pair.target)) continue;
            note(Reference, pair.reference.nodes[match.reference].step, /*matched=*/true);
            note(Target, pair.target.nodes[match.target].step, /*matched=*/true);
        }
    }

    void keepWorst(OpPair op) {
        OpPair& kept = worst_[{keyOf(*sides_[Target], op.target), keyOf(*sides_[Reference], op.reference)}];
        kept.merge(std::move(op));
    }

    Comparison& result_;
    std::array<const Capture*, 2> sides_;
    const std::function<void(const PairedRun&)>& visit_;
    Progress& progress_;
    FeedReader feeds_;
    bool parted_ = false;  ///< the sides of a generation were fed differently
    std::set<std::pair<std::uint64_t, std::uint64_t>> seenStructures_;
    std::set<std::tuple<int, int, std::uint64_t>> seenMethods_;
    std::array<std::map<OpKey, Covered>, 2> coverage_;
    std::map<std::tuple<std::shared_ptr<const Dataflow>, std::shared_ptr<const Dataflow>, bool>, Alignment> alignments_;
    std::map<std::pair<OpKey, OpKey>, OpPair> worst_;
    std::map<OpKey, OpPair> inner_;
    std::vector<RunPair*> partings_;                    ///< where the sides begin to have different inputs
    double inputWork_ = result_.options.budget.work();  ///< what is left for trying other inputs
    int unsimulatedRuns_ = 0;
    double simulatedWork_ = 0;
    double worstSimulated_ = 0;
};

void requireInstruction(const Capture& capture, int instruction, const std::string& method = {}) {
    for (const Run& run : capture.runs) {
        if (!method.empty() && (!capture.methodOf(run) || capture.methodOf(run)->name != method)) continue;
        if (std::any_of(run.steps.begin(), run.steps.end(),
                        [&](const Step& step) { return step.instruction == instruction && step.isOp(); }))
            return;
    }
    fail("{}: there is no op {}#{} to match.", capture.files.dump.string(), method, instruction);
}

}  // namespace

bool isUnread(const Graph& graph, const Value& value) {
    const ValueId id(&value - graph.values.data());
    return graph.hasDataflow && value.producer && graph.nodes[value.producer].outputs[0] != id &&
           value.consumers.empty() && std::ranges::count(graph.outputs, id) == 0;
}

TensorPair pairOf(const Value& reference, const Value& target, bool mayReshape) {
    TensorPair pair{reference.tensor, target.tensor,
                    target.quantisationStep > 0 ? target.quantisationStep : reference.quantisationStep, target.slot};
    // Integers whose scale only one side knows are compared as they are stored.
    if (!isFloat(pair.reference.dtype()) && !isFloat(pair.target.dtype()) &&
        !pair.reference.quantisation() != !pair.target.quantisation()) {
        pair = {pair.reference.withQuantisation(nullptr), pair.target.withQuantisation(nullptr), 0, target.slot};
    }
    pair.referenceSlot = reference.slot;
    if (mayReshape && pair.reference.isKnown() && pair.target.isKnown() &&
        pair.reference.count() == pair.target.count())
        pair.reference = pair.reference.reshaped(pair.target.shape());
    return pair;
}

Comparison compareSides(StudyHandle reference, StudyHandle target, const CompareOptions& options,
                        const std::function<void(const PairedRun&)>& visit, Progress& progress) {
    Comparison result{Comparison::Kind::Captures, std::move(reference), std::move(target), options};
    pairRuns(result);
    for (const ManualMatch& match : options.manualMatches) {
        requireInstruction(*result.reference->capture, match.reference);
        requireInstruction(*result.target->capture, match.target, match.method);
    }
    Comparer comparer(result, visit, progress);
    for (RunPair& runs : result.runs) comparer.add(runs);
    comparer.finish();
    judgeScores(result);
    loadVocabulary(result);
    return result;
}

}  // namespace etscope
