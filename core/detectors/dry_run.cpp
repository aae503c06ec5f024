#include "core/detectors/dry_run.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/compare/op_names.h"
#include "core/compare/runs.h"
#include "core/model/precision.h"
#include "core/replay/simulate.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

/// An overflow matters if it changes an output by this share of its norm.
constexpr double harmfulError = 0.01;

/// A result that leaves float16's range.
struct Overflow {
    NodeId node;
    std::int64_t elements = 0;
    double largest = 0;
};

class DryRun {
public:
    DryRun(const Graph& graph, RunId run, const Progress& progress)
        : graph_(graph), run_(run), progress_(progress), isHalf_(graph.steps.size()) {
        for (int step = 0; step < std::ssize(graph.steps); ++step) {
            if (graph.run->steps[step].kind != OpKind::Delegate) continue;
            const PartitionPrecision precision = precisionOf(graph, step);
            isHalf_[step] = precision.dtype == DType::Float16 && !precision.assumed;
        }
        const MethodInfo& method = *graph.capture->methodOf(*graph.run);
        for (std::size_t slot = 0; slot < graph.outputs.size() && !method.isTap(slot); ++slot) {
            const ValueId output = graph.outputs[slot];
            if (output && graph.values[output].producer) outputs_.push_back(output);
        }
    }

    bool hasHalves() const {
        return std::ranges::any_of(graph_.nodes, [&](const Node& node) { return givesHalves(node); });
    }

    /// Throws an Error if the method cannot be simulated.
    void examine(DryRunEvidence& evidence) {
        exact_ = simulated([this](NodeId id, Array& result) { note(id, result); });
        if (firstNonFinite_ && graph_.run->outputs.empty()) checkFinite(evidence.findings);
        if (overflows_.empty()) return;
        const std::vector<Array> spoilt = overflowingUpTo(overflows_.back().node);
        if (!isHarmful(spoilt)) return noteHarmless(evidence.findings);
        if (!accountsForDevice(spoilt)) return;
        // A mask overflows on purpose, so the first is not always the one to blame.
        const auto first = std::partition_point(overflows_.begin(), overflows_.end() - 1, [&](const Overflow& each) {
            return !isHarmful(overflowingUpTo(each.node));
        });
        evidence.suspects.push_back(suspectOf(*first));
    }

private:
    bool givesHalves(const Node& node) const {
        const DType dtype = graph_.values[node.outputs[0]].tensor.dtype();
        return node.step >= 0 && (dtype == DType::Float16 || (isFloat(dtype) && isHalf_[node.step]));
    }

    static bool overflows(double value) { return std::isfinite(value) && std::isinf(roundTo(DType::Float16, value)); }

    /// The outputs from the inputs alone. `visit` may change each op's main result.
    std::vector<Array> simulated(const std::function<void(NodeId, Array&)>& visit) const {
        const auto hook = [&](NodeId id, const Call& call) {
            Results results = call.run();
            if (!results.empty()) visit(id, results[0]);
            return results;
        };
        return evaluate(graph_, outputs_, {.onlyBindings = true, .hook = hook, .progress = &progress_});
    }

    void note(NodeId id, const Array& result) {
        const Node& node = graph_.nodes[id];
        const auto isNan = [](double value) { return std::isnan(value); };
        if (!firstNonFinite_ && node.step >= 0 && std::ranges::any_of(result.values, isNan)) firstNonFinite_ = id;
        if (!givesHalves(node)) return;
        Overflow overflow{id};
        for (const double value : result.values) {
            if (std::abs(value) <= largestHalf_ || !overflows(value)) continue;
            ++overflow.elements;
            overflow.largest = std::max(overflow.largest, std::abs(value));
        }
        if (overflow.elements > 0) overflows_.push_back(overflow);
    }

    std::vector<Array> overflowingUpTo(NodeId last) const {
        return simulated([&](NodeId id, Array& result) {
            if (id > last || !givesHalves(graph_.nodes[id])) return;
            for (double& value : result.values) {
                if (std::abs(value) > largestHalf_) value = roundTo(DType::Float16, value);
            }
        });
    }

    bool isHarmful(const std::vector<Array>& spoilt) const {
        for (std::size_t i = 0; i < spoilt.size(); ++i) {
            if (!(diff(viewOf(exact_[i]), viewOf(spoilt[i])).relativeError() <= harmfulError)) return true;
        }
        return false;
    }

    /// A device may work in a wider dtype than it stores.
    bool accountsForDevice(const std::vector<Array>& spoilt) const {
        if (graph_.run->outputs.empty()) return true;
        for (std::size_t i = 0; i < spoilt.size(); ++i) {
            const Tensor& logged = graph_.values[outputs_[i]].tensor;
            if (!logged.hasData() || logged.shape() != spoilt[i].shape) continue;
            const TensorDiff fromExact = diff(viewOf(exact_[i]), logged);
            const TensorDiff fromSpoilt = diff(viewOf(spoilt[i]), logged);
            const bool bothLost =
                fromExact.nonFiniteMismatches > 0 && fromSpoilt.referenceNans + fromSpoilt.referenceInfs > 0;
            if (bothLost || 2 * fromSpoilt.relativeError() < fromExact.relativeError()) return true;
        }
        return false;
    }

    OpRef opOf(NodeId id) const { return {run_, graph_.nodes[id].step, graph_.nodes[id].inner}; }

    std::string clauseOf(const Overflow& overflow) const {
        return fmt::format("its result reaches {}, and float16 ends at {}; {} become{} infinite",
                           formatNumber(overflow.largest), grouped(static_cast<std::int64_t>(largestHalf_)),
                           counted(overflow.elements, "element"), overflow.elements == 1 ? "s" : "");
    }

    Suspect suspectOf(const Overflow& overflow) const {
        const Node& node = graph_.nodes[overflow.node];
        Array exact = std::move(evaluate(graph_, {node.outputs[0]}, {.onlyBindings = true})[0]);
        const Tensor expected = simulatedTensor(exact, DType::Float32);
        for (double& value : exact.values) value = roundTo(DType::Float16, value);
        return {.op = opOf(overflow.node),
                .stage = isHalf_[node.step] ? Stage::Lowering : Stage::Export,
                .basis = Suspect::Basis::Overflow,
                .cause = {CauseKind::Overflow, clauseOf(overflow), {}, {Cure::Action::WidenDtype}},
                .error = INFINITY,
                .tensors = {expected, simulatedTensor(exact, DType::Float32)}};
    }

    void noteHarmless(Findings& findings) const {
        if (hasFinding(findings, FindingCode::Overflow)) return;
        const OpRef op = opOf(overflows_[0].node);
        findings.push_back({Severity::Note, FindingCode::Overflow,
                            fmt::format("In a simulation, {} overflows: {}. The outputs do not suffer.",
                                        opLabel(*graph_.capture, op), clauseOf(overflows_[0])),
                            "", std::nullopt, op.in(*graph_.capture).instruction});
    }

    void checkFinite(Findings& findings) const {
        const auto spoilt = std::ranges::find_if(exact_, [](const Array& output) { return holdsNan(viewOf(output)); });
        if (spoilt == exact_.end() || hasFinding(findings, FindingCode::NonFinite)) return;
        const OpRef op = opOf(firstNonFinite_);
        findings.push_back(
            {Severity::Error, FindingCode::NonFinite,
             fmt::format("In a simulation of input {}, a NaN reaches an output. The first op to give one is {}.",
                         int{run_}, opLabel(*graph_.capture, op)),
             "That is the model's own arithmetic or its input, and no fault of a device.", run_,
             op.in(*graph_.capture).instruction});
    }

    const Graph& graph_;
    RunId run_;
    const Progress& progress_;
    const double largestHalf_ = infoOf(DType::Float16).largest;
    std::vector<bool> isHalf_;  ///< by step: a backend works in float16 there, whatever its tensors' dtype
    std::vector<ValueId> outputs_;
    std::vector<Array> exact_;
    std::vector<Overflow> overflows_;
    NodeId firstNonFinite_;
};

}  // namespace

DryRunEvidence examineDryRuns(const Study& study, std::span<const RunId> runs, const Budget& budget,
                              Progress& progress) {
    const Capture& capture = *study.capture;
    DryRunEvidence evidence;
    double work = 0;
    int leftOut = 0;
    progress.begin("Simulating the method", runs.size());
    for (const RunId run : runs) {
        progress.advance();
        if (!capture.runs[run].tensors.empty() || study.inputs(run).empty() || !evidence.reason.empty()) continue;
        if (work > budget.work()) {
            ++leftOut;
            continue;
        }
        try {
            if (capture.isPlanned && capture.planOf(capture.runs[run])->hasControlFlow())
                fail("it has branches or loops");
            const Graph graph = study.graph(run);
            DryRun dryRun(graph, run, progress);
            if (!capture.isPlanned && !dryRun.hasHalves()) continue;
            dryRun.examine(evidence);
            work += arithmeticOf(graph);
            ++evidence.runs;
        } catch (const Error& error) {
            evidence.reason = fmt::format("The method cannot be simulated: {}.", error.what());
        }
    }
    if (leftOut > 0)
        evidence.findings.push_back({Severity::Note, FindingCode::OverBudget,
                                     fmt::format("{} not simulated for overflow.",
                                                 counted(leftOut, "input") + (leftOut == 1 ? " was" : " were")),
                                     "--max-work allows more."});
    if (evidence.runs > 0) evidence.conclude();
    return evidence;
}

}  // namespace etscope
