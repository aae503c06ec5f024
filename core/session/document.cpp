#include "core/session/document.h"
#include "core/base/error.h"
#include "core/capture/trace_capture.h"
#include "core/replay/simulate.h"
#include "core/session/unrun.h"

#include <algorithm>
#include "core/compare/tokens.h"
#include "core/profile/time_profile.h"

namespace etscope {
namespace {

std::shared_ptr<const LoadedSide> loadSide(const OpenedHandle& opened, const ArtifactOptions& artifacts,
                                           std::vector<std::shared_ptr<const LoadedSide>>& known, bool forOutline,
                                           Progress& progress) {
    for (const auto& side : known) {
        if (side && side->opened == opened && side->checkout == artifacts.checkout && side->searched) return side;
    }
    const auto side = std::make_shared<LoadedSide>();
    side->opened = opened;
    side->checkout = artifacts.checkout;
    side->study = opened->study;
    // A trace is its own artifact, and an outline does not wait for it to be read as one.
    side->searched = !forOutline || side->study->capture->kind != Capture::Kind::Trace;
    if (side->searched) side->artifacts = findArtifacts(*side->study->capture, artifacts, progress);
    side->bars = runBars(*side->study->capture);
    for (const Finding& finding : opened->health.findings) {
        if (finding.severity == Severity::Error && finding.run) side->bars[*finding.run].failed = true;
    }
    return known.emplace_back(side);
}

const BackendWork* backendWorkOf(const std::shared_ptr<const LoadedSide>& side) {
    return side ? &side->artifacts.work : nullptr;
}

/// Only a trace by itself has a preview: a part of one would mislead a diagnosis.
std::vector<OpenedHandle> previewOf(const Setup& setup, Progress& progress) {
    CaptureHandle part = setup.kind == Comparison::Kind::Bundled ? previewTrace(setup.target, progress) : nullptr;
    if (!part) return {};
    const StudyHandle study = makeStudy(std::move(part), progress);
    return {std::make_shared<const OpenedCapture>(OpenedCapture{setup.target, study, checkHealth(*study, progress)})};
}

}  // namespace

LoadedSide::Kept& LoadedSide::keptFor(RunId run, const Progress& progress) const {
    constexpr std::size_t most = 4;
    if (const auto found = std::ranges::find(graphs_, run, &Kept::run); found != graphs_.end()) return *found;
    auto graph = std::make_shared<const Graph>(study->graph(run, Study::Detail::Data, Partitions::Expanded, progress));
    if (graphs_.size() == most) graphs_.erase(graphs_.begin());
    return graphs_.emplace_back(Kept{run, std::move(graph)});
}

std::shared_ptr<const Graph> LoadedSide::graph(RunId run, const Progress& progress) const {
    const std::scoped_lock lock(mutex_);
    return keptFor(run, progress).logged;
}

std::shared_ptr<const Graph> LoadedSide::simulated(RunId run, const std::vector<ValueId>& wanted, const Budget& budget,
                                                   const Progress& progress) const {
    std::unique_lock lock(mutex_);
    const Kept before = keptFor(run, progress);
    if (before.simulated && std::ranges::all_of(wanted, [&](ValueId value) {
            const Value& known = before.simulated->values[value];
            return known.tensor.hasData() || known.constant || std::ranges::count(before.tried, value) > 0;
        }))
        return before.simulated;
    lock.unlock();
    const auto filled = std::make_shared<Graph>(*before.logged);
    simulate(*filled, budget, progress, wanted);
    lock.lock();
    // Simulated tensors take memory, so those of one run are kept.
    for (Kept& each : graphs_) each.simulated.reset();
    keptFor(run, progress) = {run, before.logged, filled, wanted};
    return filled;
}

Document::Document(Analysis analysed, std::array<std::shared_ptr<const LoadedSide>, 2> loaded)
    : analysis(std::move(analysed)),
      sides(std::move(loaded)),
      rows(diagnosis, {backendWorkOf(sides[Reference]), backendWorkOf(sides[Target])}) {
    if (!setup.rules.empty() && !isOutline()) ruling = diagnosis.ruling;
    const auto add = [&](const Finding& finding, std::optional<Side> side) {
        const auto same = std::ranges::find(findings, finding.message, &Finding::message);
        if (same == findings.end() || (finding.severity != Severity::Note && same->side != side)) {
            findings.emplace_back(finding).side = side;
        } else if (!finding.instruction) {
            same->side.reset();
        }
    };
    for (const Finding& finding : diagnosis.allFindings)
        add(finding, diagnosis.reference ? finding.side : std::optional(Target));
    for (const Side side : {Target, Reference}) {
        if (!sides[side] || !sides[side]->ran()) continue;
        for (const Finding& finding : sides[side]->artifacts.findings) add(finding, side);
    }
    std::ranges::stable_sort(findings, std::greater(), &Finding::severity);
}

bool Document::isTimed() const {
    const auto isEmulated = [&](Side side) { return rows.capture(side) && rows.capture(side)->isEmulated(); };
    if (std::ranges::any_of(bothSides, isEmulated)) return false;
    return std::ranges::any_of(bothSides, [&](Side side) {
        return rows.capture(side) && std::ranges::any_of(rows.capture(side)->runs, &Run::isTimed);
    });
}

int Document::rowOf(const Finding& finding) const {
    const Capture* capture = finding.side && finding.instruction ? rows.capture(*finding.side) : nullptr;
    return capture ? rows.find(*finding.side, capture->runs[finding.run.value_or(0)].method, *finding.instruction) : -1;
}

int Document::answer() const {
    // With nothing run, an op with weights has the most to show.
    const auto weighty = std::ranges::find_if(rows, [&](const OpRow& row) {
        return !ran() && row.kind == OpRow::Kind::Op && row.side() == Target &&
               ruleOf(nameOf(target(), row.ops[Target])).is(Trait::Product);
    });
    const auto cyclesInside = [](const OpRow& row) { return row.partition >= 0 && row.cycles > 0 ? row.cycles : 0; };
    const auto costliest = std::ranges::max_element(rows, {}, cyclesInside);
    if (!ran() && costliest != rows.end() && cyclesInside(*costliest) > 0 && diagnosis.suspects.empty())
        return static_cast<int>(costliest - rows.begin());
    if (weighty != rows.end() && diagnosis.suspects.empty()) return static_cast<int>(weighty - rows.begin());
    return rows.answer();
}

RunIds Document::runsOf(int row) const {
    if (diagnosis.kind == Comparison::Kind::Bundled && diagnosis.focus.op.exists() && row == answer())
        return {RunId(), diagnosis.focus.op.run};
    RunIds runs = row < 0 ? RunIds() : RunIds{rows[row].ops[Reference].run, rows[row].ops[Target].run};
    if (row >= 0 && rows[row].suspect && rows[row].suspect->op.run != runs[Target])
        runs = {RunId(), rows[row].suspect->op.run};
    for (const RunPair& pair : diagnosis.runs) {
        if ((!runs[Reference] || runs[Reference] == pair.reference) && (!runs[Target] || runs[Target] == pair.target))
            return {pair.reference, pair.target};
    }
    return {runs[Reference], runs[Target] ? runs[Target] : RunId(0)};
}

RunId Document::openingRun(int row) const {
    const Generation generation(diagnosis, diagnosis.suspectRun());
    const RunId step = generation.answer < 0 ? RunId() : generation.steps[generation.answer].runs->target;
    return occursIn(row, step) ? step : runsOf(row)[Target];
}

bool Document::occursIn(int row, RunId run) const {
    const auto pair = std::ranges::find(diagnosis.runs, run, &RunPair::target);
    if (row < 0 || pair == diagnosis.runs.end()) return false;
    if (rows[row].weight) return true;
    if (target().runs[run].method != target().runs[runsOf(row)[Target]].method) return false;
    if (rows[row].kind == OpRow::Kind::Output) return true;
    const Side side = rows[row].side();
    const Step& own = rows[row].ops[side].in(*rows.capture(side));
    return std::ranges::any_of(
        rows.capture(side)->runs[side == Target ? run : pair->reference].steps,
        [&](const Step& step) { return step.instruction == own.instruction && step.occurrence == own.occurrence; });
}

RunIds Document::typicalRunsOf(int row) const {
    RunIds runs = runsOf(row);
    for (const Side side : bothSides) {
        if (!runs[side] || !sides[side] || (side == Target ? setup.options.targetRun : setup.options.referenceRun) ||
            sides[side]->bars[runs[side]].failed)
            continue;
        const SpillVector<Run>& all = rows.capture(side)->runs;
        std::vector<int> alike = steadyRuns(*rows.capture(side), all[runs[side]]);
        std::erase_if(alike, [&](int run) { return all[run].structure != all[runs[side]].structure; });
        std::ranges::stable_sort(alike, {}, [&](int run) { return all[run].duration(); });
        if (!alike.empty()) runs[side] = RunId(alike[(alike.size() - 1) / 2]);
    }
    return runs;
}

DocumentHandle loadDocument(const Setup& setup, const DocumentHandle& previous, Progress& progress,
                            const ArtifactOptions& artifacts, bool mayOutline) {
    Setup wanted = setup;
    wanted.options.keepReplayed = true;
    wanted.options.thorough = setup.kind == Comparison::Kind::Bundled;
    AnalysisStart start{.mayOutline = mayOutline, .needsRuns = true};
    if (!previous && mayOutline) start.opened = previewOf(setup, progress);
    if (previous && previous->ran() && !previous->target().isPreview) start.previous = &previous->analysis;
    Analysis analysis;
    try {
        analysis = analyse(wanted, start, progress);
    } catch (const Error&) {
        if (DocumentHandle unrun = loadUnrun(setup, artifacts, progress)) return unrun;
        throw;
    }
    analysis.setup = setup;
    std::vector<std::shared_ptr<const LoadedSide>> known;
    if (previous) known.assign(previous->sides.begin(), previous->sides.end());
    std::array<std::shared_ptr<const LoadedSide>, 2> sides;
    if (analysis.diagnosis.reference)
        sides[Reference] =
            loadSide(analysis.sides[Reference], artifacts, known, analysis.diagnosis.options.outputsOnly, progress);
    sides[Target] =
        loadSide(analysis.sides[Target], artifacts, known, analysis.diagnosis.options.outputsOnly, progress);
    return std::make_shared<const Document>(std::move(analysis), sides);
}

}  // namespace etscope
