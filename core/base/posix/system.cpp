#include "core/base/system.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <iostream>

#include "core/base/error.h"
#include "core/base/text.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace etscope {
namespace {

/// Writing takes the room on the disk now. A full disk would otherwise kill the process when it first touches a page.
bool fillWithZeros(int descriptor, std::size_t bytes) {
    constexpr std::size_t bytesPerWrite = std::size_t{256} << 10U;
    static const std::vector<char> zeros(bytesPerWrite);
    while (bytes > 0) {
        const ssize_t written = ::write(descriptor, zeros.data(), std::min(bytes, zeros.size()));
        if (written <= 0) return false;
        bytes -= written;
    }
    return true;
}

FileIdentity identityOf(const struct stat& status) {
    return {status.st_dev, status.st_ino};
}

}  // namespace

std::optional<FileMapping> mapForReading(const Path& path, std::string& cause) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        cause = std::generic_category().message(errno);
        return std::nullopt;
    }
    struct stat status {};
    std::string problem;
    Bytes bytes;
    if (::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        problem = "it is not a regular file";
    } else if (status.st_size > 0) {
        const auto size = static_cast<std::size_t>(status.st_size);
        const void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (start == MAP_FAILED) {
            problem = std::generic_category().message(errno);
        } else {
            bytes = {static_cast<const std::uint8_t*>(start), size};
        }
    }
    ::close(descriptor);
    if (!problem.empty()) fail("{}: cannot be read: {}.", path.string(), problem);
    return FileMapping{bytes, identityOf(status)};
}

std::byte* mapNamelessFile(std::size_t bytes) {
    // Writing beyond this limit kills the process.
    if (rlimit largest{}; ::getrlimit(RLIMIT_FSIZE, &largest) != 0 || largest.rlim_cur < bytes) return nullptr;
    std::error_code error;
    std::string name = (std::filesystem::temp_directory_path(error) / "etscope-XXXXXX").string();
    const int descriptor = error ? -1 : ::mkostemp(name.data(), O_CLOEXEC);
    if (descriptor < 0) return nullptr;
    ::unlink(name.c_str());
    void* start = MAP_FAILED;
    if (fillWithZeros(descriptor, bytes))
        start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    ::close(descriptor);
    return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

std::uint8_t* mapBlankPages(std::size_t bytes) {
    void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    return static_cast<std::uint8_t*>(start);
}

void unmap(const void* start, std::size_t bytes) {
    ::munmap(const_cast<void*>(start), bytes);
}

void useLargePages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
    constexpr std::size_t page = 2 << 20;
    if (bytes >= 2 * page && std::align(page, page, start, bytes)) ::madvise(start, bytes / page * page, MADV_HUGEPAGE);
#endif
}

void keepFreedMemory() {
#ifdef __GLIBC__
    constexpr int largestKeptArray = 32 << 20;  // glibc allows no more
    constexpr int mostKeptBytes = 2 * largestKeptArray;
    ::mallopt(M_MMAP_THRESHOLD, largestKeptArray);
    ::mallopt(M_TRIM_THRESHOLD, mostKeptBytes);
#endif
}

std::optional<std::uint64_t> stampOfFile(const Path& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return std::nullopt;
#ifdef __APPLE__
    const timespec changed = status.st_ctimespec;
#else
    const timespec changed = status.st_ctim;
#endif
    const std::uint64_t nanoseconds = changed.tv_sec * std::uint64_t{std::nano::den} + changed.tv_nsec;
    return mixHash(mixHash(mixHash(0, status.st_ino), status.st_size), nanoseconds);
}

std::ostream* standardStreamAt(const Path& path) {
    struct stat named {};
    if (::stat(path.c_str(), &named) != 0) return nullptr;
    for (const auto& [descriptor, stream] : {std::pair(STDOUT_FILENO, &std::cout), {STDERR_FILENO, &std::cerr}}) {
        struct stat open {};
        if (::fstat(descriptor, &open) == 0 && identityOf(open) == identityOf(named)) return stream;
    }
    return nullptr;
}

Path homeFolder() {
    const char* home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe): nothing sets it
    return home ? home : "";
}

}  // namespace etscope
