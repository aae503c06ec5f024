#include "core/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include <libdeflate.h>
#include <algorithm>
#include "core/base/archive.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/base/truncation.h"

namespace etscope {
namespace {

std::string lastError() {
    return std::generic_category().message(errno);
}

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
        return path.filename().native().starts_with("._") || path.filename() == "__MACOSX";
    });
    std::sort(paths.begin(), paths.end(),
              [](const Path& a, const Path& b) { return naturalLess(a.native(), b.native()); });
    return paths;
}

}  // namespace

MappedFile::MappedFile(Path path) : path_(std::move(path)) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int descriptor = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        const std::string cause = lastError();
        const std::optional<PlaceInArchive> place = placeInArchive(path_);
        const std::optional<SharedBytes> content = place ? place->content() : std::nullopt;
        if (!content) fail("{}: cannot be opened: {}.", path_.string(), place ? "the archive has no such file" : cause);
        owner_ = content->owner;
        bytes_ = content->bytes;
        return;
    }
    struct stat status {};
    std::string problem;
    if (::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        problem = "it is not a regular file";
    } else if (status.st_size > 0) {
        const auto size = static_cast<std::size_t>(status.st_size);
        const void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (start == MAP_FAILED) {
            problem = lastError();
        } else {
            bytes_ = {static_cast<const std::uint8_t*>(start), size};
        }
    }
    ::close(descriptor);
    if (!problem.empty()) fail("{}: cannot be read: {}.", path_.string(), problem);
    identity_.emplace(status.st_dev, status.st_ino);
    if (!bytes_.empty()) noteMapped(*this);
}

MappedFile::MappedFile(Path path, std::vector<std::uint8_t> content) : path_(std::move(path)) {
    const auto kept = std::make_shared<const std::vector<std::uint8_t>>(std::move(content));
    owner_ = kept;
    bytes_ = *kept;
}

MappedFile::~MappedFile() {
    if (bytes_.empty() || owner_) return;
    noteUnmapped(*this);
    ::munmap(const_cast<std::uint8_t*>(bytes_.data()), bytes_.size());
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
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0 && ::stat(fileOnTheWay(path).c_str(), &status) != 0) return 0;
#ifdef __APPLE__
    const timespec changed = status.st_ctimespec;
#else
    const timespec changed = status.st_ctim;
#endif
    return mixHash(mixHash(mixHash(0, status.st_ino), status.st_size),
                   changed.tv_sec * 1'000'000'000ULL + changed.tv_nsec);
}

FileHandle mapIfReadable(const Path& path) {
    try {
        return mapFile(path);
    } catch (const Error&) {
        return nullptr;
    }
}

}  // namespace etscope
