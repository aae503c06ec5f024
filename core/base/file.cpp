#include "core/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <iostream>

#include <algorithm>
#include <atomic>
#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {
namespace {

std::string lastError() {
    return std::generic_category().message(errno);
}

std::vector<Path> entriesIn(const Path& folder, std::filesystem::file_type type) {
    std::error_code error;
    std::vector<Path> paths;
    for (std::filesystem::directory_iterator entry(folder.empty() ? "." : folder, error), end; !error && entry != end;
         entry.increment(error)) {
        if (std::error_code ignored; entry->status(ignored).type() == type)
            paths.push_back(folder / entry->path().filename());
    }
    std::sort(paths.begin(), paths.end(),
              [](const Path& a, const Path& b) { return naturalLess(a.native(), b.native()); });
    return paths;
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

MappedFile::MappedFile(Path path, std::vector<std::uint8_t> content)
    : path_(std::move(path)), content_(std::move(content)), bytes_(content_) {}

MappedFile::~MappedFile() {
    if (!bytes_.empty() && content_.empty()) ::munmap(const_cast<std::uint8_t*>(bytes_.data()), bytes_.size());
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
    return std::filesystem::is_directory(path, error);
}

std::uint64_t changeStamp(const Path& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return 0;
    return mixHash(mixHash(mixHash(0, status.st_ino), status.st_size),
                   status.st_ctim.tv_sec * 1'000'000'000ULL + status.st_ctim.tv_nsec);
}

FileHandle mapIfReadable(const Path& path) {
    try {
        return mapFile(path);
    } catch (const Error&) {
        return nullptr;
    }
}

void writeFile(const Path& path, const std::function<void(std::ostream&)>& write) {
    // Where the program's output is redirected to a file, /dev/stdout leads there, and that file must be added to.
    for (const auto& [descriptor, stream] : {std::pair(STDOUT_FILENO, &std::cout), {STDERR_FILENO, &std::cerr}}) {
        struct stat named {};
        struct stat open {};
        if (::stat(path.c_str(), &named) != 0 || ::fstat(descriptor, &open) != 0 || named.st_dev != open.st_dev ||
            named.st_ino != open.st_ino)
            continue;
        write(*stream);
        if (!stream->flush()) fail("{}: cannot be written: {}.", path.string(), lastError());
        return;
    }
    std::error_code error;
    // Renaming over a device or a pipe would replace it.
    const bool special = std::filesystem::is_other(path, error);
    // Through a link to the file itself. The count keeps two threads from sharing a scratch file.
    static std::atomic<int> count = 0;
    const Path real =
        !special && std::filesystem::is_symlink(path, error) ? std::filesystem::weakly_canonical(path, error) : path;
    const Path scratch = special ? path : real.parent_path() / fmt::format(".etscope-{}-{}.part", ::getpid(), count++);
    try {
        std::ofstream out(scratch, std::ios::binary);
        if (out) write(out);
        out.close();
        if (!out) fail("{}: cannot be written: {}.", path.string(), lastError());
        if (special) return;
        if (const auto before = std::filesystem::status(real, error); std::filesystem::is_regular_file(before))
            std::filesystem::permissions(scratch, before.permissions(), error);
        std::filesystem::rename(scratch, real, error);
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
