#include "core/session/report_content.h"

#include <algorithm>
#include <numeric>

#include "core/base/text.h"
#include "core/report/explorer.h"
#include "core/report/wording.h"
#include "core/session/profiles.h"
#include "core/session/quantisers.h"
#include "core/session/report_figures.h"
#include "core/session/summary.h"
#include "core/session/timeline_runs.h"

namespace etscope {
namespace {

// These keep report.html to a few megabytes.
constexpr std::size_t mostExploredOps = 4000;
constexpr std::size_t mostLaneSlices = 2000;
constexpr int mostLaneDepth = 6;

MarkedOp markedOpOf(const Document& document, const Conclusion& conclusion) {
    const int marked = document.rows.find(conclusion.suspect);
    if (marked < 0) return {};
    const OpRow& row = document.rows[marked];
    // A weight stands for the op that reads it, whose figures are not the weight's.
    const int op = row.weight ? document.rows.find(Target, row.weight->reader) : marked;
    return {row.side(), row.ops[row.side()], op < 0 ? nullptr : document.rows[op].tensors, conclusion.reason};
}

std::optional<ExploredTensor> exploredTensorOf(const SelectionHandle& selection, const Progress& progress) {
    const DocumentHandle& document = selection->document;
    if (selection->tensors.empty()) return std::nullopt;
    const TensorChoice& choice = selection->tensors[0];
    const TensorPair& pair = choice.tensors;
    std::optional<ReducedTensor> reduced = reduceTensor(pair.reference, pair.target, progress);
    if (!reduced) return std::nullopt;
    const auto marked = [](const std::string& name, const Tensor& tensor) {
        return name + (tensor.isSimulated() ? " (simulated)" : "");
    };
    const Capture& shown = *document->rows.capture(choice.ofReference ? Reference : selection->op().side());
    return ExploredTensor{fmt::format("{}: {}, {}. {}", selection->op().label(), choice.name, pair.target.describe(),
                                      sidesSentence(*document, selection->runs)),
                          {marked(choice.referenceName, pair.reference), marked(shown.label, pair.target)},
                          std::move(*reduced)};
}

/// Keeps the suspects and the longest. Returns whether any was left out.
bool thinLane(ExploredLane& lane) {
    if (lane.slices.size() <= mostLaneSlices) return false;
    std::ranges::stable_sort(lane.slices, std::greater(),
                             [](const ExploredLane::Slice& slice) { return std::pair(slice.suspect, slice.duration); });
    lane.slices.resize(mostLaneSlices);
    return true;
}

/// One lane for the instructions of a run, and one for each depth of its backends' events.
void addExploredLanes(Explorer& explorer, const Document& document, Side side, RunId id) {
    const Capture& capture = *document.rows.capture(side);
    const Run& run = capture.runs[id];
    const std::optional<double> scale = tickRatio(capture.timeUnit, explorer.unit);
    if (!scale || !run.isTimed()) return;
    const std::int64_t origin = run.executeEvent >= 0 ? run.events[run.executeEvent].start : run.start;
    std::map<std::pair<Track, int>, ExploredLane> lanes;
    for (int index = 0; index < std::ssize(run.events); ++index) {
        const Event& event = run.events[index];
        const bool isStep = event.step >= 0 && run.steps[event.step].event == index;
        const bool isBackends = event.track == Track::Backend || event.track == Track::Device;
        if (!isStep && (!isBackends || event.depth > mostLaneDepth)) continue;
        const InnerId inner = isStep ? InnerId() : document.rows.opOfEvent(side, run, index);
        const int found = event.step >= 0 && (isStep || inner) ? document.rows.find(side, {id, event.step, inner}) : -1;
        const OpRow* row = found < 0 ? nullptr : &document.rows[found];
        const bool isAtFault = row && row->suspect && row->suspect->inReference == (side == Reference);
        const std::string own = printable(capture.names[event.name]);
        std::vector<std::string> places = {row && inner ? own : "", row ? placeOf(row->source) : ""};
        std::erase(places, "");
        lanes[isStep ? std::pair(Track::Host, 0) : std::pair<Track, int>(event.track, event.depth)].slices.push_back(
            {row ? opLabel(capture, OpRef{id, event.step, inner}) : own, join(places, "\n"),
             *scale * static_cast<double>(event.start - origin), *scale * static_cast<double>(event.duration()),
             isAtFault});
    }
    for (auto& [place, lane] : lanes) {
        lane.name = fmt::format("{} {}, run {}{}{}", side == Target ? "Target" : "Reference", capture.label, id,
                                place.first == Track::Host ? "" : ": the backends' events",
                                thinLane(lane) ? fmt::format(" (the longest {})", mostLaneSlices) : "");
        lane.side = side;
        lane.duration = *scale * static_cast<double>(run.duration());
        explorer.lanes.push_back(std::move(lane));
    }
}

/// The rows that a report lists, in their order: all if they fit, and else the worst and the slowest.
std::vector<int> exploredRowsOf(const OpRows& rows) {
    std::vector<int> chosen(rows.size());
    std::iota(chosen.begin(), chosen.end(), 0);
    if (chosen.size() <= mostExploredOps) return chosen;
    std::ranges::stable_sort(chosen, [&](int a, int b) { return isWorse(rows[a], rows[b]); });
    std::ranges::stable_sort(chosen.begin() + mostExploredOps / 2, chosen.end(), std::greater(),
                             [&](int row) { return std::fmax(rows[row].time[Target], 0); });
    chosen.resize(mostExploredOps);
    std::ranges::sort(chosen);
    return chosen;
}

TableCell exploredChangeOf(const TimeChange& time) {
    if (std::isnan(time.change)) return {};
    if (time.verdict == TimeChange::Verdict::NoMeasurableChange) return {"not measurable", 0};
    const bool isUnsure = time.verdict == TimeChange::Verdict::TooFewRuns;
    return {formatChange(time.change) + (isUnsure ? " (few runs)" : ""), time.change};
}

TableRow exploredRowOf(const Document& document, int index) {
    const OpRow& row = document.rows[index];
    const bool isTrace = document.target().kind == Capture::Kind::Trace;
    TableCell time;
    if (const double ticks = row.time[row.side()]; !std::isnan(ticks) && document.isTimed())
        time = {formatTicks(ticks, document.rows.capture(row.side())->timeUnit), ticks};
    const TableCell change = row.timeGroup ? exploredChangeOf(row.timeGroup->time) : TableCell();
    TableCell snr;
    if (row.tensors && row.tensors->diff.compared()) {
        snr = {(row.isSimulated() ? "≈ " : "") + formatSnr(row.tensors->diff),
               std::isnan(row.decibels()) ? -INFINITY : row.decibels()};
    }
    return {TableCell(row.label(), index),
            placeOf(row.source),
            isTrace ? "" : row.backend,
            row.tensors && row.tensors->target.isKnown() ? row.tensors->target.describe() : "",
            resultOf(row, document.diagnosis),
            snr,
            row.calls > 0 ? TableCell(grouped(row.calls), static_cast<double>(row.calls)) : TableCell(),
            time,
            change};
}

void addExploredRows(Explorer& explorer, const Document& document) {
    explorer.ops.headings = {"Op",   "Where",  "Runs on", "Tensor",         "Result",
                             ">SNR", ">Calls", ">Time",   ">Change in time"};
    bool isSimulated = false;
    for (const int row : exploredRowsOf(document.rows)) {
        if (document.rows[row].suspect) explorer.suspects.push_back(explorer.ops.rows.size());
        explorer.ops.rows.push_back(exploredRowOf(document, row));
        isSimulated = isSimulated || document.rows[row].isSimulated();
    }
    const bool isCut = std::ssize(explorer.ops.rows) < document.rows.size();
    const bool hasErrors = std::ranges::any_of(document.rows, [](const OpRow& row) { return row.tensors != nullptr; });
    const char* times =
        document.target().kind == Capture::Kind::Trace ? "Times are totals over all calls." : "Times are medians.";
    explorer.opsNote = joinSentences(
        {isCut ? fmt::format("These are the worst and the slowest {} of {}.", mostExploredOps, document.rows.size())
               : "",
         hasErrors && document.diagnosis.runs.size() > 1 ? "Each op's result and SNR are those of its worst run." : "",
         isSimulated ? "A figure with ≈ is simulated." : "", document.isTimed() ? times : ""});
}

Explorer explorerOf(const DocumentHandle& document, const SelectionHandle& selection, const Progress& progress) {
    const Capture& target = document->target();
    Explorer explorer{.unit = target.timeUnit};
    if (selection) explorer.tensor = exploredTensorOf(selection, progress);
    if (document->ran() && document->isTimed()) {
        const RunIds runs = selection ? timelineRuns(*document, selection->row, selection->runs[Target])
                                      : timelineRuns(*document, -1, {});
        for (const Side side : bothSides) {
            if (document->rows.capture(side) && runs[side]) addExploredLanes(explorer, *document, side, runs[side]);
        }
        if (!target.knowsTimeUnit()) explorer.timelineNote = "The time unit is assumed.";
    }
    addExploredRows(explorer, *document);
    return explorer;
}

bool isSlowdown(const Document& document) {
    return hasProfile(document) && std::ranges::any_of(document.diagnosis.times, [](const TimeComparison& time) {
               return time.whole.verdict == TimeChange::Verdict::Slower;
           });
}

/// The op of the layer that slowed down most; with no reference, that of the slowest.
OpRef costliestOp(const Document& document, const ProfileReport& report) {
    if (report.profiles.empty() || report.profiles[0].layers.empty()) return {};
    const TimeProfile& profile = report.profiles[0];
    int layer = 0;
    if (const ProfileChange* change = report.changeOf(profile)) {
        const bool slowed = !change->layers.empty() && change->layers[0].growth() > 0;
        layer = slowed ? change->layers[0].layers[Target] : -1;
    }
    if (layer < 0) return {};
    const OpId op = profile.layers[layer].op;
    const int row = document.rows.find(Target, op.method, op.instruction, 0, op.inner);
    return row < 0 ? OpRef() : document.rows[row].ops[Target];
}

void addArtifactFigures(ReportContent& content, const Document& document) {
    if (!content.fault || !content.fault->suspect.inReference)
        content.opFigures = compilerFiguresOf(document, content.fault ? content.fault->suspect.op : content.subject);
    for (const Side side : bothSides) {
        const Artifact* trace = traceArtifactOf(document, side);
        if (!trace) continue;
        content.tracedDevices[side] = trace->as<GpuTrace>()->device;
        if (side == Target) content.traceTotals = trace->sections;
    }
}

}  // namespace

int reportedRow(const Document& document, const Conclusion& conclusion, const std::string& asked) {
    if (const int marked = document.rows.find(conclusion.suspect); marked >= 0) return marked;
    const int row = document.diagnosis.suspects.empty() ? document.rows.find(asked) : -1;
    return row >= 0 ? row : document.answer();
}

ReportContent gatherReport(const DocumentHandle& document, const Conclusion& conclusion, const std::string& asked,
                           Progress& progress) {
    progress.begin("Composing the report");
    const DocumentSummary summary = summaryOf(*document);
    ReportContent content{.word = summary.word,
                          .sentence = summary.sentence,
                          .isTiming = summary.isTiming,
                          .marked = markedOpOf(*document, conclusion),
                          .findings = document->findings,
                          .quantisation = knownQuantisers(*document)};
    if (isAboutSpeed(*document) || isSlowdown(*document)) {
        content.profile = profileDocument(*document);
        content.subject = costliestOp(*document, *content.profile);
    }
    if (const int row = document->rows.find(asked); row >= 0) content.subject = document->rows[row].ops[Target];
    if (!lacksReference(*document) && (document->ran() || document->diagnosis.reference))
        content.reference = referenceTitle(*document);
    content.quantisersDissent = quantisersDissent(*document);

    const int row = reportedRow(*document, conclusion, asked);
    const SelectionHandle selection =
        row < 0 ? nullptr : describeSelection(document, row, progress, document->openingRun(row));
    content.fault = reportedFault(document->diagnosis, content.marked);
    if (content.fault && selection) content.fault = faultAsSelected(*content.fault, *selection);
    content.explorer = std::make_shared<const Explorer>(explorerOf(document, selection, progress));
    addArtifactFigures(content, *document);
    return content;
}

}  // namespace etscope
