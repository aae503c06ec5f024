#include "core/detectors/kernels.h"

#include <algorithm>

#include "core/base/parallel.h"
#include "core/detectors/lent_program.h"
#include "core/replay/overwrite.h"
#include "core/replay/stretches.h"

namespace etscope {
namespace {

/// An app that reads a run's outputs too early has those of the run before. One that keeps no copy has those of the
/// next run, or of the last.
std::map<RunId, std::vector<Tensor>> inputsOfNeighbours(const Study& study, RunId run) {
    const SpillVector<Run>& runs = study.capture->runs;
    const int last = static_cast<int>(runs.size()) - 1;
    std::map<RunId, std::vector<Tensor>> inputs;
    for (const int other : {run - 1, run + 1, last}) {
        if (other >= 0 && other <= last && other != run && runs[other].method == runs[run].method)
            inputs[RunId(other)] = study.inputs(RunId(other));
    }
    return inputs;
}

/// A step whose results were left out is right if all that read them are. One that only a later run reads is idle.
void judgeByReaders(const Graph& graph, std::vector<StepReplay>& replayed) {
    using Judged = StepReplay::Verdict;
    for (int step = static_cast<int>(replayed.size()) - 1; step >= 0; --step) {
        const std::vector<ValueId>& outputs = graph.steps[step].outputs;
        if (outputs.empty() || !std::ranges::all_of(outputs, [&](ValueId each) { return graph.isLeftOut(each); }))
            continue;
        std::vector<int> readers = graph.flow->consumersOf(step);
        std::erase_if(readers, [&](int reader) { return replayed[reader].isIdle; });
        if (readers.empty()) {
            replayed[step] = {.isIdle = true};
        } else if (std::ranges::all_of(readers, [&](int each) { return replayed[each].verdict == Judged::Healthy; })) {
            replayed[step] = {Judged::Healthy};
        } else {
            replayed[step] = {.reason = "its result was left out, and an op that reads it is not shown to be right"};
        }
    }
}

}  // namespace

KernelDetector::KernelDetector(const Study& study, Options options, Progress& progress)
    : study_(study), options_(std::move(options)), progress_(progress), coverage_(study) {}

void KernelDetector::replaySteps(const Graph& graph, const std::function<bool(int)>& isVouchedFor,
                                 std::vector<StepReplay>& replayed, std::vector<Suspect::Basis>& bases) const {
    using Judged = StepReplay::Verdict;
    std::optional<LentProgram> lent;
    if (options_.lender) lent.emplace(*options_.lender, graph);
    const StepReplayOptions how = replayOptions();
    progress_.begin("Replaying ops", replayed.size());
    parallelFor(replayed.size(), [&](std::size_t index) {
        const int step = static_cast<int>(index);
        progress_.advance();
        if (graph.steps[step].outputs.empty()) return;
        replayed[step] = isVouchedFor(step) ? StepReplay{Judged::Healthy} : replayStep(graph, step, how);
        const bool unknownOps = !graph.hasDataflow || !graph.steps[step].whyOpaque.empty();
        if (lent && unknownOps && replayed[step].verdict == Judged::NotReplayed) {
            replayed[step] = lent->replay(graph, step, how);
            bases[step] = Suspect::Basis::ReferenceProgram;
        }
    });
    judgeByReaders(graph, replayed);
}

bool KernelDetector::areInputsGuessed(const Graph& graph, RunId run) const {
    const CaseChoice& choice = study_.cases[run];
    const bool isVouchedCase =
        graph.run->hasLoggedInputs() || choice.confirmsInputs() || choice.basis == CaseChoice::Basis::Outputs;
    return study_.capture->givenInputs.empty() && !isVouchedCase;
}

void KernelDetector::overrule(std::vector<StepReplay>& replayed, const std::map<int, StepReplay>& held,
                              bool inputsGuessed) {
    // Outputs that another input explains say nothing against any op.
    if (std::ranges::count(evidence_.findings, Severity::Error, &Finding::severity) > 0) return;
    const bool differs = std::ranges::any_of(held, [](const auto& entry) { return !entry.second.faults.empty(); });
    if (differs && inputsGuessed && !hasFinding(evidence_.findings, FindingCode::CaseGuessed)) {
        evidence_.findings.push_back(
            {Severity::Warning, FindingCode::CaseGuessed,
             "The outputs are more than a step from the reference model's. That is the work of Vela or the NPU if the "
             "inputs were the same, which is a guess.",
             "Say which bundled case ran with --case, or give the inputs with --input."});
    }
    // The reference model has the same tables, so a coarse one makes no difference from it.
    const auto explains = [](const StepFault& fault) {
        return fault.isProven() && fault.cause.kind != CauseKind::CoarseTable;
    };
    for (const auto& [step, outcome] : held) {
        if (!outcome.faults.empty() && std::ranges::any_of(replayed[step].faults, explains)) continue;
        replayed[step] = outcome;
        if (differs && inputsGuessed)
            replayed[step] = {.reason = "the outputs differ from the reference's, but which test case ran is a guess"};
    }
}

std::vector<StepReplay> KernelDetector::replayOutputs(const Graph& graph, RunId run) {
    bool& stateHeld = stateHeld_[graph.run->method];
    progress_.begin("Simulating the method");
    const auto neighbours = [&] { return inputsOfNeighbours(study_, run); };
    OutputReplay result =
        replayFromOutputs(graph, run, {replayOptions(), areInputsGuessed(graph, run), stateHeld, neighbours});
    const auto has = [&](StepReplay::Verdict verdict) {
        return std::ranges::count(result.steps, verdict, &StepReplay::verdict) > 0;
    };
    stateHeld = has(StepReplay::Verdict::Healthy) && !has(StepReplay::Verdict::Wrong) && !result.inDoubt;
    for (Finding& finding : result.findings) {
        if (!hasFinding(evidence_.findings, finding.code)) evidence_.findings.push_back(std::move(finding));
    }
    evidence_.fromOutputs = true;
    for (const StepReplay& step : result.steps) {
        if (step.verdict == StepReplay::Verdict::Healthy)
            evidence_.outputError = std::max(evidence_.outputError, step.relativeError);
    }
    return std::move(result.steps);
}

std::vector<StepReplay> KernelDetector::add(const Graph& graph, RunId run, const std::function<bool(int)>& vouchedFor,
                                            const std::map<int, StepReplay>& held) {
    std::vector<StepReplay> replayed(graph.steps.size());
    std::vector<Suspect::Basis> bases(replayed.size(), Suspect::Basis::Replay);
    const bool fromOutputs = graph.run->hasOnlyOutputs() && graph.hasDataflow && !graph.steps.empty() &&
                             graph.outputs.size() == graph.run->outputs.size();
    const auto isVouchedFor = [&](int step) { return !fromOutputs && vouchedFor && vouchedFor(step); };
    if (fromOutputs) {
        replayed = replayOutputs(graph, run);
    } else {
        replaySteps(graph, isVouchedFor, replayed, bases);
    }
    overrule(replayed, held, fromOutputs && areInputsGuessed(graph, run));

    coverage_.add(graph, run, replayed);
    const auto blame = [&](const StepReplay& outcome, Suspect::Basis basis) {
        std::ranges::move(suspectsFrom(outcome, graph, run, basis), std::back_inserter(evidence_.suspects));
        overBudget_ = overBudget_ || std::ranges::any_of(outcome.faults, &StepFault::overBudget);
    };
    if (!graph.run->complete && !graph.run->interrupted) {
        evidence_.suspects.push_back({.op = {run, static_cast<int>(replayed.size()) - 1},
                                      .basis = Suspect::Basis::Stopped,
                                      .cause = {CauseKind::Failed, "the run stopped at this op"},
                                      .error = INFINITY});
    }
    if (!fromOutputs) blame({.faults = findOverwrittenOutputs(graph)}, Suspect::Basis::Replay);
    for (int step = 0; step < std::ssize(replayed); ++step) {
        // Where a stretch of many steps is wrong, nothing says that this one is.
        const bool isUnsure = fromOutputs && replayed[step].verdict == StepReplay::Verdict::Wrong;
        if (graph.steps[step].expanded && !isVouchedFor(step) && !isUnsure && !replayed[step].isIdle)
            notePartition({run, step}, replayed[step]);
        if (evidence_.assumption.empty()) evidence_.assumption = replayed[step].assumption;
        blame(replayed[step], bases[step]);
    }
    return replayed;
}

void KernelDetector::addRuns(std::span<const RunId> runs,
                             const std::function<void(const Graph&, RunId, const std::vector<StepReplay>&)>& visit) {
    for (const RunId run : runs) {
        const Run& source = study_.capture->runs[run];
        // One run with no values is enough to say why nothing is judged.
        if (source.complete && !source.hasValues() && !coverage_.isEmpty()) continue;
        const Graph graph = study_.graph(run);
        const std::vector<StepReplay> replayed = add(graph, run);
        if (visit) visit(graph, run, replayed);
    }
}

/// Notes how a partition stands against its simulation, unless another run was worse.
void KernelDetector::notePartition(OpRef op, const StepReplay& replayed) {
    PartitionCheck check{op, std::nullopt, NAN, replayed.reason};
    if (replayed.verdict != StepReplay::Verdict::NotReplayed) {
        check.agrees = replayed.verdict == StepReplay::Verdict::Healthy;
        check.relativeError = replayed.relativeError;
    }
    const auto badness = [](const PartitionCheck& each) {
        return std::tuple(each.agrees == false, !each.agrees.has_value(), each.relativeError);
    };
    const Capture& capture = *study_.capture;
    std::vector<PartitionCheck>& checks = evidence_.partitions;
    const auto known =
        std::ranges::find(checks, op.id(capture), [&](const PartitionCheck& each) { return each.op.id(capture); });
    if (known == checks.end()) {
        checks.push_back(std::move(check));
    } else if (badness(check) > badness(*known)) {
        *known = std::move(check);
    }
}

KernelEvidence KernelDetector::finish() {
    evidence_.coverage = coverage_.result();
    evidence_.conclude();
    if (overBudget_) {
        evidence_.findings.push_back({Severity::Note, FindingCode::OverBudget,
                                      "There are too many ops to try every known mistake on each.",
                                      "--max-work allows more."});
    }
    return std::move(evidence_);
}

}  // namespace etscope
