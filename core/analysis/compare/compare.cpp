#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/analysis/compare/paired_run.h"
#include "core/analysis/compare/runs.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

TensorPair pairOf(const Value& reference, const Value& target, bool mayReshape) {
    TensorPair pair{reference.tensor, target.tensor,
                    target.quantisationStep > 0 ? target.quantisationStep : reference.quantisationStep, target.slot};
    // Integers whose scale only one side knows are compared as they are stored.
    if (!isFloat(pair.reference.dtype()) && !isFloat(pair.target.dtype()) &&
        !pair.reference.quantisation() != !pair.target.quantisation()) {
        pair = {pair.reference.withQuantisation(nullptr), pair.target.withQuantisation(nullptr), 0, target.slot};
    }
    if (mayReshape && pair.reference.isKnown() && pair.target.isKnown() &&
        pair.reference.count() == pair.target.count())
        pair.reference = pair.reference.reshaped(pair.target.shape());
    return pair;
}

std::vector<OpPair> pairOps(const RunPair& runs, const Graph& reference, const Graph& target,
                            const Alignment& alignment, const std::vector<ManualMatch>& manual) {
    std::map<std::pair<int, int>, OpPair> bySteps;
    const auto add = [&](const Value& a, const Value& b, MatchBasis basis, bool folded) {
        const OpPair fresh{{runs.reference, a.step}, {runs.target, b.step}, basis, folded};
        OpPair& op = bySteps.try_emplace({b.step, a.step}, fresh).first->second;
        const auto logs = [](const Graph& graph, const Value& value) {
            return graph.run->steps[value.step].outputCount > 0 || (value.tensor.hasData() && value.tensor.count() > 0);
        };
        if (logs(reference, a) && logs(target, b))
            op.tensors.push_back(pairOf(
                a, b, basis != MatchBasis::Instruction && (reference.hasDataflow || basis != MatchBasis::Order)));
    };
    for (const Match& match : alignment.values)
        add(reference.values[match.reference], target.values[match.target], match.basis, match.folded);
    for (const ManualMatch& choice : manual) {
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
                    add(reference.values[value], target.values[*next++], MatchBasis::Manual, false);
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

/// Why the two runs seem to have had different inputs; empty if they do not.
std::string inputDifference(const PairedRun& pair) {
    const auto inputsOf = [](const Study& study, int run, const Graph& graph) {
        std::vector<Tensor> inputs;
        const TestCase* testCase = study.testCase(run);
        for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
            const Tensor& seen = graph.values[graph.inputs[i]].tensor;
            inputs.push_back(seen.hasData() || !testCase || i >= testCase->inputs.size() ? seen
                                                                                         : testCase->inputs[i].tensor);
        }
        return inputs;
    };
    const Study& reference = *pair.comparison.reference;
    const Study& target = *pair.comparison.target;
    const std::vector<Tensor> left = inputsOf(reference, pair.runs.reference, pair.reference);
    const std::vector<Tensor> right = inputsOf(target, pair.runs.target, pair.target);
    const auto sure = [](const Graph& graph) {
        return std::all_of(graph.inputs.begin(), graph.inputs.end(),
                           [&](int input) { return graph.values[input].tensor.hasData(); });
    };
    for (std::size_t i = 0; i < left.size() && left.size() == right.size(); ++i) {
        const DType coarser = coarserOf(left[i].dtype(), right[i].dtype());
        const double step = std::max(pair.reference.values[pair.reference.inputs[i]].quantisationStep,
                                     pair.target.values[pair.target.inputs[i]].quantisationStep);
        if (diff(left[i], right[i], {2 * unitRoundoff(coarser), isFloat(coarser) ? step + ulpAt(coarser, 0) : 0})
                .fails())
            return fmt::format("input {} is not the same", i);
    }
    if (!left.empty() && !right.empty() && sure(pair.reference) && sure(pair.target)) return {};
    // With no inputs to look at: the first result that depends on them is unrelated, and no fault's pattern fits.
    for (const OpPair& op : pair.ops) {
        if (op.tensors.empty() || !op.tensors[0].diff.compared() ||
            pair.target.values[pair.target.steps[op.target.step].outputs[0]].constant)
            continue;
        const TensorPair& first = op.tensors[0];
        if (!(first.diff.mse > 0) || first.diff.nonFiniteMismatches > 0) break;
        const TensorSummary summary = summarise(first.reference);
        const bool unrelated = first.diff.mse > 0.1 * (summary.rms * summary.rms - summary.mean * summary.mean);
        if (unrelated && first.target.count() <= limits::patternElements &&
            nameCause(toArray(first.reference), first.target.values(), first.target.dtype()).name == "unknown")
            return "already the first op's results are unrelated";
        break;
    }
    return {};
}

/// Compares one pair of runs after another, and keeps each op's worst.
class Comparer {
public:
    Comparer(Comparison& result, Progress& progress)
        : result_(result), sides_{result.reference->capture.get(), result.target->capture.get()}, progress_(progress) {}

    void add(RunPair& runs) {
        const Run& a = sides_[0]->runs[runs.reference];
        const Run& b = sides_[1]->runs[runs.target];
        const bool isNew = seenStructures_.emplace(a.structure, b.structure).second;
        if (!isNew && !(a.hasValues() && b.hasValues())) {
            const Graph bare{sides_[0], &a};
            return compareOutputs(runs, a.outputs.empty() || b.outputs.empty() ? std::vector<Tensor>() : a.outputs,
                                  &bare, {sides_[1], &b}, result_.options.tolerance, progress_);
        }
        progress_.begin("Matching ops");
        const Graph reference = result_.reference->graph(runs.reference);
        const Graph target = result_.target->graph(runs.target);
        compareBackendTensors(result_, runs, reference, target, progress_);
        if (result_.isLoose()) {
            progress_.begin("Comparing tensors");
            std::vector<OpPair> ops = compareLoose(result_, runs, reference, target, progress_);
            noteCoverage({result_, runs, reference, target, Alignment(), ops});
            for (OpPair& op : ops) keepWorst(std::move(op));
            return;
        }
        const Alignment alignment = align(reference, target);
        std::vector<OpPair> ops = pairOps(runs, reference, target, alignment, result_.options.manualMatches);
        progress_.begin("Comparing tensors", ops.size());
        compareOutputs(runs, a.outputs, &reference, target, result_.options.tolerance, progress_);
        parallelFor(ops.size(), [&](std::size_t i) {
            for (TensorPair& tensors : ops[i].tensors) tensors.measure(result_.options.tolerance, progress_);
            progress_.advance();
        });

        const PairedRun pair{result_, runs, reference, target, alignment, ops};
        if (const std::string reason = inputDifference(pair); !reason.empty()) {
            runs.sameInputs = false;
            if (++differentInputs_ <= 3) {
                result_.findings.push_back(
                    {Severity::Warning, "different-inputs",
                     fmt::format("Reference run {} and target run {} seem to have had different inputs: {}.",
                                 runs.reference, runs.target, reason),
                     "Pair other runs with --reference-run and --target-run, or record both with one input.",
                     runs.target});
            }
        }
        if (seenMethods_.emplace(a.method, b.method, a.method < 0 || b.method < 0 ? b.structure : 0).second) {
            const std::vector<WeightPair> weights = changedWeights(pair, progress_);
            result_.weights.insert(result_.weights.end(), weights.begin(), weights.end());
            if (a.complete && b.complete && a.isTimed() && b.isTimed()) addTime(pair);
        }
        if (result_.options.findSuspects) {
            for (Suspect& suspect : findSuspects(pair, result_.weights, progress_))
                result_.suspects.push_back(std::move(suspect));
        }
        noteCoverage(pair);
        for (OpPair& op : ops) keepWorst(std::move(op));
    }

    void finish() {
        for (const int side : {0, 1}) {
            result_.opCounts[side] = static_cast<int>(coverage_[side].size());
            for (const auto& entry : coverage_[side]) {
                if (!entry.second.matched) result_.unmatched[side].push_back(entry.second.op);
            }
        }
        for (auto& entry : worst_) result_.ops.push_back(std::move(entry.second));
        rankSuspects(*sides_[1], result_.suspects);
    }

private:
    struct Covered {
        OpRef op;
        bool matched = false;
    };

    void addTime(const PairedRun& pair) {
        if (tickRatio(sides_[0]->timeUnit, sides_[1]->timeUnit)) return result_.times.push_back(compareTime(pair));
        result_.findings.push_back({Severity::Warning, "time-units",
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
                if (!graphs[side]->steps[step].outputs.empty()) note(side, step, false);
            }
        }
        for (const OpPair& op : pair.ops) note(0, op.reference.step, true), note(1, op.target.step, true);
        for (const Match& match : pair.alignment.nodes) {
            if (isHidden(match, pair.reference, pair.target))
                note(0, pair.reference.nodes[match.reference].step, true),
                    note(1, pair.target.nodes[match.target].step, true);
        }
    }

    void keepWorst(OpPair op) {
        const auto [entry, isNew] = worst_.try_emplace({keyOf(*sides_[1], op.target), keyOf(*sides_[0], op.reference)});
        const double before = entry->second.relativeError();
        if (isNew || op.relativeError() > before || (std::isnan(before) && !std::isnan(op.relativeError())))
            entry->second = std::move(op);
    }

    Comparison& result_;
    std::array<const Capture*, 2> sides_;
    Progress& progress_;
    std::set<std::pair<std::uint64_t, std::uint64_t>> seenStructures_;
    std::set<std::tuple<int, int, std::uint64_t>> seenMethods_;
    std::array<std::map<OpKey, Covered>, 2> coverage_;
    std::map<std::pair<OpKey, OpKey>, OpPair> worst_;
    int differentInputs_ = 0;
};

void requireInstruction(const Capture& capture, int instruction) {
    for (const Run& run : capture.runs) {
        if (std::any_of(run.steps.begin(), run.steps.end(),
                        [&](const Step& step) { return step.instruction == instruction && step.isOp(); }))
            return;
    }
    fail("{}: there is no op #{} to match.", capture.files.dump.string(), instruction);
}

}  // namespace

Comparison compare(StudyHandle reference, StudyHandle target, const CompareOptions& options, Progress& progress) {
    Comparison result{Comparison::Kind::Captures, std::move(reference), std::move(target), options};
    pairRuns(result);
    for (const ManualMatch& match : options.manualMatches) {
        requireInstruction(*result.reference->capture, match.reference);
        requireInstruction(*result.target->capture, match.target);
    }
    Comparer comparer(result, progress);
    for (RunPair& runs : result.runs) comparer.add(runs);
    comparer.finish();
    return result;
}

}  // namespace etscope
