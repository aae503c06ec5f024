#include "core/base/child_process.h"

#include <fcntl.h>
#include <unistd.h>
#include <uv.h>
#include <array>
#include <csignal>
#include <mutex>

#include <sys/stat.h>
#include <chrono>
#include <cstring>
#include <utility>
#include "core/base/error.h"
#include "core/base/text.h"

namespace etscope {
namespace {

constexpr std::size_t mostChildren = 256;

/// Children have process groups of their own, so an interrupt from the terminal does not reach them by itself.
std::array<std::atomic<int>, mostChildren> childGroups;

void passSignalOn(int signal) {
    for (const auto& child : childGroups) {
        if (const int group = child; group > 0) ::kill(-group, SIGKILL);
    }
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

/// Returns the slot to clear once the group is gone, or null if all are taken.
std::atomic<int>* killOnInterrupt(int group) {
    static std::once_flag once;
    std::call_once(once, [] {
        for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
            if (std::signal(signal, passSignalOn) == SIG_IGN) std::signal(signal, SIG_IGN);
        }
    });
    for (auto& slot : childGroups) {
        if (int none = 0; slot.compare_exchange_strong(none, group)) return &slot;
    }
    return nullptr;
}

class Descriptor {
public:
    Descriptor(const Path& path, int flags) : number(::open(path.c_str(), flags | O_CLOEXEC, DEFFILEMODE)) {
        if (number < 0) fail("{}: cannot be opened: {}.", path.string(), std::generic_category().message(errno));
    }
    ~Descriptor() { ::close(number); }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;

    const int number;
};

/// A running program. libuv's callbacks only take notes, so that no exception passes through that library.
class Child {
public:
    explicit Child(const ProcessCall& call)
        : call_(call),
          input_(call.input.empty() ? Path("/dev/null") : call.input, O_RDONLY),
          log_(call.log, O_WRONLY | O_CREAT | O_TRUNC) {
        constexpr std::uint64_t millisecondsBetweenChecks = 50;
        if (const int error = uv_loop_init(&loop_)) failToStart(error);
        loop_.data = this;
        uv_pipe_init(&loop_, &output_, 0);
        uv_timer_init(&loop_, &timer_);
        uv_timer_start(
            &timer_, [](uv_timer_t*) {}, millisecondsBetweenChecks, millisecondsBetweenChecks);
    }

    /// Leaves nothing of its group running, unless it ended by itself.
    ~Child() {
        // A moment to tidy up, such as to release a board.
        constexpr double graceSeconds = 1;
        if (isRunning_) {
            uv_read_stop(outputStream());
            uv_kill(-process_.pid, SIGTERM);
            const double start = seconds();
            while (isRunning_ && seconds() - start < graceSeconds) uv_run(&loop_, UV_RUN_ONCE);
            uv_kill(-process_.pid, SIGKILL);
            while (isRunning_) uv_run(&loop_, UV_RUN_ONCE);
        }
        if (slot_) *slot_ = 0;
        uv_walk(
            &loop_, [](uv_handle_t* handle, void*) { uv_close(handle, nullptr); }, nullptr);
        uv_run(&loop_, UV_RUN_DEFAULT);
        uv_loop_close(&loop_);
    }
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;

    ProcessResult run(const Progress& progress) {
        spawn();
        const double start = seconds();
        double lastSign = start;
        while (isRunning_) {
            progress.check();
            if (seconds() - start > call_.seconds) return {ProcessResult::End::TimedOut};
            uv_run(&loop_, UV_RUN_ONCE);
            const bool wrote = passOutputOn();
            if (noteInputTaken() || wrote) lastSign = seconds();
            if (seconds() - lastSign > call_.silentSeconds) return {ProcessResult::End::FellSilent};
        }
        // A server that it started, as adb and ssh do, may keep the pipe open. So only what is there already is read.
        do {
            uv_run(&loop_, UV_RUN_NOWAIT);
        } while (passOutputOn());
        return result_;
    }

private:
    static Child& owning(const uv_loop_t* loop) { return *static_cast<Child*>(loop->data); }
    static double seconds() {
        return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
    }
    uv_stream_t* outputStream() { return reinterpret_cast<uv_stream_t*>(&output_); }

    [[noreturn]] void failToStart(int error) const {
        fail("{}: cannot be started: {}.", call_.arguments.at(0), std::generic_category().message(-error));
    }

    void spawn() {
        std::vector<std::string> arguments = call_.arguments;
        std::vector<char*> words(arguments.size() + 1);
        for (std::size_t i = 0; i < arguments.size(); ++i) words[i] = arguments[i].data();
        const uv_stdio_container_t log{UV_INHERIT_FD, {.fd = log_.number}};
        const uv_stdio_container_t pipe{static_cast<uv_stdio_flags>(UV_CREATE_PIPE | UV_WRITABLE_PIPE),
                                        {.stream = outputStream()}};
        std::array streams = {uv_stdio_container_t{UV_INHERIT_FD, {.fd = input_.number}}, call_.output ? pipe : log,
                              log};
        const uv_process_options_t options{.exit_cb = noteExit,
                                           .file = arguments.at(0).c_str(),
                                           .args = words.data(),
                                           .cwd = call_.folder.empty() ? nullptr : call_.folder.c_str(),
                                           .flags = UV_PROCESS_DETACHED,
                                           .stdio_count = static_cast<int>(streams.size()),
                                           .stdio = streams.data()};
        if (const int error = uv_spawn(&loop_, &process_, &options)) failToStart(error);
        isRunning_ = true;
        slot_ = killOnInterrupt(process_.pid);
        if (call_.output) uv_read_start(outputStream(), lendMemory, noteOutput);
    }

    static void noteExit(uv_process_t* process, std::int64_t status, int signal) {
        Child& child = owning(process->loop);
        child.isRunning_ = false;
        child.result_ = signal == 0 ? ProcessResult{ProcessResult::End::Exited, static_cast<int>(status)}
                                    : ProcessResult{ProcessResult::End::Killed, signal};
    }

    static void lendMemory(uv_handle_t* handle, std::size_t wanted, uv_buf_t* buffer) {
        std::vector<char>& piece = owning(handle->loop).piece_;
        piece.resize(wanted);
        *buffer = uv_buf_init(piece.data(), piece.size());
    }

    static void noteOutput(uv_stream_t* stream, ssize_t count, const uv_buf_t* buffer) {
        std::vector<std::uint8_t>& received = owning(stream->loop).received_;
        if (count > 0) received.insert(received.end(), buffer->base, buffer->base + count);
        if (count < 0) uv_read_stop(stream);
    }

    /// Hands the output that has arrived to the caller, and returns whether there was any.
    bool passOutputOn() {
        if (received_.empty()) return false;
        call_.output(received_);
        received_.clear();
        return true;
    }

    /// The program shares its place in the file with this process. Returns whether that has moved.
    bool noteInputTaken() {
        const off_t before = std::exchange(taken_, ::lseek(input_.number, 0, SEEK_CUR));
        if (taken_ > before && call_.tookInput) call_.tookInput(taken_ - before);
        return taken_ > before;
    }

    const ProcessCall& call_;
    Descriptor input_;
    Descriptor log_;
    uv_loop_t loop_{};
    uv_process_t process_{};
    uv_pipe_t output_{};
    uv_timer_t timer_{};
    std::atomic<int>* slot_ = nullptr;
    bool isRunning_ = false;
    ProcessResult result_;
    std::vector<char> piece_;
    std::vector<std::uint8_t> received_;
    off_t taken_ = 0;
};

}  // namespace

ProcessResult runProcess(const ProcessCall& call, const Progress& progress) {
    return Child(call).run(progress);
}

std::string describeEnd(const ProcessResult& result, double seconds) {
    switch (result.end) {
    case ProcessResult::End::Exited: return fmt::format("exited with {}", result.code);
    case ProcessResult::End::Killed: return fmt::format("was killed by signal {}", result.code);
    case ProcessResult::End::FellSilent: return "stopped answering";
    case ProcessResult::End::TimedOut: break;
    }
    return fmt::format("was stopped after {} s", seconds);
}

std::string describeSignal(int signal) {
    return fmt::format("signal {} ({})", signal, ::strsignal(signal));
}

std::string lastLineOf(const Path& log) {
    constexpr std::size_t longest = 400;
    const FileHandle file = mapIfReadable(log);
    const Bytes end = file ? file->bytes().last(std::min(file->bytes().size(), longest)) : Bytes();
    const std::string_view text = trimmed(asText(end));
    return printable(text.substr(text.find_last_of("\r\n") + 1));
}

Path findProgram(const std::string& name) {
    const char* folders = std::getenv("PATH");
    for (const std::string_view folder : split(folders ? folders : "", ':')) {
        Path path = Path(folder) / name;
        if (::access(path.c_str(), X_OK) == 0 && !isFolder(path)) return path;
    }
    return {};
}

}  // namespace etscope
