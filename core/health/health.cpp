#include "core/health/health.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/capture/backend_table.h"
#include "core/formats/executorch/op_name.h"
#include "core/health/caches.h"
#include "core/health/checks.h"
#include "core/program/loading.h"
#include "core/tensor/summary.h"

namespace etscope {
namespace {

void checkCompletion(const Capture& capture, int index, Findings& findings) {
    const Run& run = capture.runs[index];
    if (run.complete || run.interrupted) return;
    findings.push_back(
        {Severity::Error, FindingCode::IncompleteRun,
         fmt::format(
             "Run {} stopped at {}, which most likely failed. What that op logged means nothing, and is not shown.",
             index, describeStep(capture, run, static_cast<int>(run.steps.size()) - 1)),
         "The runtime's log gives the kernel's error.", index, run.steps.back().instruction});
}

void checkConstantOutputs(const Graph& graph, int run, Findings& findings) {
    constexpr int fewestAlikeElements = 4;
    const std::span<const Tensor> outputs = graph.run->outputs;
    for (std::size_t i = 0; i < graph.capture->ownOutputsOf(*graph.run); ++i) {
        // Labels and masks are often all alike, and some outputs are constants by design.
        const bool byDesign =
            i < graph.outputs.size() && graph.outputs[i] >= 0 && graph.values[graph.outputs[i]].constant;
        if (!outputs[i].hasData() || outputs[i].count() < fewestAlikeElements || byDesign ||
            (!isFloat(outputs[i].dtype()) && sizeOf(outputs[i].dtype()) > 2) || outputs[i].dtype() == DType::Bool)
            continue;
        const TensorSummary summary = summarise(outputs[i]);
        if (summary.min != summary.max || summary.nans + summary.infs > 0) continue;
        findings.push_back({Severity::Warning, FindingCode::ConstantOutput,
                            fmt::format("In run {}, all {} elements of output {} are {}.", run,
                                        grouped(outputs[i].count()), i, outputs[i].textAt(0)),
                            "Check that the inputs were set and that the weights were loaded.", run});
    }
}

void checkWhatWasLogged(const Capture& capture, Findings& findings) {
    const auto any = [&](auto test) { return std::any_of(capture.runs.begin(), capture.runs.end(), test); };
    if (capture.runs.empty() || capture.kind != Capture::Kind::Dump || capture.files.dump.empty() ||
        (capture.recovered && capture.whyNoData()))
        return;
    const std::string fix = "Record with a debug buffer and the debug level kIntermediateOutputs.";
    if (!any([](const Run& run) { return run.hasValues(); })) {
        findings.push_back({Severity::Note, FindingCode::NoTensors, "The dump holds timings but no tensors.", fix});
    } else if (!any([](const Run& run) { return !run.tensors.empty(); })) {
        findings.push_back(
            {Severity::Note, FindingCode::NoIntermediates,
             "The dump holds the program's outputs but no other tensors, so only a simulation can trace an error.",
             fix});
    } else if (!capture.timingPass && !capture.isEmulated()) {
        findings.push_back({Severity::Note, FindingCode::LoggingOverhead,
                            "Times include the copying of logged tensors, so these runs are slower than real ones.",
                            "For timing, record again without tensors."});
    }
    if (!any([](const Run& run) { return run.end > run.start; }) &&
        any([](const Run& run) { return !run.events.empty(); })) {
        findings.push_back({Severity::Warning, FindingCode::StoppedClock,
                            "Every event has the same time: the platform has no working clock.",
                            "Implement et_pal_current_ticks, or enable the cycle counter."});
    }
}

/// Only a compiled graph or an ETRecord says where a delegate call's inputs end and its outputs begin.
void checkArgumentSplit(const Capture& capture, Findings& findings) {
    constexpr int mostRunsChecked = 8;
    for (const Run& run : std::span(capture.runs).first(std::min<std::size_t>(capture.runs.size(), mostRunsChecked))) {
        const MethodInfo* method = capture.methodOf(run);
        const auto inDoubt = std::ranges::find_if(run.steps, [](const Step& step) {
            return step.kind == OpKind::Delegate && step.inputCount + step.outputCount > 2;
        });
        if (inDoubt == run.steps.end() || (method && method->outputCountsKnown)) continue;
        return findings.push_back({Severity::Note, FindingCode::OutputsGuessed,
                                   "Which of a delegate call's arguments are outputs is inferred.",
                                   "An ETRecord states it.", std::nullopt, inDoubt->instruction});
    }
}

/// A finding that many runs share is listed for the first few.
void limitRepeats(Findings& findings) {
    constexpr int most = 12;
    std::map<FindingCode, int> seen;
    std::erase_if(findings, [&](const Finding& finding) { return ++seen[finding.code] > most; });
    for (const auto& [code, count] : seen) {
        if (count > most)
            findings.push_back(
                {Severity::Note, FindingCode::MoreFindings,
                 fmt::format("{} more findings of the kind {} are not listed.", count - most, nameOf(code))});
    }
}

}  // namespace

std::string describeStep(const Capture& capture, const Run& run, int step) {
    if (capture.kind == Capture::Kind::Tensors) return capture.nameOf(run.steps[step]);
    return fmt::format("#{} {}", run.steps[step].instruction, withoutNamespace(capture.nameOf(run.steps[step])));
}

void checkPartitions(const Capture& capture, Findings& findings) {
    std::set<std::pair<int, std::string>> reported;
    for (const Run& run : capture.runs) {
        if (run.tensors.empty() || !run.backendTensors.empty() ||
            (capture.methodOf(run) && capture.methodOf(run)->ownOutputs))
            continue;
        const MethodInfo* method = capture.methodOf(run);
        for (int index = 0; index < std::ssize(run.steps); ++index) {
            const Step& step = run.steps[index];
            if (step.kind != OpKind::Delegate) continue;
            const std::string& backend = capture.nameOf(step);
            std::vector<std::string> ops;
            const bool listed =
                method && (method->origins.contains(step.instruction) || method->compiledAt(step.instruction));
            for (const std::string& op : workInside(capture, {run.method, step.instruction}))
                ops.emplace_back(baseName(op));
            if ((listed && ops.size() <= 2) ||
                !reported.emplace(run.method, listed ? std::to_string(step.instruction) : backend).second)
                continue;
            findings.push_back(
                {Severity::Note, FindingCode::OpaquePartition,
                 listed
                     ? fmt::format("{} logged no tensors inside. It holds {}: {}.", describeStep(capture, run, index),
                                   counted(std::ssize(ops), "op"), joinSome(ops, 8))
                     : fmt::format("{} logged no tensors inside. An ETRecord would list the ops that it holds.",
                                   describeStep(capture, run, index)),
                 backendOf(backend).graphs == Backend::Graphs::None
                     ? "To see inside, export it again with the taps of etscope.record."
                     : "To see inside, run the program that `etscope tap` writes, or let `etscope bisect` find the op.",
                 std::nullopt, step.instruction});
        }
    }
}

Health checkHealth(const Study& study, Progress& progress) {
    const Capture& capture = *study.capture;
    Health health{capture.findings};
    std::ranges::move(explainLog(capture, capture.request.log), std::back_inserter(health.findings));
    std::ranges::move(checkRuntimes(capture, capture.request.runtimes), std::back_inserter(health.findings));
    checkBundledInputs(capture, health.findings);
    // The bundle is then wrong for the runtime's own loader, but these runs were fed in another way.
    if (std::ranges::any_of(study.cases, &CaseChoice::storedContiguous)) {
        for (Finding& finding : health.findings) {
            if (finding.code != FindingCode::InputLayout) continue;
            finding.severity = Severity::Note;
            finding.message += " Here the runs had the right order, so they did not load it from the bundle.";
        }
    }
    std::set<int> methods;
    RepeatCheck repeats(study);
    CacheCheck caches(study);
    progress.begin("Checking the runs", capture.runs.size());
    for (RunId run(0); run < std::ssize(capture.runs); ++run) {
        progress.advance();
        checkCompletion(capture, run, health.findings);
        if (!capture.runs[run].hasValues() || capture.files.mainRole == "data") continue;
        const Graph graph = study.graph(run, Study::Detail::Calls);
        if (methods.insert(capture.runs[run].method).second) {
            checkInitialState(graph, health.findings);
            checkSharedBuffers(graph, health.findings);
        }
        checkNonFinite(graph, run, health.findings);
        checkConstantOutputs(graph, run, health.findings);
        caches.add(graph, run, health.findings);
        repeats.add(graph, run);
    }
    repeats.report(health);
    checkWhatWasLogged(capture, health.findings);
    checkPartitions(capture, health.findings);
    checkArgumentSplit(capture, health.findings);
    limitRepeats(health.findings);
    return health;
}

}  // namespace etscope
