#include "core/capture/discovery.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/npy.h"
#include "core/formats/tensor_data.h"

namespace etscope {
namespace {

enum class FileKind { Dump, Program, Record, Data, Unrecognised, Foreign };

std::string lowerCaseName(const Path& path) {
    std::string name = path.filename().string();
    for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    return name;
}

bool hasBufferName(const Path& path) {
    return isOneOf(lowerCaseName(path), "debug_output.bin debug_buffer.bin");
}

bool isText(Bytes bytes) {
    const Bytes start = bytes.first(std::min<std::size_t>(bytes.size(), 512));
    return std::all_of(start.begin(), start.end(),
                       [](std::uint8_t byte) {
                           return byte >= ' ' || byte == '\n' || byte == '\r' || byte == '\t' || byte == 0x1b;
                       }) &&
           std::count_if(start.begin(), start.end(), [](std::uint8_t byte) { return byte >= 0x7f; }) * 8 <=
               std::ssize(start);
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
    if (contains(name, "etrecord") && !isText(bytes)) return FileKind::Record;
    if (hasBufferName(file.path())) return FileKind::Unrecognised;
    const bool foreign = isText(bytes) || looksLikeZip(bytes) || looksLikeNpy(bytes) || hasMagic(bytes, 1, "PNG") ||
                         hasMagic(bytes, 1, "ELF") || name.starts_with('.');
    return foreign ? FileKind::Foreign : FileKind::Unrecognised;
}

std::vector<FileHandle> filesIn(const Path& folder) {
    std::error_code error;
    std::vector<Path> paths;
    for (std::filesystem::directory_iterator entry(folder.empty() ? "." : folder, error), end; !error && entry != end;
         entry.increment(error)) {
        if (std::error_code ignored; entry->is_regular_file(ignored))
            paths.push_back(folder / entry->path().filename());
    }
    std::sort(paths.begin(), paths.end());
    std::vector<FileHandle> files;
    for (const Path& path : paths) {
        try {
            files.push_back(mapFile(path));
        } catch (const Error&) {  // someone else's file in a shared folder is no reason to stop
            continue;
        }
    }
    return files;
}

}  // namespace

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
    std::error_code error;
    const bool isFolder = std::filesystem::is_directory(request.path, error);
    Candidates result;
    result.folder = isFolder ? request.path : request.path.parent_path();
    const FileHandle given = isFolder ? nullptr : mapFile(request.path);

    std::map<FileKind, std::vector<FileHandle>> byKind;
    for (const FileHandle& file : filesIn(result.folder)) byKind[kindOf(*file)].push_back(file);
    result.otherDumps = byKind[FileKind::Dump].size() > 1;
    const auto choose = [&](FileKind kind, const FileHandle& file) {
        byKind[kind] = {file};
        result.named.push_back(file->path());
    };
    if (given) {
        const FileKind kind = kindOf(*given);
        if (given->bytes().empty() && kind != FileKind::Dump) fail("{}: the file is empty.", request.path.string());
        if (kind == FileKind::Foreign ||
            (kind == FileKind::Unrecognised && byKind[FileKind::Dump].empty() && request.files.dump.empty())) {
            fail("{}: it is not an ETDump, a program, a bundled program or an ETRecord{}.", request.path.string(),
                 kind == FileKind::Foreign ? "" : "; if it is a debug buffer, its dump is not beside it");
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

    const auto& dumps = byKind[FileKind::Dump];
    if (dumps.size() > 1)
        fail("{}: there are several dumps here ({}). Name the one to open.", result.folder.string(), fileNames(dumps));
    if (!dumps.empty()) result.dump = dumps.front();
    result.programs = byKind[FileKind::Program];
    result.records = byKind[FileKind::Record];
    result.data = byKind[FileKind::Data];
    result.unrecognised = byKind[FileKind::Unrecognised];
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
    if (needed == 0) return nullptr;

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
        if (fitting.size() == 1 && !candidates.otherDumps) return fitting.front();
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
