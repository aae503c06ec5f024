#include "core/base/process.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "core/base/error.h"

#ifdef __APPLE__
#include <mach-o/dyld.h>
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

bool errorsGoToTerminal() {
    return ::isatty(STDERR_FILENO) == 1;
}

}  // namespace etscope
