#include "core/session/workspace.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/json.h"
#include "core/formats/text/json_writer.h"
#include "core/formats/text/text_file.h"
#include "core/session/report_archive.h"
#include "core/session/stored_fields.h"

namespace etscope {
namespace {

constexpr std::string_view formatName = "etscope-workspace";
constexpr std::array<std::string_view, 3> kindNames = {"capture", "bundled", "replay"};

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

void writeRequest(JsonWriter& out, const CaptureRequest& request, const Path& folder) {
    const auto relative = [&](const Path& path) { return relativeTo(folder, path); };
    const auto writeAll = [&](std::string_view field, const std::vector<Path>& paths) {
        std::vector<std::string> texts(paths.size());
        std::transform(paths.begin(), paths.end(), texts.begin(), relative);
        out.field(field, texts);
    };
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
    if (request.precision) out.field("precision", nameOf(*request.precision));
    if (request.timeUnit) out.field("time_unit", nameOf(*request.timeUnit));
}

/// The path that a workspace in `folder` means by `text`; empty for no text.
Path resolvedIn(const Path& folder, std::string_view text) {
    return text.empty() ? Path() : (folder / text).lexically_normal();
}

CaptureRequest readRequest(const Fields& fields, const Path& folder) {
    const auto resolve = [&](std::string_view text) { return resolvedIn(folder, text); };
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
    request.precision = fields.word("precision", floatFormatFromName);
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
    setup.options.budget = Budget(Budget::usualBytes, root.amount("max_work").value_or(Budget::usualWork));
    setup.referenceLends = root.flag("reference_lends");
    for (const Json& item : root.list("matches")) {
        const Fields match(item);
        if (!match.has("reference") || !match.has("target")) fail("a match in it does not name two instructions");
        setup.options.manualMatches.push_back(
            {*match.index("reference"), *match.index("target"), match.flag("matched"), match.text("method")});
    }
    const Fields rules = root["rules"];
    setup.rules = resolvedIn(folder, rules.text("path"));
    setup.model = rules.text("model");
    setup.device = rules.text("device");
    for (const Json& tag : rules.list("tags")) setup.tags.emplace_back(tag.text());
    return setup;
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
        if (setup.reference) out.object("reference", [&] { writeRequest(out, *setup.reference, folderOf(path)); });
        out.object("target", [&] { writeRequest(out, setup.target, folderOf(path)); });
        out.objects("captures", workspace.captures, [&](const ListedCapture& listed) {
            writeRequest(out, listed.request, folderOf(path));
            out.field("suspect", listed.suspect);
            out.field("reason", listed.reason);
        });
        if (!workspace.history.empty()) out.field("history", relativeTo(folderOf(path), workspace.history));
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
        if (setup.options.budget.work() != Budget::usualWork) out.field("max_work", setup.options.budget.work());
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
    if (isReportArchive(path)) return loadWorkspace(workspaceInReport(path));
    const MappedFile file(path);
    try {
        if (isUtf16(file.bytes())) fail("it is saved as UTF-16; save it as UTF-8");
        const JsonDocument document(asText(file.bytes()));
        const Fields root(document.root());
        if (root.text("format") != formatName || !root.has("version")) fail("it is not an etscope workspace");
        if (const int version = *root.index("version", 1); version > Workspace::version)
            fail("it has version {}, and this etscope reads up to version {}", version, Workspace::version);
        Workspace workspace{readSetup(root, folderOf(path)), readViewpoint(root), root.text("notes"),
                            readConclusion(root), resolvedIn(folderOf(path), root.text("labels"))};
        for (const Json& item : root.list("captures")) {
            const Fields listed(item);
            workspace.captures.push_back(
                {readRequest(listed, folderOf(path)), listed.text("suspect"), listed.text("reason")});
        }
        workspace.history = resolvedIn(folderOf(path), root.text("history"));
        // Up to version 3 the tensor was always in sight, under the timeline unless the user chose another view.
        if (root.index("version", 1) <= 3 && workspace.viewpoint.view == "timeline") workspace.viewpoint.view.clear();
        return workspace;
    } catch (const Error& error) {
        fail("{}: {}.", path.string(), error.what());
    }
}

bool isWorkspace(const Path& path) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(path, error)) return false;
    if (isReportArchive(path)) return true;
    constexpr std::size_t searchedBytes = 1 << 16;
    const MappedFile file(path);
    return path.extension() == ".etscope" || contains(asText(file.bytes()).substr(0, searchedBytes), formatName);
}

}  // namespace etscope
