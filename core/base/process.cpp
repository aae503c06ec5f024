#include "core/base/process.h"

#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/base/error.h"

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace etscope {

Path ownProgram() {
    std::error_code error;
#ifdef __APPLE__
    std::uint32_t size = 0;
    _NSGetExecutablePath(nullptr, &size);
    std::string path(size, '\0');
    _NSGetExecutablePath(path.data(), &size);
    return std::filesystem::canonical(path.c_str(), error);
#else
    return std::filesystem::read_symlink("/proc/self/exe", error);
#endif
}

std::string ownArchitecture() {
    utsname names{};
    ::uname(&names);
    return names.machine;
}

void becomeProgram(const Path& program, char** arguments) {
    ::execv(program.c_str(), arguments);
    fail("{}: cannot be started: {}.", program.string(), std::generic_category().message(errno));
}

void keepFreedMemory() {
#ifdef __GLIBC__
    ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
    ::mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif
}

void useLargePages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
    constexpr std::size_t page = 2 << 20;
    if (bytes >= 2 * page && std::align(page, page, start, bytes)) ::madvise(start, bytes / page * page, MADV_HUGEPAGE);
#endif
}

bool errorsGoToTerminal() {
    return ::isatty(STDERR_FILENO) == 1;
}

}  // namespace etscope
