#include "core/base/output.h"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <mutex>
#include <set>

#include "core/base/archive.h"
#include "core/base/draft.h"
#include "core/base/error.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "core/base/truncation.h"

namespace etscope {
namespace {

std::atomic<bool> guardsInputs = false;
std::mutex inputsMutex;
std::set<std::uint64_t> inputStamps;

/// Which of ExecuTorch's files this is, in words for a message. It is empty for any other file.
std::string_view executorchKindOf(const MappedFile& file) {
    const Bytes bytes = file.bytes();
    if (hasMagic(bytes, 4, "ED00") || hasMagic(bytes, 8, "ED00")) return "an ETDump";
    if (hasMagic(bytes, 4, "ET12") || hasMagic(bytes, 4, "BP0")) return "an ExecuTorch program";
    if (hasMagic(bytes, 4, "FT01")) return "a program's weights";
    if (hasMagic(bytes, 30, "ETRECORD_V0")) return "an ETRecord";
    const bool isBuffer = isOneOf(file.path().filename().string(), "debug_output.bin debug_buffer.bin");
    return isBuffer ? "a debug buffer" : "";
}

[[noreturn]] void failAsProtected(const Path& path, std::string_view kind) {
    fail("{}: it is {}, which etscope never overwrites. Choose another name.", path.string(), kind);
}

[[noreturn]] void failToWrite(const Path& path) {
    fail("{}: cannot be written: {}.", path.string(), std::generic_category().message(errno));
}

}  // namespace

void refuseToOverwriteInputs() {
    guardsInputs = true;
}

void noteInput(const Path& path) {
    const std::uint64_t stamp = changeStamp(path);
    const std::scoped_lock lock(inputsMutex);
    if (stamp != 0) inputStamps.insert(stamp);
}

void requireNoInput(const Path& path) {
    const std::scoped_lock lock(inputsMutex);
    if (guardsInputs && inputStamps.contains(changeStamp(path))) failAsProtected(path, "an input");
}

void requireWritable(const Path& path) {
    std::error_code error;
    if (!guardsInputs || !std::filesystem::is_regular_file(path, error)) return;
    requireNoInput(path);
    const FileHandle file = mapIfReadable(std::filesystem::canonical(path, error));
    if (const std::string_view kind = file ? executorchKindOf(*file) : ""; !kind.empty()) failAsProtected(path, kind);
}

void writeFile(const Path& path, const std::function<void(std::ostream&)>& write) {
    requireWritable(path);
    // Where the program's output is redirected to a file, /dev/stdout leads there, and that file must be added to.
    if (std::ostream* stream = standardStreamAt(path)) {
        write(*stream);
        if (!stream->flush()) failToWrite(path);
        return;
    }
    const auto writeTo = [&](const Path& place) {
        std::ofstream out(place, std::ios::binary);
        if (out) write(out);
        out.close();
        if (!out) failToWrite(path);
    };
    std::error_code error;
    // Renaming over a device or a pipe would replace it.
    if (std::filesystem::is_other(path, error)) return writeTo(path);
    // A link stays, and the file that it leads to is replaced.
    const Path real = std::filesystem::is_symlink(path, error) ? std::filesystem::weakly_canonical(path, error) : path;
    const Path folder = real.parent_path();
    // Of many files that go into one folder, only the first has it searched.
    thread_local std::optional<Path> searched;
    if (std::exchange(searched, folder) != folder) removeAbandonedDrafts(folder);
    const Draft draft(folder, path);
    const Path written = draft.path() / "file";
    writeTo(written);
    requireWholeFiles();
    if (const auto before = std::filesystem::status(real, error); std::filesystem::is_regular_file(before))
        std::filesystem::permissions(written, before.permissions(), error);
    std::filesystem::rename(written, real, error);
    if (error) fail("{}: cannot be written: {}.", path.string(), error.message());
}

void writeFile(const Path& path, std::string_view content) {
    writeFile(path, [&](std::ostream& out) { out << content; });
}

void createFolder(const Path& path) {
    std::error_code error;
    std::filesystem::create_directories(path, error);
    if (error) fail("{}: the folder cannot be made: {}.", path.string(), error.message());
}

}  // namespace etscope
