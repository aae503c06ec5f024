#include "core/base/file.h"

#include <libdeflate.h>

#include <algorithm>

#include "core/base/archive.h"
#include "core/base/error.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "core/base/truncation.h"

namespace etscope {
namespace {

/// An archive that cannot be read is no folder.
std::optional<PlaceInArchive> placeIfReadable(const Path& path) {
    try {
        return placeInArchive(path);
    } catch (const Error&) {
        return std::nullopt;
    }
}

std::vector<Path> entriesIn(const Path& folder, std::filesystem::file_type type) {
    std::error_code error;
    std::vector<Path> paths;
    for (std::filesystem::directory_iterator entry(folder.empty() ? "." : folder, error), end; !error && entry != end;
         entry.increment(error)) {
        if (std::error_code ignored; entry->status(ignored).type() == type)
            paths.push_back(folder / entry->path().filename());
    }
    // The parent of "a.zip/etdump.etdp" is written without its slash.
    if (const auto place = error ? placeIfReadable(folder / "") : std::nullopt) {
        for (const std::string& name : place->names(type)) paths.push_back(folder / name);
    }
    std::erase_if(paths, [](const Path& path) {
        return path.filename().string().starts_with("._") || path.filename() == "__MACOSX";
    });
    std::sort(paths.begin(), paths.end(),
              [](const Path& a, const Path& b) { return naturalLess(a.string(), b.string()); });
    return paths;
}

}  // namespace

MappedFile::MappedFile(Path path) : path_(std::move(path)) {
    std::string cause;
    if (const std::optional<FileMapping> mapping = mapForReading(path_, cause)) {
        bytes_ = mapping->bytes;
        identity_ = mapping->identity;
        if (!bytes_.empty()) noteMapped(*this);
        return;
    }
    const std::optional<PlaceInArchive> place = placeInArchive(path_);
    const std::optional<SharedBytes> content = place ? place->content() : std::nullopt;
    if (!content) fail("{}: cannot be opened: {}.", path_.string(), place ? "the archive has no such file" : cause);
    owner_ = content->owner;
    bytes_ = content->bytes;
}

MappedFile::MappedFile(Path path, std::vector<std::uint8_t> content) : path_(std::move(path)) {
    const auto kept = std::make_shared<const std::vector<std::uint8_t>>(std::move(content));
    owner_ = kept;
    bytes_ = *kept;
}

MappedFile::~MappedFile() {
    if (bytes_.empty() || owner_) return;
    noteUnmapped(*this);
    unmap(bytes_.data(), bytes_.size());
}

FileHandle mapFile(const Path& path) {
    return std::make_shared<const MappedFile>(path);
}

std::vector<Path> filesIn(const Path& folder) {
    return entriesIn(folder, std::filesystem::file_type::regular);
}

std::vector<Path> foldersIn(const Path& folder) {
    return entriesIn(folder, std::filesystem::file_type::directory);
}

bool isFolder(const Path& path) {
    std::error_code error;
    if (std::filesystem::is_directory(path, error)) return true;
    const std::optional<PlaceInArchive> place = error ? placeIfReadable(path) : std::nullopt;
    using enum std::filesystem::file_type;
    return place && !(place->names(regular).empty() && place->names(directory).empty());
}

std::string checksumOf(Bytes bytes) {
    return fmt::format("{:08x}-{}", libdeflate_crc32(0, bytes.data(), bytes.size()), bytes.size());
}

std::uint64_t changeStamp(const Path& path) {
    if (const std::optional<std::uint64_t> stamp = stampOfFile(path)) return *stamp;
    return stampOfFile(fileOnTheWay(path)).value_or(0);
}

FileHandle mapIfReadable(const Path& path) {
    try {
        return mapFile(path);
    } catch (const Error&) {
        return nullptr;
    }
}

}  // namespace etscope
