#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include <tuple>
#include "core/base/file.h"
#include "core/base/limits.h"

namespace etscope {
namespace {

std::uintptr_t pageSize = 0;

void mapZeros(int signal, siginfo_t* info, void* /*context*/) {
    auto* page = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(info->si_addr) / pageSize * pageSize);
    const bool mended = info->si_code == BUS_ADRERR &&
                        ::mmap(page, pageSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    if (!mended) std::signal(signal, SIG_DFL);
}

const char* lastWords = "";
int lastStatus = 0;

void stop(int /*signal*/) {
    std::ignore = ::write(STDERR_FILENO, lastWords, std::strlen(lastWords));
    ::_exit(lastStatus);
}

}  // namespace

void stopAtTruncatedFiles(const char* message, int status) {
    lastWords = message;
    lastStatus = status;
    std::signal(SIGBUS, stop);
}

FileHandle steady(const FileHandle& file) {
    const Bytes bytes = file->bytes();
    if (pageSize == 0 || bytes.size() > limits::copiedBytes) return file;
    return std::make_shared<const MappedFile>(file->path(), std::vector(bytes.begin(), bytes.end()));
}

void surviveTruncatedFiles() {
    pageSize = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
    struct sigaction action {};
    action.sa_sigaction = mapZeros;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, nullptr);
}

}  // namespace etscope
