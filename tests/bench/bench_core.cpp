// Measures the core against its goals: bench_core [CAPTURE]
// Each time is the best of three. tests/tools/record_mobilenet.py records a full-size capture to replay.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <functional>

#include "core/analysis/compare/comparison.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "schema/etdump_generated.h"
#include "tests/support/chain_model.h"
#include "tests/support/data.h"
#include "tests/support/seeded.h"

using namespace etscope;
using namespace etscope::test;

namespace {

double bestSeconds(const std::function<void()>& work) {
    double best = INFINITY;
    for (int turn = 0; turn < 3; ++turn) {
        const auto start = std::chrono::steady_clock::now();
        work();
        best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return best;
}

void printRow(const std::string& what, double seconds, const std::string& notes, const char* goal = "") {
    fmt::print("{:<40} {:>9.1f}  {:<62} {}\n", what, 1000 * seconds, notes, goal);
    std::fflush(stdout);
}

/// Runs `work` in a child process, and returns its peak resident memory in bytes.
std::uint64_t inChild(const std::function<void()>& work) {
    std::fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        try {
            work();
        } catch (const std::exception& error) {
            fmt::print(stderr, "{}\n", error.what());
            _exit(1);
        }
        _exit(0);
    }
    int status = 0;
    rusage usage{};
    if (child < 0 || wait4(child, &status, 0, &usage) != child || status != 0) fail("A child process failed.");
    return static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
}

/// Repeats the runs of a real timing dump until there are `events` events. As in the runtime's own dumps, each event
/// has its own copy of its name.
void writeLongDump(const Path& path, std::size_t events) {
    namespace wire = etscope::wire::dump;
    const FileHandle file = mapFile(capturePath("cnn-timing-a") / "etdump.etdp");
    const Dump source = readDump(file->bytes());
    const std::int64_t period = source.blocks.back().events.back().end - source.blocks.front().events.front().start;
    flatbuffers::FlatBufferBuilder builder;
    std::vector<flatbuffers::Offset<wire::Block>> blocks;
    for (std::size_t written = 0, next = 0; written < events; ++next) {
        const DumpBlock& block = source.blocks[next % source.blocks.size()];
        const auto lap = static_cast<std::int64_t>(next / source.blocks.size());
        if (lap > 0 && block.name != source.blocks.back().name) continue;  // the method is loaded once
        std::vector<flatbuffers::Offset<wire::Entry>> entries;
        for (const DumpEvent& event : block.events) {
            const auto span = wire::CreateSpanDirect(
                builder, source.names[event.name].c_str(), event.instruction == noInstruction ? -1 : 0,
                event.instruction, -1, nullptr, nullptr, event.start + lap * period, event.end + lap * period);
            entries.push_back(wire::CreateEntry(builder, span));
        }
        written += entries.size();
        blocks.push_back(wire::CreateBlockDirect(builder, block.name.c_str(), -1, nullptr, &entries));
    }
    wire::FinishSizePrefixedDumpBuffer(builder, wire::CreateDumpDirect(builder, 0, &blocks));
    writeFile(path, std::string_view(reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()));
}

void benchOps(const Path& folder) {
    std::filesystem::copy_file(capturePath("cnn-timing-a") / "model.pte", folder / "model.pte");
    double previous = 0;
    for (const std::int64_t events : {100'000, 1'000'000}) {
        // A child inherits its parent's peak memory, so the parent must stay small.
        inChild([&] { writeLongDump(folder / "etdump.etdp", events); });
        std::uint64_t peak = 0;
        const double seconds = bestSeconds([&] {
            peak = inChild([&] {
                dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
                execl(ETSCOPE_PROGRAM, "etscope", "ops", folder.c_str(), "--json", nullptr);
                fail("{} cannot be run.", ETSCOPE_PROGRAM);
            });
        });
        printRow(fmt::format("ops --json, {} events", grouped(events)), seconds,
                 fmt::format("file {}, peak RSS {}{}", formatBytes(std::filesystem::file_size(folder / "etdump.etdp")),
                             formatBytes(peak),
                             previous > 0 ? fmt::format(", {:.1f}x the row above", seconds / previous) : ""),
                 previous > 0 ? "1 s, 300 MB" : "");
        previous = seconds;
    }
}

void benchAlign(bool dataflow) {
    double previous = 0;
    for (const int ops : {2'000, 20'000, 200'000}) {
        const ChainModel reference({ops / 4, false, dataflow});
        const ChainModel target({ops / 4, true, dataflow});
        Alignment alignment;
        const double seconds = bestSeconds([&] { alignment = align(reference.graph, target.graph); });
        printRow(fmt::format("align, {} ops, {}", grouped(ops), dataflow ? "dataflow" : "no dataflow"), seconds,
                 fmt::format("{} of {} blocks right{}",
                             grouped(blocksMatched(reference, target, alignment.counterparts)), grouped(ops / 4),
                             previous > 0 ? fmt::format(", {:.1f}x the row above", seconds / previous) : ""),
                 ops == 20'000 ? "1 s, linear" : "");
        previous = seconds;
    }
}

void benchDiff() {
    constexpr std::int64_t count = 1 << 24;
    Seeded random(1);
    std::vector<float> a(count);
    std::vector<float> b(count);
    for (std::int64_t i = 0; i < count; ++i) {
        a[i] = static_cast<float>(random.uniform() - 0.5);
        b[i] = static_cast<float>(a[i] + 1e-3 * random.uniform());
    }
    std::string figures;
    const double plain = bestSeconds([&] {
        double largest = 0, relative = 0, error = 0, aa = 0, bb = 0, ab = 0;
        std::int64_t outside = 0;
        for (std::int64_t i = 0; i < count; ++i) {
            const double x = a[i], y = b[i], gap = std::abs(x - y);
            largest = std::max(largest, gap);
            relative = std::max(relative, gap / std::abs(x));
            error += gap * gap, aa += x * x, bb += y * y, ab += x * y;
            outside += gap > 5e-4 + 1e-3 * std::abs(x);
        }
        figures = fmt::format("{} outside, max {:.0e}, rel {:.0e}, {:.1f} dB, cos {:.3f}", grouped(outside), largest,
                              relative, 10 * std::log10(aa / error), ab / std::sqrt(aa * bb));
    });
    printRow("scalar loop, 16M float32", plain, figures);
    const Tensor reference = Tensor::owning(DType::Float32, {count}, std::move(a));
    const Tensor target = Tensor::owning(DType::Float32, {count}, std::move(b));
    TensorDiff result;
    const double seconds = bestSeconds([&] { result = diff(reference, target, {1e-3, 5e-4}); });
    printRow("diff, 16M float32", seconds,
             fmt::format("{} outside, {:.1f} dB, {:.1f}x as fast as the loop", grouped(result.mismatches), result.snrDb,
                         plain / seconds));
}

void benchReplay(const Path& capture) {
    Comparison result;
    const double seconds = bestSeconds([&] { result = replay(openStudy({capture})); });
    printRow("open and replay " + result.target->capture->label, seconds,
             fmt::format("{} of {} ops replayed, {}", result.replay.replayed, result.replay.total,
                         counted(std::ssize(result.suspects), "suspect")),
             "2 s for MobileNetV2");
}

}  // namespace

int main(int argc, char** argv) {
    std::string folder = (std::filesystem::temp_directory_path() / "etscope-bench-XXXXXX").string();
    if (!mkdtemp(folder.data())) {
        fmt::print(stderr, "{}: it cannot be created.\n", folder);
        return 2;
    }
    int status = 0;
    try {
        fmt::print("{:<40} {:>9}  {:<62} {}\n", "what", "ms", "notes", "goal");
        benchOps(folder);
        benchAlign(true);
        benchAlign(false);
        benchDiff();
        if (argc > 1) benchReplay(argv[1]);
    } catch (const Error& error) {
        fmt::print(stderr, "{}\n", error.what());
        status = 2;
    }
    std::filesystem::remove_all(folder);
    return status;
}
