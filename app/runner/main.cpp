// The runner's supervisor. It runs each pass in a child process, so that it can say how that ended and at which op,
// whatever happens to it. schema/runner.fbs describes what it reads and writes.
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <sstream>

#include "app/runner/machine.h"
#include "app/runner/pass.h"
#include "app/runner/stand_in.h"

namespace etscope::runner {
namespace {

using Deadline = std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>>;

Deadline now() {
    return std::chrono::steady_clock::now();
}

[[noreturn]] void giveUp(const char* doing) {
    std::perror(doing);
    ::_exit(EXIT_FAILURE);
}

/// How many of the bytes, from the first, are whole records.
std::size_t wholeRecords(std::string_view bytes) {
    std::size_t whole = 0;
    flatbuffers::uoffset_t size = 0;
    while (bytes.size() - whole >= sizeof size) {
        std::memcpy(&size, &bytes[whole], sizeof size);
        if (bytes.size() - whole - sizeof size < size) break;
        whole += sizeof size + size;
    }
    return whole;
}

bool isFault(int signal) {
    return signal == SIGSEGV || signal == SIGABRT || signal == SIGILL || signal == SIGFPE || signal == SIGBUS ||
           signal == SIGTRAP || signal == SIGSYS;
}

class Supervisor {
public:
    Supervisor(const wire::Job& job, int stream)
        : job_(job), stream_(stream), channel_(stream), deadline_(now() + Deadline::duration(job.seconds())) {
        shared_ = ::mmap(nullptr, sizeof(Whereabouts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (shared_ == MAP_FAILED) giveUp("mmap");
    }

    void run() {
        writeOrExit(stream_, "etscope:begin\n");
        describeMachine(channel_);
        channel_.send();
        Whereabouts* whereabouts = new (shared_) Whereabouts;
        for (int pass = 0; pass < static_cast<int>(job_.passes()->size()) && outcome_ == wire::Outcome::Done; ++pass) {
            whereabouts = new (shared_) Whereabouts;
            supervise(pass, *whereabouts);
        }
        channel_.add(wire::CreateEnded(channel_.builder(), outcome_, code_, whereabouts->call, whereabouts->instruction,
                                       whereabouts->inDelegate));
        channel_.send();
    }

private:
    void supervise(int pass, Whereabouts& whereabouts) {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) != 0) giveUp("pipe");
        const pid_t child = ::fork();
        if (child < 0) giveUp("fork");
        if (child == 0) {
            ::prctl(PR_SET_PDEATHSIG, SIGKILL);
            ::close(ends[0]);
            ::close(stream_);
            Channel own(ends[1]);
            runPass(job_, pass, own, whereabouts);
            std::fflush(stdout);
            ::_exit(EXIT_SUCCESS);
        }
        ::close(ends[1]);
        const bool inTime = relay(ends[0]);
        if (!inTime) ::kill(child, SIGKILL);
        ::close(ends[0]);
        int status = 0;
        ::waitpid(child, &status, 0);
        if (!inTime) {
            outcome_ = wire::Outcome::TimedOut;
        } else if (WIFSIGNALED(status)) {
            code_ = WTERMSIG(status);
            outcome_ = isFault(code_) ? wire::Outcome::Crashed : wire::Outcome::Killed;
        } else if (!whereabouts.isDone) {
            code_ = whereabouts.error;
            outcome_ = wire::Outcome::Refused;
        }
    }

    /// Passes on a child's records until it is gone, without the part of one that it may leave behind.
    /// Returns false if the time is up first.
    bool relay(int source) {
        constexpr int millisecondsBetweenSigns = 1000;
        constexpr std::size_t pipeBytes = 64 << 10;
        std::string received;
        std::vector<char> piece(pipeBytes);
        while (now() < deadline_) {
            pollfd wanted{source, POLLIN, 0};
            if (::poll(&wanted, 1, millisecondsBetweenSigns) <= 0) {
                channel_.add(wire::CreateAlive(channel_.builder()));
                channel_.send();
                continue;
            }
            const ssize_t count = ::read(source, piece.data(), piece.size());
            if (count <= 0) return true;
            received.append(piece.data(), count);
            const std::size_t whole = wholeRecords(received);
            writeOrExit(stream_, std::string_view(received).substr(0, whole));
            received.erase(0, whole);
        }
        return false;
    }

    const wire::Job& job_;
    int stream_;
    Channel channel_;
    Deadline deadline_;
    void* shared_;
    wire::Outcome outcome_ = wire::Outcome::Done;
    int code_ = 0;
};

}  // namespace
}  // namespace etscope::runner

int main(int argc, char** argv) {
    namespace runner = etscope::runner;
    std::ios::sync_with_stdio(false);
    std::ostringstream input;
    if (::isatty(STDIN_FILENO) == 0) input << std::cin.rdbuf();
    const std::string job = input.str();
    flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(job.data()), job.size());
    if (!runner::wire::VerifyJobBuffer(verifier)) {
        std::cerr << "This is etscope's runner, and it was given no whole job. Start it with: etscope run\n";
        return EXIT_FAILURE;
    }
    // A crash must leave no file on the device.
    const rlimit noCore{};
    ::setrlimit(RLIMIT_CORE, &noCore);
    // Backends print to the standard output, so the records get a descriptor of their own.
    const int stream = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
    runner::registerStandIn({argv + 1, argv + argc});
    runner::Supervisor(*runner::wire::GetJob(job.data()), stream).run();
    return EXIT_SUCCESS;
}
