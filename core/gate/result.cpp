#include "core/gate/result.h"

#include <fmt/core.h>

#include <list>
#include <numbers>

#include "core/backends/artifacts.h"
#include "core/base/text.h"
#include "core/report/bug_report.h"
#include "core/report/wording.h"
#include "core/session/blame.h"

namespace etscope {
namespace {

double snrOfDiff(const TensorDiff& diff) {
    if (!diff.compared()) return NAN;
    if (diff.nonFiniteMismatches > 0) return -INFINITY;
    return diff.maxAbs == 0 ? INFINITY : diff.snrDb;
}

/// The name that an op has on every backend: "linear" for "addmm" too.
std::string commonKindOf(const Capture& capture, OpRef op) {
    const std::string_view name = nameOf(capture, op);
    const std::string kind = shortName(name);
    return isOneOf(kind, "addmm linear") ? "linear" : kind;
}

/// The spread of the median follows from that of the samples, as if their logarithms were normal.
TimeSummary summaryOfTimes(const Distribution& times) {
    constexpr double deviationsFromP10ToP90 = 2.563;
    if (times.count == 0) return {};
    const double deviation = times.p10 > 0 ? std::log(times.p90 / times.p10) / deviationsFromP10ToP90 : 1;
    return {times.p50, std::numbers::pi / 2 * deviation * deviation / static_cast<double>(times.count), times.count};
}

/// Each method is timed by the runs that did the same as its last, which for a language model are those of decode.
void addRunTimes(ModelResult& result, const Capture& capture, const OpTimes& times) {
    std::map<int, RunId> lastRuns;
    for (int run = 0; run < std::ssize(capture.runs); ++run) lastRuns[capture.runs[run].method] = RunId(run);
    result.unit = capture.timeUnit;
    for (const auto& [method, run] : lastRuns) {
        const std::vector<double> durations = times.runTimes(run);
        if (durations.empty() || !capture.runs[run].complete || capture.isPlanned) continue;
        result.times.push_back({method < 0 ? "" : capture.methods[method].name, summariseTimes(durations)});
        result.logsTensors = result.logsTensors || capture.timesIncludeLogging(capture.runs[run]);
    }
}

/// Adds the times, and the ops of `figures`. The suspects are those of `judged`, which has the same target.
void addOpResults(ModelResult& result, const Diagnosis& figures, const Diagnosis& judged) {
    const Capture& target = *figures.target->capture;
    const BackendWork work = linkEvents(target);
    const OpRows rows(figures, {nullptr, &work});
    addRunTimes(result, target, rows.times(Target));
    std::map<int, const Suspect*> suspects;
    for (const Suspect& suspect : judged.suspects) {
        if (!suspect.isSpread() && !suspect.inReference) suspects.try_emplace(rowOfDamage(rows, suspect), &suspect);
    }
    std::map<std::string, int> seen;
    for (int index = 0; index < rows.size(); ++index) {
        const OpRow& row = rows[index];
        if (row.kind != OpRow::Kind::Op || row.side() != Target) continue;
        const OpRef op = row.ops[Target];
        const MethodInfo* method = target.methodOf(target.runs[op.run]);
        const bool isPartition = !op.inner && op.in(target).kind == OpKind::Delegate;
        // Partitions that hold other ops are not the same, even in the same place.
        const std::string kind = isPartition ? fmt::format("partition-{}", row.opsInside) : commonKindOf(target, op);
        const std::string partitionName =
            row.opsInside > 0 ? fmt::format("{}, {}", row.backend, counted(row.opsInside, "op")) : row.backend;
        // The reference lends a module to the op that it is paired with, when the target has no ETRecord.
        const bool borrows = row.module.empty() && !target.record && row.ops[Reference].exists() && !isPartition;
        const std::string module =
            borrows ? rows.homes(Reference).of(row.ops[Reference].id(*rows.capture(Reference))) : row.module;
        const std::string stem = fmt::format("{}/{}/{}", method ? method->name : "", module, kind);
        result.ops.push_back(
            {fmt::format("{}/{}", stem, seen[stem]++), isPartition ? partitionName : shortName(target, op), module,
             OpAddress::of(target, op.id(target)).text(), row.tensors ? snrOfDiff(row.tensors->diff) : NAN,
             row.isSimulated(), suspects.contains(index), row.opsInside,
             summaryOfTimes(rows.times(Target).of(op.id(target)))});
        if (suspects.contains(index) && suspects[index] == judged.suspects.data()) {
            result.suspect = result.ops.back().key;
            result.cause = nameOf(judged.suspects[0].cause.kind);
        }
    }
}

}  // namespace

std::string OpResult::label() const {
    return module.empty() ? name : layerLabel(module, name);
}

const OpResult* ModelResult::op(const std::string& key) const {
    const auto found = std::ranges::find(ops, key, &OpResult::key);
    return found == ops.end() ? nullptr : &*found;
}

const ModelResult::MethodTime* ModelResult::mainTime() const {
    const auto longest = std::ranges::max_element(times, {}, [](const MethodTime& each) { return each.time.median; });
    return longest == times.end() ? nullptr : &*longest;
}

std::optional<double> worstOutputSnr(const Comparison& comparison) {
    std::optional<double> worst;
    for (const RunPair& pair : comparison.runs) {
        if (pair.unmatchable) return std::nullopt;
        for (const OutputPair& output : pair.outputs) {
            const TensorDiff& diff = output.tensors.diff;
            if (!diff.compared() && diff.fails()) return std::nullopt;
            const double snr = diff.maxAbs == 0 ? INFINITY : diff.snrDb;
            if (diff.compared() && (!worst || std::isnan(snr) || snr < *worst)) worst = snr;
        }
    }
    return worst;
}

ModelResult resultOf(const Analysis& analysis, Progress& progress) {
    const Diagnosis& diagnosis = analysis.diagnosis;
    ModelResult result{.verdict = diagnosis.ruling.verdict,
                       .summary = folderFilterOf(diagnosis, /*strip=*/true)(headline(diagnosis))};
    if (const std::optional<double> snr = worstOutputSnr(diagnosis)) result.snr = std::isnan(*snr) ? -INFINITY : *snr;
    if (diagnosis.kind != Comparison::Kind::Bundled || !diagnosis.ran()) {
        addOpResults(result, diagnosis, diagnosis);
        return result;
    }
    Setup replay = analysis.setup;
    replay.kind = Comparison::Kind::Replay;
    replay.options.keepReplayed = true;
    addOpResults(result, analyse(replay, {{analysis.sides[Target]}, &analysis.rules}, progress).diagnosis, diagnosis);
    return result;
}

ModelResult timesOf(const OpenedHandle& capture, Progress& progress) {
    const Setup alone{.target = capture->request, .options = {.outputsOnly = true}};
    const Analysis analysis = analyse(alone, {{capture}}, progress);
    ModelResult result;
    addOpResults(result, analysis.diagnosis, Diagnosis());
    return result;
}

OpsAcross::OpsAcross(const std::vector<const ModelResult*>& results) {
    std::list<Row> ordered;
    std::map<std::string_view, std::list<Row>::iterator> byKey;
    for (std::size_t column = 0; column < results.size(); ++column) {
        if (!results[column]) continue;
        // An op that no earlier result has goes after the one that it follows here.
        auto next = ordered.begin();
        for (const OpResult& op : results[column]->ops) {
            const auto [entry, isNew] = byKey.try_emplace(op.key);
            if (isNew) entry->second = ordered.emplace(next, results.size());
            (*entry->second)[column] = &op;
            next = std::next(entry->second);
        }
    }
    rows.assign(ordered.begin(), ordered.end());
}

}  // namespace etscope
