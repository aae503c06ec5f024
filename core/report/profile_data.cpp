// A profile for scripts and spreadsheets.
#include <fmt/core.h>

#include <algorithm>

#include "core/formats/executorch/export_graph.h"
#include "core/report/artifact_report.h"
#include "core/report/json_report.h"
#include "core/report/profile_report.h"

namespace etscope {
namespace {

std::optional<double> known(double figure) {
    return when(!std::isnan(figure), figure);
}

std::optional<std::int64_t> rounded(std::optional<double> amount) {
    constexpr double largestInteger = 9e18;  // just under 2^63
    return amount && *amount < largestInteger ? std::optional(std::llround(*amount)) : std::nullopt;
}

std::string_view roleName(TimedLayer::Role role) {
    return std::array{"kernel", "inner", "unlinked", "call", "overhead"}[static_cast<std::size_t>(role)];
}

void writePart(JsonWriter& out, const Capture& capture, const TimeProfile& profile) {
    out.field("method", methodName(capture, profile.method));
    if (profile.phase) out.field("phase", profile.phase->name);
}

void writePlace(JsonWriter& out, const Capture& capture, OpId op) {
    out.field("instruction", op.instruction);
    out.field("node", op.inner ? std::optional(nodeOf(capture, op)->name) : std::nullopt);
}

void writeLayer(JsonWriter& out, const Capture& capture, const TimeProfile& profile, const TimedLayer& layer) {
    writePart(out, capture, profile);
    writePlace(out, capture, layer.op);
    out.field("name", layer.name);
    out.field("role", roleName(layer.role));
    out.field("backend", when(!layer.backend.empty(), layer.backend));
    if (!layer.source.hasModule) out.field("module", std::nullopt);
    writeSource(out, &layer.source);
    out.field("p50", known(layer.p50));
    out.field("basis", when(!layer.samples.empty(), nameOf(layer.basis)));
    out.field("unit", nameOf(layer.unit));
    out.field("share", profile.shareOf(layer));
    if (layer.simulated) out.field("simulated", layer.simulated);
    out.field("macs", rounded(layer.macs));
    out.field("bytes", rounded(layer.bytes));
    if (layer.weightsOnly) out.field("bytes_of_weights_only", true);
    out.field("macs_per_second", layer.rate(layer.macs));
    out.field("bytes_per_second", layer.rate(layer.bytes));
    out.field("expected", layer.like);
    out.field("shape", when(layer.output.isKnown(), layer.output.shape()));
    out.field("link", strengthOf(layer.exact));
    out.field("events", layer.events);
    std::vector<std::string> fused;
    fused.reserve(layer.fused.size());
    for (const InnerId inner : layer.fused)
        fused.push_back(nodeOf(capture, {layer.op.method, layer.op.instruction, inner})->name);
    out.field("fused", fused);
}

void writeSummary(JsonWriter& out, const Capture& capture, const TimeProfile& profile) {
    writePart(out, capture, profile);
    out.field("runs", profile.runs);
    out.field("p50", known(median(profile.durations)));
    out.field("basis", when(profile.total() > 0, nameOf(profile.basis)));
    out.field("unit", nameOf(profile.unit));
    out.field("total", when(profile.total() > 0, profile.total()));
    if (profile.coverage.isPartial()) {
        out.object("left_out", [&] {
            out.field("partitions", profile.coverage.otherPartitions);
            out.field("kernels", profile.coverage.kernels);
        });
    }
    out.field("linked", profile.linked);
    out.field("logs_tensors", profile.logsTensors);
    out.field("peak_macs_per_second", profile.peakMacs);
    out.field("peak_bytes_per_second", profile.peakBytes);
    for (const auto& [by, key] :
         {std::pair(TotalBy::Module, "modules"), {TotalBy::Kind, "kinds"}, {TotalBy::Backend, "backends"}}) {
        out.objects(key, totalsOf(profile, by), [&](const TimeTotal& total) {
            out.field("name", total.name);
            out.field("time", total.time);
            out.field("layers", total.layers);
        });
    }
    out.objects("stalls", profile.stalls, [&](const Stall& stall) {
        out.field("run", stall.run);
        writePlace(out, capture, profile.layers[stall.layer].op);
        out.field("duration", stall.duration);
        out.field("p50", profile.layers[stall.layer].p50);
    });
}

void writeChanges(JsonWriter& out, const ProfileReport& report, const ProfileChange& change) {
    writePart(out, *report.target, *change.target);
    writeChange(out, change.whole);
    out.objects("layers", change.layers, [&](const LayerChange& each) {
        out.field("module", each.module);
        out.field("name", each.kind == "copies" ? each.kind : change.layerOf(each).name);
        for (const Side side : bothSides) {
            const char* key = side == Target ? "target" : "reference";
            if (each.layers[side] < 0) {
                out.field(key, std::nullopt);
                continue;
            }
            const OpId op = (side == Target ? change.target : change.reference)->layers[each.layers[side]].op;
            out.object(key, [&] { writePlace(out, side == Target ? *report.target : *report.reference, op); });
        }
        writeChange(out, each.time);
    });
}

/// One of the profiles' layers or pieces of advice, with its place in a list of them all.
struct Ranked {
    std::pair<int, double> rank;
    const TimeProfile* profile = nullptr;
    std::size_t index = 0;
};

std::vector<Ranked> inRankOrder(std::vector<Ranked> all) {
    std::stable_sort(all.begin(), all.end(), [](const Ranked& a, const Ranked& b) { return a.rank < b.rank; });
    return all;
}

/// The layers of all profiles by basis, and then the costliest first. Those with no time come last.
std::vector<Ranked> rankedLayers(const ProfileReport& report) {
    constexpr int afterEveryBasis = 3;
    std::vector<Ranked> all;
    for (const TimeProfile& profile : report.profiles) {
        for (std::size_t i = 0; i < profile.layers.size(); ++i) {
            const TimedLayer& layer = profile.layers[i];
            const std::pair<int, double> rank = layer.samples.empty()
                                                    ? std::pair(afterEveryBasis, 0.0)
                                                    : std::pair(static_cast<int>(layer.basis), -layer.p50);
            all.push_back({rank, &profile, i});
        }
    }
    return inRankOrder(std::move(all));
}

/// The advice of all profiles, with the largest saving first.
std::vector<Ranked> rankedAdvice(const ProfileReport& report) {
    std::vector<Ranked> all;
    for (const TimeProfile& profile : report.profiles) {
        for (std::size_t i = 0; i < profile.advice.size(); ++i)
            all.push_back({{0, -profile.advice[i].saving.value_or(0)}, &profile, i});
    }
    return inRankOrder(std::move(all));
}

}  // namespace

std::string profileJson(const ProfileReport& report) {
    const Capture& capture = *report.target;
    std::vector<const TimeProfile*> phases;
    for (const TimeProfile& profile : report.profiles) {
        if (profile.phase) phases.push_back(&profile);
    }
    return jsonDocument([&](JsonWriter& out) {
        writeCapture(out, capture);
        if (!report.profiles.empty())
            out.field("summary", profileHeadline(report.profiles[0], report.changeOf(report.profiles[0])));
        out.objects("layers", rankedLayers(report), [&](const Ranked& each) {
            writeLayer(out, capture, *each.profile, each.profile->layers[each.index]);
        });
        out.objects("advice", rankedAdvice(report), [&](const Ranked& each) {
            const SpeedAdvice& advice = each.profile->advice[each.index];
            out.field("code", advice.code);
            writePart(out, capture, *each.profile);
            writePlace(out, capture, advice.op);
            out.field("saving", advice.saving);
            out.field("message", advice.message);
            out.field("evidence", advice.evidence);
        });
        out.objects("phases", phases, [&](const TimeProfile* profile) {
            out.field("name", profile->phase->name);
            out.field("method", methodName(capture, profile->method));
            out.field("runs", profile->runs.size());
            out.field("guessed", profile->phase->guessed);
            out.field("p50", known(median(profile->durations)));
            out.field("tokens", profile->phase->tokens);
            out.field("tokens_per_second", profile->phase->tokensPerSecond);
            out.field("time_to_first_token", profile->phase->firstToken);
        });
        out.objects("totals", report.profiles,
                    [&](const TimeProfile& profile) { writeSummary(out, capture, profile); });
        if (report.reference) {
            out.object("reference", [&] { writeCapture(out, *report.reference); });
            out.objects("changes", report.changes,
                        [&](const ProfileChange& change) { writeChanges(out, report, change); });
        }
        if (!report.whyNotCompared.empty()) out.field("error", report.whyNotCompared);
        writeFindings(out, report.findings);
    });
}

std::string profileCsv(const ProfileReport& report) {
    const Capture& capture = *report.target;
    const auto number = [](std::optional<double> figure) { return figure ? fmt::format("{}", *figure) : ""; };
    Table table{{"method",
                 "phase",
                 "instruction",
                 "node",
                 "name",
                 "role",
                 "backend",
                 "module",
                 "file",
                 "line",
                 "p50",
                 "unit",
                 "basis",
                 "share",
                 "macs",
                 "bytes",
                 "macs_per_second",
                 "bytes_per_second",
                 "link",
                 "reference_p50",
                 "target_p50",
                 "change",
                 "low",
                 "high"}};
    for (const Ranked& each : rankedLayers(report)) {
        const TimeProfile& profile = *each.profile;
        const TimedLayer& layer = profile.layers[each.index];
        const SourceFrame* frame = layer.source.userFrame();
        TimeChange time;
        if (const ProfileChange* change = report.changeOf(profile)) {
            for (const LayerChange& group : change->layers) {
                if (group.layers[Target] == static_cast<int>(each.index)) time = group.time;
            }
        }
        table.rows.emplace_back(std::vector<std::string>{methodName(capture, profile.method).value_or(""),
                                                         profile.phase ? profile.name : "",
                                                         std::to_string(layer.op.instruction),
                                                         layer.op.inner ? nodeOf(capture, layer.op)->name : "",
                                                         layer.name,
                                                         std::string(roleName(layer.role)),
                                                         layer.backend,
                                                         layer.source.module,
                                                         frame ? frame->file : "",
                                                         frame ? std::to_string(frame->line) : "",
                                                         number(known(layer.p50)),
                                                         std::string(nameOf(layer.unit)),
                                                         layer.samples.empty() ? "" : std::string(nameOf(layer.basis)),
                                                         number(profile.shareOf(layer)),
                                                         number(layer.macs),
                                                         number(layer.bytes),
                                                         number(layer.rate(layer.macs)),
                                                         number(layer.rate(layer.bytes)),
                                                         strengthOf(layer.exact),
                                                         number(known(time.reference)),
                                                         number(known(time.target)),
                                                         number(known(time.change)),
                                                         number(known(time.low)),
                                                         number(known(time.high))});
    }
    return table.csv();
}

}  // namespace etscope
