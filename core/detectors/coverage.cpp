#include "core/detectors/coverage.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/capture/compile_specs.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {
namespace {

/// For each step, its share of the run's work. An op whose arithmetic is not known has its share of the time, and the
/// others divide the rest by their arithmetic.
std::vector<double> workShares(const Graph& graph) {
    std::vector<double> arithmetic(graph.steps.size());
    std::vector<double> time(graph.steps.size());
    std::vector<bool> known(graph.steps.size(), graph.hasDataflow);
    for (const Node& node : graph.nodes) {
        if (node.step < 0 || graph.steps[node.step].outputs.empty()) continue;
        if (node.role == Node::Role::Partition) known[node.step] = false;
        // A backend does the work on its weights once, when it loads.
        if (node.role != Node::Role::Inner || !graph.values[node.outputs[0]].constant)
            arithmetic[node.step] += arithmeticOf(graph, node);
    }
    double allTime = 0;
    double knownTime = 0;
    double knownArithmetic = 0;
    for (std::size_t step = 0; step < time.size(); ++step) {
        if (graph.steps[step].outputs.empty()) continue;
        const int event = graph.run->steps[step].event;
        time[step] = std::max(1.0, event < 0 ? 0 : static_cast<double>(graph.run->events[event].duration()));
        arithmetic[step] = std::max(1.0, arithmetic[step]);
        allTime += time[step];
        if (!known[step]) continue;
        knownTime += time[step];
        knownArithmetic += arithmetic[step];
    }
    for (std::size_t step = 0; step < time.size(); ++step) {
        if (time[step] > 0)
            time[step] = (known[step] ? knownTime * arithmetic[step] / knownArithmetic : time[step]) / allTime;
    }
    return time;
}

}  // namespace

std::string ReplayCoverage::workText() const {
    // A small share keeps its digits, and a sum of shares may be a rounding short of 1.
    constexpr double small = 0.1;
    constexpr double rounding = 1e-9;
    return formatPercent(work < small ? work : std::floor(100 * work + rounding) / 100);
}

std::string CoverageTally::remedyForOutputs(const Graph& graph, RunId run) const {
    const Capture& capture = *study_.capture;
    const MethodInfo& method = *capture.methodOf(capture.runs[run]);
    const CaseChoice& choice = study_.cases[run];
    if (study_.inputs(run).empty()) return "Give the method's inputs with --input.";
    if (hasFinding(capture.findings, FindingCode::MissingWeights)) return "Name the file with the weights with --data.";
    if (method.hasOpaqueCall())
        return "Put the ETRecord beside the program, so that the delegate calls can be simulated.";
    if (capture.givenInputs.empty() && !graph.run->hasLoggedInputs() && choice.isGuess() &&
        choice.basis != CaseChoice::Basis::Outputs)
        return fmt::format("If the run had the bundled inputs, --case {} would settle it.", choice.index.value_or(0));
    if (!graph.flow->state.empty())
        return "Give every run since the method was loaded, in order, and run the program that `etscope tap` writes.";
    return "Make inner values into outputs with `etscope tap`, and run that program.";
}

std::string CoverageTally::remedyFor(const Graph& graph, RunId run, int step) const {
    const StepPorts& ports = graph.steps[step];
    const auto any = [&](auto test) {
        return std::ranges::any_of(ports.inputs,
                                   [&](ValueId input) { return test(graph.values[graph.flow->viewSource(input)]); });
    };
    if (const Delegate* delegate = graph.capture->delegateOf(*graph.run, graph.run->steps[step]);
        delegate && quantisesItsWeights(*delegate))
        return "Quantise the weights in PyTorch, not by a compile spec, so that the ETRecord has them.";
    if (!graph.hasDataflow) return "Put the program (.pte) beside the dump.";
    if (graph.run->hasOnlyOutputs() && !graph.capture->whyNoData()) return remedyForOutputs(graph, run);
    if (graph.run->tensors.empty()) return "Record with a debug buffer and the debug level kIntermediateOutputs.";
    if (const Finding* finding = graph.capture->whyNoData(); finding && !graph.isLogged(ports.outputs[0]))
        return finding->fix;
    if (!ports.whyOpaque.empty() && !graph.capture->record) {
        const bool damaged = hasFinding(graph.capture->findings, FindingCode::DamagedRecord);
        return damaged ? "Copy the damaged ETRecord again, so that the delegate calls can be simulated."
                       : "Put the ETRecord beside the dump, so that the delegate calls can be simulated.";
    }
    if (any([](const Value& value) { return value.origin == Value::Origin::Input && !value.tensor.hasData(); })) {
        const std::optional<int>& guess = study_.cases[run].index;
        if (guess)
            return fmt::format(
                "If the run had the bundled inputs, its first op may be badly wrong: --case {} would settle it.",
                *guess);
        return graph.capture->bundle ? "Say which bundled case ran with --case, or give the inputs with --input."
                                     : "Give the method's inputs with --input.";
    }
    if (any([](const Value& value) { return value.origin == Value::Origin::State; }))
        return "Record from the first run after the method is loaded.";
    if (any([](const Value& value) { return value.origin == Value::Origin::Constant && !value.tensor.hasData(); }))
        return "Name the file with the weights with --data.";
    return "Compare with what PyTorch computes (etscope.record_pytorch) for the rest.";
}

void CoverageTally::add(const Graph& graph, RunId run, const std::vector<StepReplay>& replayed) {
    const std::vector<double> shares = workShares(graph);
    for (int step = 0; step < std::ssize(replayed); ++step) {
        if (graph.steps[step].outputs.empty() || replayed[step].isIdle) continue;
        OpKey key = keyOf(*study_.capture, {run, step});
        std::get<2>(key) = 0;  // the turns of a loop are one op
        std::optional<SkippedOp>& skipped = ops_[key];
        ++allOps_;
        allWork_ += shares[step];
        if (replayed[step].verdict != StepReplay::Verdict::NotReplayed) {
            ++judgedOps_;
            judgedWork_ += shares[step] * replayed[step].share;
            continue;
        }
        if (!skipped) skipped = SkippedOp{{run, step}, replayed[step].reason};
        remedies_[remedyFor(graph, run, step)] += shares[step];
    }
}

ReplayCoverage CoverageTally::result() const {
    ReplayCoverage coverage;
    for (const auto& entry : ops_) {
        if (entry.second) coverage.skipped.push_back(*entry.second);
    }
    coverage.total = static_cast<int>(ops_.size());
    coverage.replayed = coverage.total - static_cast<int>(coverage.skipped.size());
    if (ops_.empty()) return coverage;
    coverage.ops = judgedOps_ / allOps_;
    coverage.work = judgedWork_ / allWork_;
    const auto best = std::ranges::max_element(remedies_, {}, [](const auto& entry) { return entry.second; });
    if (best != remedies_.end()) coverage.remedy = best->first;
    return coverage;
}

}  // namespace etscope
