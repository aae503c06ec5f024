#include "core/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "core/base/error.h"

namespace etscope {
namespace {

std::string lastError() {
    return std::generic_category().message(errno);
}

}  // namespace

MappedFile::MappedFile(Path path) : path_(std::move(path)) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int descriptor = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) fail("{}: cannot be opened: {}.", path_.string(), lastError());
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
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) ::munmap(const_cast<std::uint8_t*>(bytes_.data()), bytes_.size());
}

FileHandle mapFile(const Path& path) {
    return std::make_shared<const MappedFile>(path);
}

void writeFile(const Path& path, const std::function<void(std::ostream&)>& write) {
    std::error_code error;
    // Renaming over /dev/stdout or a pipe would replace it.
    const bool special = std::filesystem::is_other(path, error);
    const Path scratch = special ? path : Path(fmt::format("{}.{}.part", path.string(), ::getpid()));
    try {
        std::ofstream out(scratch, std::ios::binary);
        if (out) write(out);
        out.close();
        if (!out) fail("{}: cannot be written: {}.", path.string(), lastError());
        if (special) return;
        std::filesystem::rename(scratch, path, error);
        if (error) fail("{}: cannot be written: {}.", path.string(), error.message());
    } catch (...) {
        if (!special) std::filesystem::remove(scratch, error);
        throw;
    }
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
