#include "core/capture/discovery.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/npy.h"
#include "core/formats/runner_log.h"
#include "core/formats/safetensors.h"
#include "core/formats/tensor_data.h"
#include "core/formats/text_file.h"
#include "core/formats/tosa.h"

namespace etscope {
namespace {

enum class FileKind { Dump, Program, Record, Data, Unrecognised, Foreign };

std::string lowerCaseName(const Path& path) {
    return lowerCase(path.filename().string());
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
    if (hasBufferName(file.path())) return FileKind::Unrecognised;
    const bool foreign = looksLikeText(bytes) || looksLikeZip(bytes) || looksLikeNpy(bytes) ||
                         looksLikeSafetensors(bytes) || looksLikeTosa(bytes) || looksLikeGzip(bytes) ||
                         hasMagic(bytes, 1, "PNG") || hasMagic(bytes, 1, "ELF") || name.starts_with('.');
    return foreign ? FileKind::Foreign : FileKind::Unrecognised;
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
    const auto warn = [&](const char* code, const std::string& message, const char* fix) {
        result.findings.push_back({Severity::Warning, code, fmt::format("{}: {}.", path, message), fix});
    };
    for (const auto& [name, payload] : {std::pair("ETDump", &log.dump), std::pair("debug buffer", &log.buffer)}) {
        if (!*payload) continue;
        if (!(*payload)->complete) {
            warn("truncated-log",
                 fmt::format("the log is cut short within the {}, after {}", name,
                             formatBytes((*payload)->bytes.size())),
                 "Capture the log again, up to #[END].");
        } else if ((*payload)->garbled) {
            warn("interleaved-log",
                 fmt::format("other text cuts into the {} and cannot be told from it, so only its first {} are read",
                             name, formatBytes((*payload)->bytes.size())),
                 "Capture the log with nothing else printing.");
        } else if ((*payload)->interruptions > 0) {
            warn("interleaved-log",
                 fmt::format("other text cuts into the {} in {}, and is left out", name,
                             counted((*payload)->interruptions, "place")),
                 "If the values look wrong, capture the log with nothing else printing.");
        }
    }
    if (log.dumpCount > 1)
        warn("several-dumps", fmt::format("the log holds {} dumps, and the last whole one is used", log.dumpCount),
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

bool hasBufferName(const Path& path) {
    return isOneOf(lowerCaseName(path), "debug_output.bin debug_buffer.bin");
}

bool Candidates::isNamed(const FileHandle& file) const {
    return std::find(named.begin(), named.end(), file->path()) != named.end();
}

std::string fileNames(const std::vector<FileHandle>& files) {
    std::vector<std::string> names;
    names.reserve(files.size());
    for (const FileHandle& file : files) names.push_back(printable(file->path().filename().string()));
    return joinSome(names, 6);
}

Candidates discover(const CaptureRequest& request) {
    Candidates result;
    const FileHandle given = isFolder(request.path) ? nullptr : mapFile(request.path);
    result.folder = given ? request.path.parent_path() : request.path;

    std::map<FileKind, std::vector<FileHandle>> byKind;
    for (const Path& path : filesIn(result.folder)) {
        if (const FileHandle file = mapIfReadable(path)) byKind[kindOf(*file)].push_back(file);
    }
    result.otherDumps = byKind[FileKind::Dump].size() > 1;
    const auto choose = [&](FileKind kind, const FileHandle& file) {
        byKind[kind] = {file};
        result.named.push_back(file->path());
    };
    if (given) {
        FileKind kind = kindOf(*given);
        if ((kind == FileKind::Foreign || (kind == FileKind::Unrecognised && !hasBufferName(given->path()))) &&
            looksLikeRunnerLog(given->bytes()))
            kind = FileKind::Dump;
        if (given->bytes().empty() && kind != FileKind::Dump) fail("{}: the file is empty.", request.path.string());
        if (kind == FileKind::Foreign ||
            (kind == FileKind::Unrecognised && byKind[FileKind::Dump].empty() && request.files.dump.empty())) {
            fail(
                "{}: it is not an ETDump, a program, a bundled program or an ETRecord, nor tensors, a runner's log or "
                "a GPU trace{}.",
                request.path.string(),
                kind == FileKind::Foreign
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
    if (dumps.empty()) {
        std::ranges::copy_if(byKind[FileKind::Foreign], std::back_inserter(dumps), [](const FileHandle& file) {
            return isOneOf(lowerCase(file->path().extension().string()), ".log .txt") &&
                   looksLikeRunnerLog(file->bytes()) && readRunnerLog(readText(file->bytes())).dump;
        });
    }
    if (dumps.size() > 1)
        fail("{}: there are several dumps here ({}). Name the one to open.", result.folder.string(), fileNames(dumps));
    if (!dumps.empty()) result.dump = dumps.front();
    if (result.dump && !looksLikeDump(result.dump->bytes()) && looksLikeRunnerLog(result.dump->bytes()))
        unpackLog(FileHandle(result.dump), result);
    result.programs = byKind[FileKind::Program];
    result.records = byKind[FileKind::Record];
    result.data = byKind[FileKind::Data];
    result.unrecognised = byKind[FileKind::Unrecognised];
    // A log that starts with noise passes for binary.
    std::erase_if(result.unrecognised,
                  [&](const FileHandle& file) { return result.fromLog && file->path() == result.dump->path(); });
    if (!result.dump && result.programs.empty() && result.records.empty()) {
        fail("{}: there is no ETDump, program or ETRecord in this folder.", result.folder.string());
    }
    return result;
}

FileHandle chooseBuffer(const Candidates& candidates, std::uint64_t needed, Findings& findings) {
    const auto those = [&](auto test) {
        std::vector<FileHandle> files;
        std::copy_if(candidates.unrecognised.begin(), candidates.unrecognised.end(), std::back_inserter(files), test);
        return files;
    };
    if (const auto named = those([&](const auto& file) { return candidates.isNamed(file); }); !named.empty())
        return named.front();
    if (candidates.loggedBuffer || needed == 0) return candidates.loggedBuffer;

    const auto largeEnough = [&](const FileHandle& file) { return file->bytes().size() >= needed; };
    const std::string stem = candidates.dump->path().stem().string();
    std::string reason = "it is named after the dump";
    auto fitting = those([&](const auto& file) {
        const std::string name = file->path().filename().string();
        return candidates.otherDumps && largeEnough(file) && name.starts_with(stem) && name.size() > stem.size() &&
               contains("._-", name.substr(stem.size(), 1));
    });
    if (fitting.empty()) {
        fitting = those([](const auto& file) { return hasBufferName(file->path()); });
        if (fitting.size() == 1 && !candidates.otherDumps && !candidates.fromLog) return fitting.front();
        reason = "it has the usual name, but it may belong to another dump in the folder";
    }
    if (fitting.empty()) {
        fitting = those(largeEnough);
        reason = "it is the only unrecognised file that is large enough";
    }
    const std::string fix = "Name the buffer with --buffer.";
    if (fitting.size() == 1) {
        findings.push_back({Severity::Warning, "buffer-guessed",
                            fmt::format("{} is taken as the debug buffer, as a guess: {}.", fileNames(fitting), reason),
                            fix});
        return fitting.front();
    }
    if (fitting.empty()) {
        findings.push_back(
            {Severity::Warning, "no-buffer",
             fmt::format("{}: its tensors have no data, because no debug buffer of at least {} is beside it.",
                         candidates.dump->path().string(), formatBytes(needed)),
             "Copy debug_output.bin from the device too, or name it with --buffer."});
    } else {
        findings.push_back({Severity::Warning, "ambiguous-buffer",
                            fmt::format("Tensors have no data, because several files could be the debug buffer: {}.",
                                        fileNames(fitting)),
                            fix});
    }
    return nullptr;
}

}  // namespace etscope
