#include "core/capture/discovery.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "core/base/archive.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/arm/runner_log.h"
#include "core/formats/arm/tosa.h"
#include "core/formats/executorch/bundle.h"
#include "core/formats/executorch/etdump.h"
#include "core/formats/executorch/etrecord.h"
#include "core/formats/executorch/run_facts.h"
#include "core/formats/executorch/tensor_data.h"
#include "core/formats/tensors/npy.h"
#include "core/formats/tensors/safetensors.h"
#include "core/formats/tensors/torch_save.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

enum class FileKind { Dump, Program, Record, Data, Unrecognised, Foreign };

std::string lowerCaseName(const Path& path) {
    return lowerCase(path.filename().string());
}

/// A runner's log goes by its ending too, since its start may be noise that does not look like text.
bool isRunnerLogFile(const MappedFile& file) {
    return isOneOf(lowerCase(file.path().extension().string()), ".log .txt") && looksLikeRunnerLog(file.bytes());
}

FileKind kindOf(const MappedFile& file) {
    const Bytes bytes = file.bytes();
    if (looksLikeDump(bytes)) return FileKind::Dump;
    if (looksLikeBundle(bytes) || looksLikeProgram(bytes)) return FileKind::Program;
    if (looksLikeTensorData(bytes)) return FileKind::Data;
    if (looksLikeRecord(bytes)) return FileKind::Record;
    // A file too damaged to recognise goes by its name, so that its reader can say what is wrong with it.
    const std::string name = lowerCaseName(file.path());
    if (name.ends_with(".etdp") || name == "etdump.bin") return FileKind::Dump;
    if (name.ends_with(".pte") || name.ends_with(".bpte")) return FileKind::Program;
    if (name.ends_with(".ptd")) return FileKind::Data;
    if (contains(name, "etrecord") && !looksLikeText(bytes)) return FileKind::Record;
    if ((name.starts_with("debug_output") || name.starts_with("debug_buffer")) && name.ends_with(".bin"))
        return FileKind::Unrecognised;
    const bool foreign = looksLikeText(bytes) || looksLikeZip(bytes) || looksLikeNpy(bytes) ||
                         looksLikeSafetensors(bytes) || looksLikeTosa(bytes) || looksLikeGzip(bytes) ||
                         hasMagic(bytes, 1, "PNG") || hasMagic(bytes, 1, "ELF") || name.starts_with('.') ||
                         isRunnerLogFile(file);
    return foreign ? FileKind::Foreign : FileKind::Unrecognised;
}

bool holdsLoggedDump(const FileHandle& file) {
    return isRunnerLogFile(*file) && readRunnerLog(readText(file->bytes())).dump;
}

bool isSameFile(const FileHandle& a, const FileHandle& b) {
    std::error_code error;
    return a->path() == b->path() || std::filesystem::equivalent(a->path(), b->path(), error);
}

/// Of two links to one file, the one with a buffer's name stands for it, or else the file itself.
bool isBetterLink(const Path& link, const Path& other) {
    std::error_code error;
    return !hasBufferName(other) && (hasBufferName(link) || std::filesystem::is_symlink(other, error));
}

/// Someone else's file in a shared folder is no reason to stop, but one that is named as a part is told of.
std::map<FileKind, std::vector<FileHandle>> sortFolder(Candidates& result) {
    std::map<FileKind, std::vector<FileHandle>> byKind;
    std::map<std::pair<FileKind, FileIdentity>, std::size_t> places;
    const auto addOnce = [&](FileKind kind, const FileHandle& file) {
        std::vector<FileHandle>& files = byKind[kind];
        std::size_t place = files.size();
        if (const auto& identity = file->identity()) place = places.try_emplace({kind, *identity}, place).first->second;
        if (place == files.size()) {
            files.push_back(file);
        } else if (isBetterLink(file->path(), files[place]->path())) {
            files[place] = file;
        }
    };
    for (const Path& path : filesIn(result.folder)) {
        const std::string name = lowerCaseName(path);
        try {
            const FileHandle file = mapFile(path);
            addOnce(kindOf(*file), file);
            if (name == "taps.json") result.taps = file;
            if (name == RunFacts::fileName) result.runFacts = file;
            if (name == RunFacts::outdatedName) result.outdatedMark = path;
        } catch (const Error& error) {
            if (hasBufferName(path)) result.unreadableBuffer = error.what();
            const FileKind kind = kindOf(MappedFile(path, {}));
            if (kind == FileKind::Dump || kind == FileKind::Program || kind == FileKind::Record)
                result.findings.push_back({Severity::Warning, FindingCode::LeftOut, error.what(), "It is left out."});
        }
    }
    return byKind;
}

void requireListable(const Path& folder) {
    std::error_code error;
    const std::filesystem::directory_iterator first(folder, error);
    // A folder that can be listed but not entered shows names, and nothing behind them.
    if (!error && first != std::filesystem::directory_iterator())
        std::ignore = std::filesystem::symlink_status(first->path(), error);
    if (error && error != std::errc::not_a_directory)
        fail("{}: the folder cannot be read: {}.", folder.string(), error.message());
}

/// Puts the dump and the buffer that a runner printed into its log in the place of files.
void unpackLog(const FileHandle& file, Candidates& result) {
    RunnerLog log = readRunnerLog(readText(file->bytes()));
    const std::string path = file->path().string();
    if (!log.dump) {
        fail("{}: {}.", path,
             log.buffer ? "the log is cut short: it ends after the debug buffer began, and before the ETDump"
                        : "the log holds no ETDump. Build the runner with the event tracer on");
    }
    const auto warn = [&](FindingCode code, const std::string& message, const char* fix) {
        result.findings.push_back({Severity::Warning, code, fmt::format("{}: {}.", path, message), fix});
    };
    for (const auto& [name, payload] : {std::pair("ETDump", &log.dump), std::pair("debug buffer", &log.buffer)}) {
        if (!*payload) continue;
        if (!(*payload)->complete) {
            warn(FindingCode::TruncatedLog,
                 fmt::format("the log is cut short within the {}, after {}", name,
                             formatBytes((*payload)->bytes.size())),
                 "Capture the log again, up to #[END].");
        } else if ((*payload)->garbled) {
            warn(FindingCode::InterleavedLog,
                 fmt::format("other text cuts into the {} and cannot be told from it, so only its first {} are read",
                             name, formatBytes((*payload)->bytes.size())),
                 "Capture the log with nothing else printing.");
        } else if ((*payload)->interruptions > 0) {
            warn(FindingCode::InterleavedLog,
                 fmt::format("other text cuts into the {} in {}, and is left out", name,
                             counted((*payload)->interruptions, "place")),
                 "If the values look wrong, capture the log with nothing else printing.");
        }
    }
    if (log.dumpCount > 1)
        warn(FindingCode::SeveralDumps,
             fmt::format("the log holds {} dumps, and the last whole one is used", log.dumpCount),
             "Cut the log to open another.");
    result.dump = std::make_shared<const MappedFile>(file->path(), std::move(log.dump->bytes));
    if (log.buffer)
        result.loggedBuffer = std::make_shared<const MappedFile>(file->path(), std::move(log.buffer->bytes));
    result.totals = std::move(log.totals);
    result.fromLog = true;
}

}  // namespace

bool holdsCapture(const Path& folder) {
    return std::ranges::any_of(filesIn(folder), [](const Path& path) {
        const FileHandle file = mapIfReadable(path);
        return file && (kindOf(*file) == FileKind::Dump || looksLikeBundle(file->bytes()));
    });
}

bool holdsProgram(const Path& folder) {
    return std::ranges::any_of(filesIn(folder), [](const Path& path) {
        const FileHandle file = mapIfReadable(path);
        return file && kindOf(*file) == FileKind::Program;
    });
}

bool isPartOfCapture(const MappedFile& file) {
    return looksLikeDump(file.bytes()) || looksLikeRecord(file.bytes()) || kindOf(file) == FileKind::Program;
}

std::optional<Path> folderInArchive(const Path& path) {
    const FileHandle file = isFolder(path) ? nullptr : mapIfReadable(path);
    if (!file || !fileOnTheWay(path).empty()) return std::nullopt;
    const Bytes bytes = file->bytes();
    const bool zipByName = lowerCaseName(path).ends_with(".zip");
    if (!looksLikeArchive(bytes) || looksLikeRecord(bytes) || looksLikeTorchSave(bytes) ||
        (looksLikeZip(bytes) && !zipByName && (looksLikeNpz(bytes) || kindOf(*file) != FileKind::Foreign)))
        return std::nullopt;
    const std::optional<PlaceInArchive> top = placeInArchive(path / "");
    if (!top) return std::nullopt;
    // Folders with a dump come before those with only a program or an ETRecord.
    std::map<int, std::set<Path>> folders;
    for (const auto& entry : *top->files) {
        if (entry.first.starts_with("._") || contains(entry.first, "/._")) continue;
        const FileHandle member = mapFile(path / entry.first);
        const FileKind kind = kindOf(*member);
        const bool isModel = kind == FileKind::Program || kind == FileKind::Record;
        if (kind == FileKind::Dump || holdsLoggedDump(member) || isModel)
            folders[isModel ? 1 : 0].insert(path / Path(entry.first).parent_path());
    }
    if (folders.empty()) return std::nullopt;
    const std::set<Path>& found = folders.begin()->second;
    if (found.size() == 1) return *found.begin();
    constexpr std::size_t mostListed = 6;
    std::vector<std::string> names;
    names.reserve(found.size());
    for (const Path& folder : found) names.push_back(folder.string());
    fail("{}: it holds several captures. Name one of them: {}.", path.string(), joinSome(names, mostListed));
}

bool Candidates::isNamed(const FileHandle& file) const {
    return std::find(named.begin(), named.end(), file->path()) != named.end();
}

std::string fileNames(const std::vector<FileHandle>& files) {
    std::vector<std::string> names;
    names.reserve(files.size());
    for (const FileHandle& file : files) names.push_back(printable(file->path().filename().string()));
    constexpr std::size_t mostListed = 6;
    return joinSome(names, mostListed);
}

Candidates discover(const CaptureRequest& request) {
    Candidates result;
    const Path start = folderInArchive(request.path).value_or(request.path);
    const FileHandle given = isFolder(start) ? nullptr : mapFile(start);
    result.folder = given ? start.parent_path() : start;
    if (!given) requireListable(start);
    if (const Path archive = fileOnTheWay(result.folder / ""); archive == result.folder) result.folder /= "";

    std::map<FileKind, std::vector<FileHandle>> byKind = sortFolder(result);
    result.otherDumps = byKind[FileKind::Dump];
    const auto choose = [&](FileKind kind, const FileHandle& file) {
        byKind[kind] = {file};
        result.named.push_back(file->path());
    };
    if (given) {
        FileKind kind = kindOf(*given);
        if ((kind == FileKind::Foreign || (kind == FileKind::Unrecognised && !hasBufferName(given->path()))) &&
            looksLikeRunnerLog(given->bytes()))
            kind = FileKind::Dump;
        // This throws for a gzip file that is too damaged to show what it holds.
        if (kind == FileKind::Foreign && looksLikeGzip(given->bytes())) placeInArchive(start / "");
        if (given->bytes().empty() && kind != FileKind::Dump) fail("{}: the file is empty.", request.path.string());
        if (kind == FileKind::Foreign ||
            (kind == FileKind::Unrecognised && byKind[FileKind::Dump].empty() && request.files.dump.empty())) {
            fail(
                "{}: it is not an ETDump, a program, a bundled program or an ETRecord, nor tensors, a runner's log or "
                "a GPU trace{}.",
                request.path.string(),
                looksLikeArchive(given->bytes()) ? "; nor is there a capture in this archive"
                : kind == FileKind::Foreign
                    ? ""
                    : "; if it is a debug buffer, its dump is not beside it; if it is a raw tensor, "
                      "give --dtype and --shape, or --program");
        }
        if (kind != FileKind::Data) choose(kind, given);
    }
    for (const auto& [kind, path] : {std::pair(FileKind::Dump, request.files.dump),
                                     {FileKind::Unrecognised, request.files.buffer},
                                     {FileKind::Program, request.files.program},
                                     {FileKind::Record, request.files.record}}) {
        if (!path.empty()) choose(kind, mapFile(path));
    }
    if (!request.files.data.empty()) byKind[FileKind::Data].clear();
    for (const Path& path : request.files.data) {
        byKind[FileKind::Data].push_back(mapFile(path));
        result.named.push_back(path);
    }

    auto& dumps = byKind[FileKind::Dump];
    if (dumps.empty()) std::ranges::copy_if(byKind[FileKind::Foreign], std::back_inserter(dumps), holdsLoggedDump);
    if (request.ignoresDump) dumps.clear();
    // Outputs that are given stand for a run of their own.
    if (!request.files.outputs.empty())
        std::erase_if(dumps, [&](const FileHandle& file) { return !result.isNamed(file); });
    if (dumps.size() > 1)
        fail("{}: there are several dumps here ({}). Name the one to open.", result.folder.string(), fileNames(dumps));
    if (!dumps.empty()) result.dump = dumps.front();
    if (result.dump && !looksLikeDump(result.dump->bytes()) && looksLikeRunnerLog(result.dump->bytes()))
        unpackLog(FileHandle(result.dump), result);
    // A dump that is named from elsewhere stands in for the folder's own.
    const auto isOpened = [&](const FileHandle& file) { return isSameFile(file, result.dump); };
    if (!result.dump || (std::erase_if(result.otherDumps, isOpened) == 0 && !result.fromLog)) result.otherDumps.clear();
    result.programs = byKind[FileKind::Program];
    result.records = byKind[FileKind::Record];
    result.data = byKind[FileKind::Data];
    result.unrecognised = byKind[FileKind::Unrecognised];
    // A log that starts with noise passes for binary.
    std::erase_if(result.unrecognised,
                  [&](const FileHandle& file) { return result.fromLog && file->path() == result.dump->path(); });
    if (!result.dump && result.programs.empty() && result.records.empty()) {
        if (!result.findings.empty()) fail("{}", result.findings.front().message);
        fail("{}: there is no ETDump, program or ETRecord in this folder.", result.folder.string());
    }
    return result;
}

}  // namespace etscope
