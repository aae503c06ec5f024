#include "core/base/process.h"

#include <sys/utsname.h>
#include <unistd.h>
#include <uv.h>

#include <climits>

#include "core/base/error.h"

namespace etscope {

Path ownProgram() {
    std::string path(PATH_MAX, '\0');
    std::size_t size = path.size();
    if (const int error = uv_exepath(path.data(), &size))
        fail("The program's own folder cannot be found: {}.", uv_strerror(error));
    path.resize(size);
    return path;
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
