#include "core/gate/baseline.h"

#include <algorithm>
#include <map>
#include "core/backends/artifacts.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/text/json.h"
#include "core/formats/text/json_writer.h"
#include "core/formats/text/text_file.h"
#include "core/formats/text/yaml.h"
#include "core/profile/layer_changes.h"

namespace etscope {
namespace {

constexpr std::string_view baselineFormat = "etscope-baseline";

std::vector<Baseline::Op> opsOf(const Capture& capture, const std::vector<int>& runs) {
    struct Samples {
        std::uint32_t name = 0;
        int lastRun = -1;
        std::vector<double> times;
    };
    std::map<int, Samples> byInstruction;
    for (const int index : runs) {
        const Run& run = capture.runs[index];
        for (const Step& step : run.steps) {
            if (step.event < 0 || !step.isOp()) continue;
            Samples& samples = byInstruction.try_emplace(step.instruction, Samples{step.name}).first->second;
            if (std::exchange(samples.lastRun, index) != index) samples.times.push_back(0);
            samples.times.back() += static_cast<double>(run.events[step.event].duration());
        }
    }
    std::vector<Baseline::Op> ops;
    ops.reserve(byInstruction.size());
    for (const auto& [instruction, samples] : byInstruction)
        ops.push_back({instruction, capture.names[samples.name], summariseTimes(samples.times)});
    return ops;
}

/// The layers of the profile that has most of those runs. For a language model, that is the one of decode.
std::vector<Baseline::Layer> layersOf(const Capture& capture, const std::vector<TimeProfile>& profiles,
                                      const std::vector<int>& runs) {
    const TimeProfile* profile = nullptr;
    for (const TimeProfile& each : profiles) {
        if (!each.runs.empty() && std::ranges::binary_search(runs, each.runs[0]) && each.basis == TimeBasis::Measured &&
            (!profile || each.runs.size() > profile->runs.size()))
            profile = &each;
    }
    std::vector<Baseline::Layer> layers;
    const auto samples = profile ? groupSamples(*profile) : std::vector<std::vector<double>>();
    for (std::size_t i = 0; i < samples.size(); ++i) {
        const LayerGroup& group = profile->groups[i];
        if (samples[i].empty()) continue;
        const TimedLayer& layer = profile->layers[group.layer];
        layers.push_back({{layer.op.instruction, layer.name, summariseTimes(samples[i])},
                          layer.op.inner ? nodeOf(capture, layer.op)->name : "",
                          group.module,
                          group.kind});
    }
    return layers;
}

Baseline::Op readOp(const Json& op, const std::string& entry) {
    constexpr double largestMedian = 1e19;
    constexpr double largestVariance = 1e6;
    const TimeSummary time{op["median"].number().value_or(NAN), op["variance"].number().value_or(NAN),
                           op["runs"].integer().value_or(0)};
    if (!(time.median >= 0 && time.median < largestMedian && time.variance >= 0 && time.variance < largestVariance) ||
        !op["instruction"].integer())
        fail("an op of {} lacks its instruction, median or variance", entry);
    return {static_cast<int>(*op["instruction"].integer()), op["name"].looseText(), time};
}

void writeSavedOp(JsonWriter& out, const Baseline::Op& op) {
    out.field("instruction", op.instruction);
    out.field("name", op.name);
    out.field("median", op.time.median);
    out.field("variance", op.time.variance);
    out.field("runs", op.time.count);
}

double positive(std::optional<double> time, std::string_view name, std::string_view written) {
    if (!time || !std::isfinite(*time) || *time <= 0)
        fail("the time of {} is \"{}\", which is not a number above 0", printable(name),
             printable(elided(written, 40)));
    return *time;
}

Baseline readSaved(const Json& root) {
    const std::int64_t version = root["version"].integer().value_or(0);
    if (version < 1 || version > Baseline::version)
        fail("it has version {}, and this etscope reads up to version {}", root["version"].looseText(),
             Baseline::version);
    Baseline baseline{{}, timeUnitFromName(root["time_unit"].text()), root["logs_tensors"].boolean().value_or(false)};
    if (!baseline.unit && root["time_unit"].text() != "torchbench") fail("its time unit is not a known one");
    for (const Json& stored : root["entries"].items()) {
        Baseline::Entry& entry = baseline.entries.emplace_back(Baseline::Entry{stored["name"].looseText()});
        entry.median = positive(stored["median"].number(), entry.name, stored["median"].looseText());
        entry.runs = stored["runs"].integer().value_or(0);
        entry.allLayers = stored["all_layers"].boolean().value_or(false);
        for (const Json& op : stored["ops"].items()) entry.ops.push_back(readOp(op, entry.name));
        for (const Json& layer : stored["layers"].items())
            entry.layers.push_back({readOp(layer, entry.name), layer["node"].looseText(), layer["module"].looseText(),
                                    layer["kind"].looseText()});
    }
    return baseline;
}

Baseline readMetrics(const Json& metrics) {
    Baseline baseline;
    for (const auto& [key, value] : metrics.members()) {
        if (key.ends_with("_latency"))
            baseline.entries.push_back({printable(key), positive(value.looseNumber(), key, value.looseText())});
    }
    return baseline;
}

Baseline readConfig(const Yaml& root) {
    if (const Yaml& version = root["metadata"]["score_version"]; lowerCase(version.text) != "v3")
        fail("its score_version is \"{}\", and only v3 is known", printable(version.text));
    Baseline baseline;
    for (const Yaml& device : root["metadata"]["devices"].items) {
        for (const Yaml& test : root[device.text].items) {
            if (!isOneOf(lowerCase(test["stable"].text), "true false yes no"))
                fail("line {}: \"stable\" must be true or false", test.line);
            if (!isOneOf(lowerCase(test["stable"].text), "true yes")) continue;
            const std::string name = printable(
                fmt::format("test_{}[{}-{}-eager]_latency", test["test"].text, test["model"].text, device.text));
            baseline.entries.push_back(
                {name, positive(parseReal(test["median_latency"].text), name, test["median_latency"].text)});
        }
    }
    return baseline;
}

std::optional<Baseline> readFile(Bytes bytes) {
    if (!looksLikeText(bytes)) return std::nullopt;
    const std::string text = readText(bytes);
    if (contains(text, "score_version") && !contains(text, "\"metrics\"")) return readConfig(readYaml(text));
    if (!trimmed(text).starts_with('{') || (!contains(text, baselineFormat) && !contains(text, "\"metrics\"")))
        return std::nullopt;
    const JsonDocument document(text);
    return document.root()["format"].text() == baselineFormat ? readSaved(document.root())
                                                              : readMetrics(document.root()["metrics"]);
}

}  // namespace

Baseline baselineOf(const Capture& capture) {
    if (capture.damageToTimes()) fail("{}", capture.damageToTimes()->message);
    capture.requireRealTimes();
    if (capture.timingPass) return baselineOf(*capture.timingPass);
    capture.requireRuns();
    Baseline baseline{capture.request.path, capture.timeUnit};
    // With no program, runs that do the same are taken for one method.
    std::map<RunKind, std::size_t> places;
    std::vector<std::vector<int>> groups;
    for (int index = 0; index < std::ssize(capture.runs); ++index) {
        const Run& run = capture.runs[index];
        if (!run.complete)
            fail("{}: run {} stopped early, so its time means nothing.", capture.files.dump.string(), index);
        const auto [place, isNew] = places.try_emplace(kindOf(run), groups.size());
        if (isNew) groups.emplace_back();
        groups[place->second].push_back(index);
        baseline.logsTensors = baseline.logsTensors || !run.tensors.empty();
    }
    const BackendWork work = capture.record ? linkEvents(capture) : BackendWork();
    const auto profiles = profileTime(capture, work, {.advises = false});
    for (const std::vector<int>& runs : groups) {
        const MethodInfo* method = capture.methodOf(capture.runs[runs[0]]);
        std::vector<double> times;
        times.reserve(runs.size());
        for (const int run : runs) times.push_back(static_cast<double>(capture.runs[run].duration()));
        baseline.entries.push_back({method               ? method->name
                                    : groups.size() == 1 ? ""
                                                         : fmt::format("method {}", baseline.entries.size() + 1),
                                    median(times), std::ssize(runs),
                                    opsOf(capture, steadyRuns(capture, capture.runs[runs[0]])),
                                    layersOf(capture, profiles, runs)});
        baseline.entries.back().allLayers = !baseline.entries.back().layers.empty();
        if (!(baseline.entries.back().median > 0)) fail("{}: it holds no times.", capture.files.dump.string());
    }
    return baseline;
}

Baseline loadBaseline(const CaptureRequest& request) {
    const FileHandle file = isFolder(request.path) ? nullptr : mapFile(request.path);
    std::optional<Baseline> baseline;
    try {
        if (file) baseline = readFile(file->bytes());
        if (baseline && baseline->entries.empty()) fail("it holds no time that counts towards a score");
    } catch (const Error& error) {
        fail("{}: {}.", request.path.string(), error.what());
    }
    if (!baseline) return baselineOf(*loadCapture(request));
    baseline->path = request.path;
    return *baseline;
}

void saveBaseline(const Path& path, const Baseline& baseline) {
    JsonWriter out;
    out.object([&] {
        out.field("format", baselineFormat);
        out.field("version", Baseline::version);
        out.field("time_unit", baseline.unit ? nameOf(*baseline.unit) : "torchbench");
        out.field("logs_tensors", baseline.logsTensors);
        out.objects("entries", baseline.entries, [&](const Baseline::Entry& entry) {
            out.field("name", entry.name);
            out.field("median", entry.median);
            out.field("runs", entry.runs);
            out.objects("ops", entry.ops, [&](const Baseline::Op& op) { writeSavedOp(out, op); });
            out.field("all_layers", entry.allLayers);
            out.objects("layers", entry.layers, [&](const Baseline::Layer& layer) {
                writeSavedOp(out, layer.op);
                out.field("node", layer.node);
                out.field("module", layer.module);
                out.field("kind", layer.kind);
            });
        });
    });
    writeFile(path, out.text());
}

}  // namespace etscope
