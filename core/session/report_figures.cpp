#include "core/session/report_figures.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/session/quantisers.h"

namespace etscope {
namespace {

/// Finds an op in another run. The result does not exist if the op did not run there.
OpRef sameOpInRun(const Capture& capture, OpRef op, RunId run) {
    const Step& own = op.in(capture);
    const SpillVector<Step>& steps = capture.runs[run].steps;
    const auto found = std::ranges::find_if(steps, [&](const Step& step) {
        return step.instruction == own.instruction && step.occurrence == own.occurrence;
    });
    return found == steps.end() ? OpRef() : OpRef{run, static_cast<int>(found - steps.begin()), op.inner};
}

}  // namespace

ReportedFault faultAsSelected(ReportedFault fault, const Selection& selection) {
    Suspect& suspect = fault.suspect;
    const Side side = suspect.inReference ? Reference : Target;
    const RunId run = selection.runs[side];
    if (!run || selection.tensors.empty() || !selection.tensors[0].tensors.diff.compared()) return fault;
    const TensorChoice& shown = selection.tensors[0];
    if (run != suspect.op.run) {
        const OpRef op = sameOpInRun(*selection.document->rows.capture(side), suspect.op, run);
        // A quantiser's reproducer takes only the scales from its tensors, and those are the same in every run.
        const bool needsNoValues = suspect.basis == Suspect::Basis::Simulation && suspect.tensors.target.quantisation();
        if (!op.exists() || (!needsNoValues && !selection.figures)) return fault;
        suspect.op = op;
        if (!needsNoValues) {
            suspect.tensors = *selection.figures;
            const bool isReplayed = selection.document->diagnosis.kind == Comparison::Kind::Replay;
            suspect.basis = isReplayed ? Suspect::Basis::Replay : Suspect::Basis::Growth;
        }
    }
    fault.shown = shown.tensors;
    fault.against = shown.referenceName;
    return fault;
}

std::vector<Section> compilerFiguresOf(const Document& document, OpRef op) {
    if (!op.exists()) return {};
    const Artifacts& artifacts = document.sides[Target]->artifacts;
    std::vector<Section> figures;
    for (const ArtifactLink* link : artifacts.linksOf(op.id(document.target()))) {
        const Artifact& artifact = artifacts.items[link->artifact];
        const bool isTosa = artifact.as<TosaGraph>() != nullptr;
        const bool isVela = artifact.as<VelaDatabase>() || artifact.as<std::vector<VelaLayer>>();
        const std::string title = isTosa ? "Its TOSA operators" : "Its layers in Vela";
        const bool isOfWholePartition = op.inner && !link->inner;
        if ((!isTosa && !isVela) || isOfWholePartition || std::ranges::count(figures, title, &Section::title) > 0)
            continue;
        const std::vector<Section>& sections = link->sections.empty() ? artifact.sections : link->sections;
        const auto rows = std::ranges::find(sections, isTosa ? "Operators" : "Layers", &Section::title);
        if (rows == sections.end() || rows->table.rows.empty()) continue;
        figures.push_back({title, rows->table,
                           joinSentences({"Cycles are Vela's estimates.",
                                          link->exact ? "" : "That these belong to this op is inferred."})});
    }
    return figures;
}

const Artifact* traceArtifactOf(const Document& document, Side side) {
    const Capture* capture = document.rows.capture(side);
    if (!capture || capture->kind != Capture::Kind::Trace || !document.sides[side]) return nullptr;
    const std::vector<Artifact>& items = document.sides[side]->artifacts.items;
    const auto found = std::ranges::find_if(items, [](const Artifact& item) { return item.as<GpuTrace>() != nullptr; });
    return found == items.end() ? nullptr : &*found;
}

bool quantisersDissent(const Document& document) {
    const auto report = knownQuantisers(document);
    const std::vector<Suspect>& suspects = document.diagnosis.suspects;
    if (!report || report->layers.empty() || !report->layers[0].cause || suspects.empty()) return false;
    return suspects[0].basis != Suspect::Basis::Simulation || layerToCure(document, *report) != report->layers.data();
}

}  // namespace etscope
