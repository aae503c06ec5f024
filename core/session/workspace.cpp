#include "core/session/workspace.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/json.h"
#include "core/formats/text/json_writer.h"

namespace etscope {
namespace {

constexpr std::string_view formatName = "etscope-workspace";
constexpr std::array<std::string_view, 3> kindNames = {"capture", "bundled", "replay"};

constexpr std::array<std::string_view, 3> trialNames = {"float", "cure", "range"};
constexpr std::array<std::string_view, 3> annotationNames = {"box", "arrow", "note"};

template <typename Enum>
std::optional<Enum> kindIn(std::span<const std::string_view> names, std::string_view name) {
    const auto found = std::ranges::find(names, name);
    return when(found != names.end(), static_cast<Enum>(found - names.begin()));
}

std::vector<std::pair<const char*, Path CaptureFiles::*>> namedParts() {
    return {{"dump", &CaptureFiles::dump},
            {"buffer", &CaptureFiles::buffer},
            {"program", &CaptureFiles::program},
            {"record", &CaptureFiles::record},
            {"tokenizer", &CaptureFiles::tokenizer}};
}

std::string relativeTo(const Path& folder, const Path& path) {
    std::error_code error;
    const Path result = std::filesystem::proximate(path, folder, error);
    return (error ? path : result).generic_string();
}

void writeRequest(JsonWriter& out, std::string_view name, const CaptureRequest& request, const Path& folder) {
    const auto relative = [&](const Path& path) { return relativeTo(folder, path); };
    const auto writeAll = [&](std::string_view field, const std::vector<Path>& paths) {
        std::vector<std::string> texts(paths.size());
        std::transform(paths.begin(), paths.end(), texts.begin(), relative);
        out.field(field, texts);
    };
    out.object(name, [&] {
        out.field("path", relative(request.path));
        for (const auto& [field, part] : namedParts()) {
            if (!(request.files.*part).empty()) out.field(field, relative(request.files.*part));
        }
        writeAll("data", request.files.data);
        writeAll("inputs", request.inputs);
        if (!request.labels.empty()) out.field("labels", relative(request.labels));
        writeAll("outputs", request.files.outputs);
        if (!request.log.empty()) out.field("log", relative(request.log));
        writeAll("runtimes", request.runtimes);
        writeAll("artifacts", request.artifacts);
        out.object("tensors", [&] {
            const TensorOptions& options = request.tensors;
            if (options.dtype) out.field("dtype", nameOf(*options.dtype));
            out.field("shape", options.shape);
            out.field("scale", options.scale);
            out.field("zero_point", static_cast<std::int64_t>(options.zeroPoint));
            out.field("nhwc", options.nhwc);
            out.field("recorded_outputs", options.recordedOutputs);
        });
        out.field("method", request.method);
        out.field("case", request.testCase);
        if (request.timeUnit) out.field("time_unit", nameOf(*request.timeUnit));
    });
}

/// Reads fields strictly: one that is there must make sense, since a tolerance that is skipped changes a verdict.
class Fields {
public:
    explicit Fields(Json object) : object_(object) {}

    Fields operator[](std::string_view name) const {
        check(object_[name].isObject(), name, "an object");
        return Fields(object_[name]);
    }
    bool has(std::string_view name) const { return !object_[name].isNull(); }
    std::vector<Json> list(std::string_view name) const {
        check(object_[name].isArray(), name, "a list");
        return object_[name].items();
    }
    std::string text(std::string_view name) const {
        const Json value = object_[name];
        check(!value.isArray() && !value.isObject() && !value.number() && !value.boolean(), name, "text");
        return std::string(value.text());
    }
    bool flag(std::string_view name) const {
        check(object_[name].boolean().has_value(), name, "true or false");
        return object_[name].boolean().value_or(false);
    }
    std::optional<double> amount(std::string_view name) const {
        const auto value = object_[name].number();
        check(value && std::isfinite(*value) && *value >= 0, name, "a number from 0 up");
        return value;
    }
    std::optional<double> number(std::string_view name) const {
        const auto value = object_[name].number();
        check(value && std::isfinite(*value), name, "a number");
        return value;
    }
    std::optional<int> index(std::string_view name, int lowest = 0) const {
        const auto value = object_[name].integer();
        check(value && *value >= lowest && *value <= INT32_MAX, name, "a whole number");
        return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
    }
    std::optional<std::array<double, 2>> pair(std::string_view name) const {
        const std::vector<Json> items = list(name);
        check(items.size() == 2 && std::isfinite(items[0].number().value_or(NAN) + items[1].number().value_or(NAN)),
              name, "two numbers");
        return has(name) ? std::optional(std::array{*items[0].number(), *items[1].number()}) : std::nullopt;
    }
    std::optional<Shape> integers(std::string_view name) const {
        Shape result;
        for (const Json& item : list(name)) {
            check(item.integer().has_value(), name, "a list of whole numbers");
            result.push_back(*item.integer());
        }
        return has(name) ? std::optional(result) : std::nullopt;
    }
    template <typename Parse>
    auto word(std::string_view name, Parse parse) const {
        const auto value = parse(text(name));
        check(value.has_value(), name, "a known name");
        return value;
    }

private:
    void check(bool holds, std::string_view name, std::string_view wanted) const {
        if (!holds && has(name)) fail("its field \"{}\" is not {}", name, wanted);
    }

    Json object_;
};

CaptureRequest readRequest(const Fields& fields, const Path& folder) {
    const auto resolve = [&](std::string_view text) {
        return text.empty() ? Path() : (folder / text).lexically_normal();
    };
    CaptureRequest request{resolve(fields.text("path"))};
    if (request.path.empty()) fail("a capture in it has no path");
    for (const auto& [field, part] : namedParts()) request.files.*part = resolve(fields.text(field));
    for (const Json& item : fields.list("data")) request.files.data.push_back(resolve(item.text()));
    for (const Json& item : fields.list("inputs")) request.inputs.push_back(resolve(item.text()));
    for (const Json& item : fields.list("outputs")) request.files.outputs.push_back(resolve(item.text()));
    for (const Json& item : fields.list("runtimes")) request.runtimes.push_back(resolve(item.text()));
    request.log = resolve(fields.text("log"));
    for (const Json& item : fields.list("artifacts")) request.artifacts.push_back(resolve(item.text()));
    const Fields tensors = fields["tensors"];
    request.tensors = {tensors.word("dtype", dtypeFromName),
                       tensors.integers("shape"),
                       tensors.amount("scale"),
                       static_cast<double>(tensors.index("zero_point", INT32_MIN).value_or(0)),
                       tensors.flag("nhwc"),
                       tensors.flag("recorded_outputs")};
    request.labels = resolve(fields.text("labels"));
    request.method = fields.text("method");
    request.testCase = fields.index("case");
    request.timeUnit = fields.word("time_unit", timeUnitFromName);
    return request;
}

Setup readSetup(const Fields& root, const Path& folder) {
    Setup setup;
    setup.target = readRequest(root["target"], folder);
    if (root.has("reference")) setup.reference = readRequest(root["reference"], folder);
    const auto kindFromName = [](std::string_view name) { return kindIn<Comparison::Kind>(kindNames, name); };
    setup.kind = root.word("against", kindFromName)
                     .value_or(setup.reference ? Comparison::Kind::Captures : Comparison::Kind::Bundled);
    if (setup.kind == Comparison::Kind::Captures && !setup.reference) fail("it names no reference to compare against");
    const Fields tolerance = root["tolerance"];
    setup.options.tolerance = {tolerance.word("preset", presetFromName),
                               tolerance.amount("rtol"),
                               tolerance.amount("atol"),
                               tolerance.amount("qtol"),
                               tolerance.number("min_snr"),
                               tolerance.amount("max_kl"),
                               tolerance.amount("min_top1")};
    // Up to version 3, the default was written as "backend" with a flag beside it.
    if (root.index("version", 1) <= 3 && setup.options.tolerance.preset == Preset::Backend &&
        !tolerance.flag("preset_chosen"))
        setup.options.tolerance.preset.reset();
    // Version 1 wrote 0 for a qtol that was not given.
    if (root.index("version", 1) == 1 && setup.options.tolerance.qtol == 0) setup.options.tolerance.qtol.reset();
    setup.options.referenceRun = root.index("reference_run");
    setup.options.targetRun = root.index("target_run");
    setup.options.minJudged = root.amount("min_judged");
    setup.referenceLends = root.flag("reference_lends");
    for (const Json& item : root.list("matches")) {
        const Fields match(item);
        if (!match.has("reference") || !match.has("target")) fail("a match in it does not name two instructions");
        setup.options.manualMatches.push_back(
            {*match.index("reference"), *match.index("target"), match.flag("matched"), match.text("method")});
    }
    const Fields rules = root["rules"];
    if (!rules.text("path").empty()) setup.rules = (folder / rules.text("path")).lexically_normal();
    setup.model = rules.text("model");
    setup.device = rules.text("device");
    for (const Json& tag : rules.list("tags")) setup.tags.emplace_back(tag.text());
    return setup;
}

HeatmapState readHeatmap(const Fields& fields) {
    HeatmapState state{fields.text("tensor"),
                       fields.word("metric", errorMetricFromName).value_or(ErrorMetric::Absolute),
                       fields.flag("logarithmic"), fields.word("view_as", dtypeFromName)};
    if (fields.has("slice")) {
        const Fields slice = fields["slice"];
        state.slice = SliceSpec{slice.index("rows", -1).value_or(-1), slice.index("columns", -1).value_or(-1),
                                slice.index("sheet", -1).value_or(-1), slice.integers("index").value_or(Shape())};
    }
    state.zoom = std::max(1.0, fields.amount("zoom").value_or(1));
    state.centre = fields.pair("centre").value_or(state.centre);
    state.valueRange = fields.pair("value_range");
    state.errorRange = fields.pair("error_range");
    state.picked = fields.integers("picked");
    state.marksClipped = fields.flag("mark_clipped");
    state.form = fields.text("form");
    return state;
}

Viewpoint readViewpoint(const Fields& fields) {
    const Fields timeline = fields["timeline"];
    const Fields graph = fields["graph"];
    const Fields table = fields["table"];
    Viewpoint viewpoint{
        fields.text("selection"),
        {timeline.pair("range"), timeline.flag("all_runs"), timeline.text("colouring"), timeline.flag("aligned")},
        readHeatmap(fields["heatmap"]),
        {{},
         graph.text("colouring"),
         graph.text("feeding"),
         graph.amount("zoom").value_or(0),
         graph.pair("centre").value_or(std::array{0.0, 0.0})},
        {table.text("filter"), table.text("grouping"), table.flag("reference_ops")},
        fields.text("view")};
    viewpoint.step = fields.index("step");
    viewpoint.layer = fields["quantisation"].text("layer");
    viewpoint.layerInput = fields["quantisation"].index("input");
    viewpoint.layerChart = fields["quantisation"].text("chart");
    for (const Json& item : fields["quantisation"].list("trials")) {
        const Fields trial(item);
        const auto kind =
            trial.word("kind", [](std::string_view name) { return kindIn<QuantTrial::Kind>(trialNames, name); });
        viewpoint.trials.push_back({trial.text("layer"), kind.value_or(QuantTrial::Kind::Float),
                                    trial.pair("range").value_or(std::array{0.0, 0.0})});
    }
    if (graph.has("unfolded")) viewpoint.graph.unfolded.emplace();
    for (const Json& key : graph.list("unfolded")) viewpoint.graph.unfolded->emplace_back(key.text());
    return viewpoint;
}

Conclusion readConclusion(const Fields& root) {
    Conclusion conclusion{root["suspect"].text("op"), root["suspect"].text("reason")};
    for (const Json& item : root.list("pictures")) {
        const Fields picture(item);
        Exhibit& exhibit = conclusion.exhibits.emplace_back(Exhibit{
            picture.text("of"), readViewpoint(picture), {}, !picture.has("caption") || picture.flag("caption")});
        for (const Json& entry : picture.list("annotations")) {
            const Fields mark(entry);
            const auto kind = mark.word(
                "kind", [](std::string_view name) { return kindIn<Annotation::Kind>(annotationNames, name); });
            if (!kind || !mark.has("from") || !mark.has("to")) fail("an annotation in it has no kind or no place");
            exhibit.annotations.push_back({*kind, *mark.pair("from"), *mark.pair("to"), mark.text("text")});
        }
    }
    return conclusion;
}

void writeViewpoint(JsonWriter& out, const Viewpoint& viewpoint) {
    const HeatmapState& heatmap = viewpoint.heatmap;
    out.field("selection", viewpoint.selection);
    out.field("view", viewpoint.view);
    out.field("step", viewpoint.step);
    out.object("timeline", [&] {
        out.field("range", viewpoint.timeline.range);
        out.field("all_runs", viewpoint.timeline.allRuns);
        out.field("colouring", viewpoint.timeline.colouring);
        out.field("aligned", viewpoint.timeline.aligned);
    });
    out.object("heatmap", [&] {
        out.field("tensor", heatmap.tensor);
        out.field("metric", nameOf(heatmap.metric));
        out.field("logarithmic", heatmap.logarithmic);
        if (heatmap.viewAs) out.field("view_as", nameOf(*heatmap.viewAs));
        if (heatmap.slice) {
            out.object("slice", [&] {
                out.field("rows", heatmap.slice->rows);
                out.field("columns", heatmap.slice->columns);
                out.field("sheet", heatmap.slice->sheet);
                out.field("index", heatmap.slice->index);
            });
        }
        out.field("zoom", heatmap.zoom);
        out.field("centre", heatmap.centre);
        out.field("value_range", heatmap.valueRange);
        out.field("error_range", heatmap.errorRange);
        out.field("picked", heatmap.picked);
        out.field("mark_clipped", heatmap.marksClipped);
        out.field("form", heatmap.form);
    });
    out.object("graph", [&] {
        out.field("unfolded", viewpoint.graph.unfolded);
        out.field("colouring", viewpoint.graph.colouring);
        out.field("feeding", viewpoint.graph.feeding);
        out.field("zoom", viewpoint.graph.zoom);
        out.field("centre", viewpoint.graph.centre);
    });
    out.object("quantisation", [&] {
        out.field("layer", viewpoint.layer);
        out.field("input", viewpoint.layerInput);
        out.field("chart", viewpoint.layerChart);
        out.objects("trials", viewpoint.trials, [&](const QuantTrial& trial) {
            out.field("layer", trial.layer);
            out.field("kind", trialNames[static_cast<std::size_t>(trial.kind)]);
            if (trial.kind == QuantTrial::Kind::Dragged) out.field("range", trial.range);
        });
    });
    out.object("table", [&] {
        out.field("filter", viewpoint.table.filter);
        out.field("grouping", viewpoint.table.grouping);
        out.field("reference_ops", viewpoint.table.referenceOps);
    });
}

void writeConclusion(JsonWriter& out, const Conclusion& conclusion) {
    out.object("suspect", [&] {
        out.field("op", conclusion.suspect);
        out.field("reason", conclusion.reason);
    });
    out.objects("pictures", conclusion.exhibits, [&](const Exhibit& exhibit) {
        out.field("of", exhibit.view);
        out.field("caption", exhibit.caption);
        writeViewpoint(out, exhibit.viewpoint);
        out.objects("annotations", exhibit.annotations, [&](const Annotation& mark) {
            out.field("kind", annotationNames[static_cast<std::size_t>(mark.kind)]);
            out.field("from", mark.from);
            out.field("to", mark.to);
            out.field("text", mark.text);
        });
    });
}

Path folderOf(const Path& file) {
    std::error_code error;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(file, error).parent_path(), error);
}

}  // namespace

void saveWorkspace(const Path& path, const Workspace& workspace) {
    const Setup& setup = workspace.setup;

    JsonWriter out;
    out.object([&] {
        out.field("format", formatName);
        out.field("version", Workspace::version);
        out.field("against", kindNames[static_cast<std::size_t>(setup.kind)]);
        if (setup.reference) writeRequest(out, "reference", *setup.reference, folderOf(path));
        writeRequest(out, "target", setup.target, folderOf(path));
        out.object("tolerance", [&] {
            const std::optional<Preset> preset = setup.options.tolerance.preset;
            out.field("preset", preset ? std::optional(nameOf(*preset)) : std::nullopt);
            out.field("rtol", setup.options.tolerance.rtol);
            out.field("atol", setup.options.tolerance.atol);
            out.field("qtol", setup.options.tolerance.qtol);
            out.field("min_snr", setup.options.tolerance.minSnr);
            out.field("max_kl", setup.options.tolerance.maxKl);
            out.field("min_top1", setup.options.tolerance.minTop1);
        });
        out.field("reference_lends", setup.referenceLends);
        out.field("min_judged", setup.options.minJudged);
        out.field("reference_run", setup.options.referenceRun);
        out.field("target_run", setup.options.targetRun);
        out.objects("matches", setup.options.manualMatches, [&](const ManualMatch& match) {
            out.field("reference", match.reference);
            out.field("target", match.target);
            out.field("matched", match.matched);
            if (!match.method.empty()) out.field("method", match.method);
        });
        out.object("rules", [&] {
            if (!setup.rules.empty()) out.field("path", relativeTo(folderOf(path), setup.rules));
            out.field("model", setup.model);
            out.field("device", setup.device);
            out.field("tags", setup.tags);
        });
        writeViewpoint(out, workspace.viewpoint);
        out.field("notes", workspace.notes);
        writeConclusion(out, workspace.conclusion);
        if (!workspace.labels.empty()) out.field("labels", relativeTo(folderOf(path), workspace.labels));
    });
    writeFile(path, out.text());
}

Workspace loadWorkspace(const Path& path) {
    const MappedFile file(path);
    try {
        if (hasMagic(file.bytes(), 0, "\xff\xfe") || hasMagic(file.bytes(), 0, "\xfe\xff"))
            fail("it is saved as UTF-16; save it as UTF-8");
        const JsonDocument document(asText(file.bytes()));
        const Fields root(document.root());
        if (root.text("format") != formatName || !root.has("version")) fail("it is not an etscope workspace");
        if (const int version = *root.index("version", 1); version > Workspace::version)
            fail("it has version {}, and this etscope reads up to version {}", version, Workspace::version);
        const std::string labels = root.text("labels");
        return {readSetup(root, folderOf(path)), readViewpoint(root), root.text("notes"), readConclusion(root),
                labels.empty() ? Path() : (folderOf(path) / labels).lexically_normal()};
    } catch (const Error& error) {
        fail("{}: {}.", path.string(), error.what());
    }
}

bool isWorkspace(const Path& path) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(path, error)) return false;
    const MappedFile file(path);
    return path.extension() == ".etscope" || contains(asText(file.bytes()).substr(0, 1 << 16), formatName);
}

}  // namespace etscope
