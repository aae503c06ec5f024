#include "core/base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <array>
#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>
#include "core/base/error.h"

#ifdef __APPLE__
#include <crt_externs.h>
#include <mach-o/dyld.h>
#define environ (*_NSGetEnviron())
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace etscope {
namespace {

/// Children have process groups of their own, so an interrupt from the terminal does not reach them by itself.
std::array<std::atomic<pid_t>, 256> children;

void passOn(int signal) {
    for (const auto& child : children) {
        if (const pid_t group = child; group > 0) ::kill(-group, SIGKILL);
    }
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

/// Leaves nothing of the group running.
class Child {
public:
    explicit Child(pid_t id) : id_(id) {
        static std::once_flag once;
        std::call_once(once, [] {
            for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
                if (std::signal(signal, passOn) == SIG_IGN) std::signal(signal, SIG_IGN);
            }
        });
        for (auto& slot : children) {
            if (pid_t none = 0; !slot_ && slot.compare_exchange_strong(none, id)) slot_ = &slot;
        }
    }
    ~Child() {
        if (!ended_) {
            // A moment to tidy up, such as to release a board.
            ::kill(-id_, SIGTERM);
            for (int i = 0; i < 100 && !poll(); ++i) std::this_thread::sleep_for(std::chrono::milliseconds(10));
            ::kill(-id_, SIGKILL);
            if (!ended_) ::waitpid(id_, nullptr, 0);
        }
        if (slot_) *slot_ = 0;
    }
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;

    bool poll() { return ended_ = ended_ || ::waitpid(id_, &status_, WNOHANG) != 0; }
    ProcessResult result() const {
        return WIFEXITED(status_) ? ProcessResult{ProcessResult::End::Exited, WEXITSTATUS(status_)}
                                  : ProcessResult{ProcessResult::End::Killed, WTERMSIG(status_)};
    }

private:
    pid_t id_;
    std::atomic<pid_t>* slot_ = nullptr;
    int status_ = 0;
    bool ended_ = false;
};

pid_t spawn(std::vector<std::string> arguments, const Path& folder, const Path& log) {
    const int output = ::open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (output < 0) fail("{}: cannot be written: {}.", log.string(), std::generic_category().message(errno));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&actions, output, stream);
    if (!folder.empty()) posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    std::vector<char*> words(arguments.size() + 1);
    for (std::size_t i = 0; i < arguments.size(); ++i) words[i] = arguments[i].data();
    pid_t id = 0;
    const int error = posix_spawnp(&id, arguments.at(0).c_str(), &actions, &attributes, words.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    ::close(output);
    if (error != 0) fail("{}: cannot be started: {}.", arguments[0], std::generic_category().message(error));
    return id;
}

}  // namespace

ProcessResult runProcess(const std::vector<std::string>& arguments, const Path& folder, const Path& log, double seconds,
                         const Progress& progress) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = Clock::now();
    // Where whoever started this program ignores SIGCHLD, no child's status could be had.
    if (struct sigaction current{}; ::sigaction(SIGCHLD, nullptr, &current) == 0 && current.sa_handler == SIG_IGN)
        std::signal(SIGCHLD, SIG_DFL);
    Child child(spawn(arguments, folder, log));
    while (!child.poll()) {
        progress.check();
        if (std::chrono::duration<double>(Clock::now() - start).count() > seconds)
            return {ProcessResult::End::TimedOut};
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    return child.result();
}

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
