#include "core/session/report_archive.h"

#include <algorithm>

#include "core/base/archive.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/base/truncation.h"
#include "core/base/zip.h"
#include "core/capture/join/given_arrays.h"
#include "core/session/relocation.h"

namespace etscope {
namespace {

/// The ZIP's comment, which ends the file.
constexpr std::string_view reportArchiveMark = "etscope-report 1";
constexpr const char* packedWorkspace = "report.etscope";

Path requireRoomForArchive(Path path) {
    requireWritable(path);
    std::error_code unknown;
    if (std::filesystem::exists(std::filesystem::symlink_status(path, unknown)) && !isReportArchive(path))
        fail("{}: it is in the way, and is not an earlier report. Move it, or choose another name.", path.string());
    if (path.has_parent_path()) createFolder(path.parent_path());
    return path;
}

/// One spelling for each place, with no slash at its end.
Path plainPathOf(const Path& path) {
    std::error_code unknown;
    return (std::filesystem::absolute(path.empty() ? "." : path, unknown) / "").lexically_normal().parent_path();
}

/// Gives each file of one capture its place in the ZIP. The capture's folder takes its label for a name, so that the
/// label stays. Other folders are numbered, and so tell nothing of where they lay.
class PlacesInArchive {
public:
    PlacesInArchive(const Path& side, const Capture& capture) : side_(side) {
        std::string label = capture.label;
        std::ranges::replace_if(
            label, [](char letter) { return letter == '/' || letter == '\\'; }, '_');
        const bool isUsable = !label.empty() && label != "." && label != ".." && !label.starts_with("._");
        folders_.emplace_back(plainPathOf(capture.folder()), side / (isUsable ? label : "capture"));
    }

    const Path& home() const { return folders_[0].second; }

    Path of(const Path& given) {
        const Path path = plainPathOf(given);
        for (const auto& [folder, place] : folders_) {
            const Path below = path.lexically_relative(folder);
            if (below == ".") return place;
            if (!below.empty() && *below.begin() != "..") return place / below;
        }
        const Path place =
            side_.parent_path() / fmt::format("{}-{}", side_.filename().string(), folders_.size()) / path.filename();
        return folders_.emplace_back(path, place).second;
    }

private:
    Path side_;
    std::vector<std::pair<Path, Path>> folders_;  ///< on the disk, and in the ZIP
};

void addFilesUnder(const Path& path, int depth, std::vector<Path>& files) {
    if (!isFolder(path)) return files.push_back(path);
    std::ranges::copy(filesIn(path), std::back_inserter(files));
    for (const Path& folder : depth > 0 ? foldersIn(path) : std::vector<Path>())
        addFilesUnder(folder, depth - 1, files);
}

/// The files that were read. Whatever else lies in their folders is the user's own.
std::vector<Path> filesReadFor(const LoadedSide& side) {
    const Capture& capture = *side.study->capture;
    const CaptureRequest& request = capture.request;
    std::vector<Path> files = tensorFilesIn(request.inputs, Port::Input);
    std::ranges::copy(tensorFilesIn(request.files.outputs, Port::Output), std::back_inserter(files));
    for (const CaptureFiles& parts : {capture.files, request.files}) {
        for (const auto& part : parts.listed()) files.push_back(part.second);
    }
    files.insert(files.end(), {request.labels, request.log, capture.labelsFile});
    if (fileOnTheWay(capture.folder() / "") != request.path) files.push_back(request.path);
    for (const Artifact& artifact : side.artifacts.items) {
        // Shaders' sources belong to a checkout of ExecuTorch.
        if (artifact.text.empty()) files.push_back(artifact.path);
    }
    for (const Path& runtime : request.runtimes) addFilesUnder(runtime, limits::artifactDepth, files);
    std::erase_if(files, [](const Path& path) { return path.empty() || isFolder(path) || !mapIfReadable(path); });
    return files;
}

}  // namespace

ReportArchive::ReportArchive(Path path)
    : path_(requireRoomForArchive(std::move(path))), scratch_(path_.parent_path(), path_) {
    createFolder(draft());
}

CaptureRequest ReportArchive::addCapture(const std::string& folder, const CaptureRequest& request,
                                         const LoadedSide& loaded) {
    const Capture& capture = *loaded.study->capture;
    PlacesInArchive places(Path("captures") / folder, capture);
    CaptureRequest packed = request;
    for (Path* path : namedPathsOf(packed)) *path = draft() / places.of(*path);
    const bool isArchive = fileOnTheWay(capture.folder() / "") == request.path;
    packed.path = draft() / (isArchive ? places.home() : places.of(request.path));
    std::vector<Path> files = filesReadFor(loaded);
    for (const Path& file : files) captured_.emplace(places.of(file).generic_string(), file);

    // Artifacts that a program's compile specs led to must now be named, and a folder with none is not in the ZIP.
    packed.artifacts.clear();
    for (const Artifact& artifact : loaded.artifacts.items) {
        const Path place = places.of(artifact.path);
        const bool isFoundAgain = *place.lexically_relative(places.home()).begin() != ".." && request.artifacts.empty();
        if (captured_.contains(place.generic_string()) && artifact.part.empty() && !isFoundAgain &&
            std::ranges::count(packed.artifacts, draft() / place) == 0)
            packed.artifacts.push_back(draft() / place);
    }
    return packed;
}

void ReportArchive::addCaptures(const Document& document, const Workspace& workspace) {
    Workspace packed{.setup = document.setup,
                     .viewpoint = workspace.viewpoint,
                     .notes = workspace.notes,
                     .conclusion = workspace.conclusion};
    Setup& setup = packed.setup;
    setup.target = addCapture("target", setup.target, *document.sides[Target]);
    if (const OpenedHandle& reference = document.analysis.sides[Reference]) {
        LoadedSide lender;
        lender.study = reference->study;
        setup.reference = *setup.reference == document.setup.target
                              ? setup.target
                              : addCapture("reference", *setup.reference,
                                           document.sides[Reference] ? *document.sides[Reference] : lender);
    } else {
        setup.reference.reset();
    }
    if (!setup.rules.empty()) {
        // A matrix file also names devices, commands and other models, so only what bears on this verdict goes along.
        const Subject subject = document.subject();
        setup.model = subject.model;
        setup.device = subject.device;
        setup.tags = subject.tags;
        setup.options.tolerance = document.rules.toleranceOf(subject, setup.options.tolerance);
        setup.rules = draft() / "rules.yaml";
        writeFile(setup.rules, "version: 1\n");
        for (const Rule& rule : document.rules.rules) {
            if (rule.appliesTo(subject)) addRule(setup.rules, rule);
        }
    }
    if (!workspace.labels.empty() && mapIfReadable(workspace.labels)) {
        captured_.emplace("captures/labels.txt", workspace.labels);
        packed.labels = draft() / "captures/labels.txt";
    }
    saveWorkspace(draft() / packedWorkspace, packed);
}

void ReportArchive::commit(const Progress& progress) {
    std::vector<Path> written;
    addFilesUnder(draft(), 1, written);
    std::vector<FileHandle> files;
    ZipEntries entries;
    std::uint64_t total = 0;
    const auto add = [&](const std::string& name, const Path& file) {
        entries.emplace_back(name, files.emplace_back(mapFile(file))->bytes());
        total += entries.back().second.size();
    };
    for (const Path& file : written) add(file.lexically_relative(draft()).generic_string(), file);
    for (const auto& [name, file] : captured_) add(name, file);
    if (!captured_.empty() && (total > limits::archiveBytes || entries.size() > limits::archiveEntries))
        fail("{}: with the captures it would hold {} in {}, and etscope opens archives of up to {} in {}.",
             path_.string(), formatBytes(total), counted(std::ssize(entries), "file"),
             formatBytes(limits::archiveBytes), counted(limits::archiveEntries, "file"));

    const Path zip = scratch_.path() / "report.zip";
    try {
        writeZip(zip, entries, reportArchiveMark, progress);
    } catch (const Error& error) {
        fail("{}: cannot be written: {}.", path_.string(), error.what());
    }
    requireWholeFiles();
    std::error_code error;
    std::filesystem::rename(zip, path_, error);
    if (error) fail("{}: cannot be written: {}.", path_.string(), error.message());
}

bool isReportArchive(const Path& path) {
    std::error_code unknown;
    const FileHandle file = std::filesystem::is_regular_file(path, unknown) ? mapIfReadable(path) : nullptr;
    return file && looksLikeZip(file->bytes()) && asText(file->bytes()).ends_with(reportArchiveMark);
}

Path workspaceInReport(const Path& path) {
    const std::optional<PlaceInArchive> place = placeInArchive(path / packedWorkspace);
    if (!place || !place->content())
        fail(
            "{}: it is a bug report that was written without its captures, so there is no comparison to open. Unpack "
            "it, and open report.html in a browser.",
            path.string());
    noteInput(path);
    return path / packedWorkspace;
}

}  // namespace etscope
