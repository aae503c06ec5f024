#include "core/session/unrun.h"

#include <fmt/core.h>

#include "core/backends/lookup.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/export_graph.h"
#include "core/program/loading.h"
#include "core/report/wording.h"
#include "core/session/planned_runs.h"
#include "core/session/profiles.h"

namespace etscope {
namespace {

/// An ETRecord's graph with each op as a step of its own, as PyTorch would run it. That gives it a dataflow to compare.
void planRecordedRun(Capture& capture, int index) {
    MethodInfo& method = capture.methods[index];
    if (!method.graph) return;
    const ExportGraph& graph = *method.graph;
    const auto described = [&](const std::string& name) {
        const auto found = graph.tensors.find(name);
        return found == graph.tensors.end() ? Tensor() : found->second;
    };
    Run run;
    run.method = index;
    run.structure = index + 1;
    std::ranges::transform(graph.inputs, std::back_inserter(run.inputs), described);
    for (int node = 0; node < std::ssize(graph.nodes); ++node) {
        const ExportNode& op = graph.nodes[node];
        if (op.outputs.empty()) continue;
        method.origins[node] = {{node}, {node}, op.source};
        run.steps.push_back({.instruction = node,
                             .name = static_cast<std::uint32_t>(capture.names.size()),
                             .firstTensor = static_cast<std::uint32_t>(run.tensors.size()),
                             .outputCount = static_cast<std::uint32_t>(op.outputs.size())});
        capture.names.push_back(op.op);
        std::ranges::transform(op.outputs, std::back_inserter(run.tensors), described);
    }
    for (const auto& [key, weight] : *capture.record->weights(method.name)) {
        if (!graph.mutated.contains(key)) capture.weights.emplace(key, weight);
    }
    capture.kind = Capture::Kind::PyTorch;
    capture.runs.push_back(std::move(run));
}

enum class Purpose { Alone, Compared, ComparedByCalls };

enum class PartitionOps { Known, Opaque };

/// Whether a method of the capture has partitions, and their ops are as `ops` says. One opaque call makes them opaque.
bool hasPartitions(const Capture& capture, PartitionOps ops) {
    return std::ranges::any_of(capture.methods, [&](const MethodInfo& method) {
        return method.plan && !method.plan->delegates.empty() &&
               method.hasOpaqueCall() == (ops == PartitionOps::Opaque);
    });
}

std::shared_ptr<const LoadedSide> unrunSide(const CaptureRequest& request, Purpose purpose,
                                            const ArtifactOptions& options, Progress& progress) {
    FoundArtifacts found;
    try {
        found = artifactsAt(request, options, progress);
    } catch (const Error&) {  // the caller has a better reason to give
        return nullptr;
    }
    const bool isModel = found.capture && found.capture->files.dump.empty() && found.capture->runs.empty() &&
                         !found.capture->damage() && (found.capture->program || found.capture->record) &&
                         std::ranges::count(found.artifacts.items, "runner-log", &Artifact::kind) == 0;
    if (!isModel && !artifactsWithoutRuns(request, options, progress)) return nullptr;
    Capture capture = isModel ? *found.capture : Capture{.request = request};
    if (!isModel) capture.label = printable((request.path / "").parent_path().filename().string());
    if (isModel && capture.methods.empty()) {
        for (const auto& method : capture.record->methods())
            capture.methods.push_back({.name = method.first, .graph = capture.record->graph(method.first)});
    }
    for (int method = 0; method < std::ssize(capture.methods); ++method) {
        if (MethodInfo& info = capture.methods[method]; purpose == Purpose::ComparedByCalls) {
            info.graph.reset();
            info.origins.clear();
            info.compiled.clear();
        }
        if (!request.method.empty() && request.method != capture.methods[method].name) continue;
        try {
            if (purpose == Purpose::Alone) {
                planRunsWithInputs(capture, method);
            } else if (capture.program) {
                planRun(capture, method);
            } else {
                planRecordedRun(capture, method);
            }
        } catch (const Error& error) {
            fail("{}: {}.", capture.files.record.string(), error.what());
        }
    }
    const StudyHandle study = plannedStudy(std::move(capture));
    const auto side = std::make_shared<LoadedSide>();
    Health health{found.artifacts.findings};
    const Capture& planned = *study->capture;
    std::ranges::move(explainLog(planned, planned.request.log), std::back_inserter(health.findings));
    std::ranges::move(checkRuntimes(planned, planned.request.runtimes), std::back_inserter(health.findings));
    side->opened = std::make_shared<const OpenedCapture>(OpenedCapture{request, study, std::move(health)});
    side->study = study;
    side->bars.resize(study->capture->runs.size());
    side->artifacts = std::move(found.artifacts);
    side->checkout = options.checkout;
    if (isModel && found.capture->program) side->program = found.capture;
    return side;
}

bool hasOps(const Capture& capture) {
    return capture.program || capture.kind == Capture::Kind::PyTorch;
}

std::string contentsOf(const Document& document) {
    std::map<std::string, std::pair<int, int>> backends;  // partitions, and the ops in them
    int kernels = 0;
    for (const OpRow& row : document.rows) {
        if (row.kind != OpRow::Kind::Op || row.side() != Target) continue;
        if (row.backend == "CPU") {
            ++kernels;
        } else if (row.partition < 0) {
            ++backends[row.backend].first;
        } else {
            ++backends[row.backend].second;
        }
    }
    std::vector<std::string> parts;
    parts.reserve(backends.size());
    for (const auto& [name, counts] : backends) {
        parts.push_back(!document.target().program
                            ? fmt::format("{} in {}", counted(counts.second, "op"), name)
                            : fmt::format("{} on {}{}", counted(counts.first, "partition"), name,
                                          counts.second > 0 ? " with " + counted(counts.second, "op") : ""));
    }
    if (hasOps(document.target())) parts.push_back(counted(kernels, "op") + " on the CPU");
    return join(parts, ", and ") + ".";
}

/// How the backends' estimates changed; empty unless both sides have some.
std::string estimatesSentences(const Document& document) {
    if (!hasProfile(document)) return {};
    const std::shared_ptr<const ProfileReport> report = profileDocument(document, {});
    std::vector<std::string> sentences;
    for (const ProfileChange& change : report->changes) {
        const std::string method = report->changes.size() > 1 ? change.target->name + ": " : "";
        sentences.push_back(method + wholeChangeSentences(change));
    }
    return joinSentences(std::move(sentences));
}

std::string structureSentences(const Document& document) {
    const Diagnosis& comparison = document.diagnosis;
    const auto alone = [&](Side side) {
        return std::ranges::count_if(document.rows,
                                     [&](const OpRow& row) { return row.unmatched && row.side() == side; });
    };
    std::vector<std::string> differences;
    for (const Side side : bothSides) {
        if (const auto ops = alone(side); ops > 0)
            differences.push_back(fmt::format("{} {} only in the {}", counted(ops, "op"), ops == 1 ? "is" : "are",
                                              side == Target ? "target" : "reference"));
    }
    if (const auto weights = std::ssize(comparison.weights); weights > 0)
        differences.push_back(counted(weights, "weight") + (weights == 1 ? " differs" : " differ"));
    const bool isOpaque = hasPartitions(document.target(), PartitionOps::Opaque) ||
                          hasPartitions(*comparison.reference->capture, PartitionOps::Opaque);
    std::string found = join(differences, ", and ") + ".";
    if (differences.empty())
        found = fmt::format("{} op has its match, and no weight was found to differ.",
                            isOpaque ? "Outside the partitions, every" : "Every");
    return joinSentences({found, comparison.suspects.empty() ? "" : blameSentence(comparison),
                          isOpaque ? "What a partition holds is compared only if both sides have an ETRecord." : ""});
}

}  // namespace

DocumentHandle loadUnrun(const Setup& setup, const ArtifactOptions& options, Progress& progress) {
    const bool two = setup.kind == Comparison::Kind::Captures;
    std::array<std::shared_ptr<const LoadedSide>, 2> sides;
    sides[Target] = unrunSide(setup.target, two ? Purpose::Compared : Purpose::Alone, options, progress);
    if (two && sides[Target]) sides[Reference] = unrunSide(*setup.reference, Purpose::Compared, options, progress);
    if (!sides[Target] || (two && !sides[Reference])) return nullptr;
    // With no values to go by, a partition whose ops are known would not be matched with one whose ops are not.
    for (const Side side : bothSides) {
        if (two && hasPartitions(*sides[side]->study->capture, PartitionOps::Known) &&
            hasPartitions(*sides[otherThan(side)]->study->capture, PartitionOps::Opaque))
            sides[side] = unrunSide(side == Target ? setup.target : *setup.reference, Purpose::ComparedByCalls, options,
                                    progress);
        if (two && !sides[side]) return nullptr;
    }
    Analysis analysis{setup, {two ? sides[Reference]->opened : nullptr, sides[Target]->opened}};
    analysis.setup.rules.clear();
    Inquiry inquiry{two ? Comparison::Kind::Captures : Comparison::Kind::Bundled,
                    two ? sides[Reference]->study : nullptr, sides[Target]->study, setup.options,
                    healthOf(analysis.sides, two)};
    if (two ? hasOps(*inquiry.reference->capture) && hasOps(*inquiry.target->capture) : bool(sides[Target]->program)) {
        // By itself a program can still show unsound quantisers, on its bundled inputs.
        inquiry.options.thorough = !two;
        if (!two) inquiry.unrun = makeStudy(sides[Target]->program, progress);
        analysis.diagnosis = examine(inquiry, nullptr, progress);
    } else {
        Comparison figures{inquiry.kind, inquiry.reference, inquiry.target, inquiry.options};
        for (RunId run(0); run < std::ssize(inquiry.target->capture->runs); ++run)
            figures.runs.push_back({.reference = two ? RunId(0) : RunId(), .target = run});
        analysis.diagnosis =
            diagnose(std::move(figures), std::make_shared<const Evidence>(Evidence{.health = inquiry.health}));
    }
    return std::make_shared<const Document>(std::move(analysis), sides);
}

std::string unrunSentence(const Document& document) {
    if (document.rows.size() == 0) return "There is no dump, so only the artifacts are shown.";
    const Diagnosis& comparison = document.diagnosis;
    const char* rest = " There is no dump, so nothing is known of values or times.";
    if (!comparison.reference && !document.target().program) return contentsOf(document) + rest;
    if (!comparison.reference) {
        const DryRunEvidence& dryRun = comparison.evidence->dryRun;
        const bool hasInputs = dryRun.looked() || !dryRun.reason.empty();
        return joinSentences(
            {contentsOf(document), outcomeSentence(comparison),
             hasInputs ? "Drop a device's outputs here to check those." : "Drop an input here to simulate it."});
    }
    if (!hasOps(*comparison.reference->capture) || !hasOps(document.target()))
        return contentsOf(document) + " To compare the two, each needs its .pte or its ETRecord." + rest;
    const std::string estimates = estimatesSentences(document);
    if (estimates.empty()) return structureSentences(document) + rest;
    return joinSentences({estimates, structureSentences(document)});
}

}  // namespace etscope
