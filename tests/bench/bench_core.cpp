// Measures parts of the core by themselves: bench_core [CAPTURE]
// Each time is the best of three. tests/tools/record_mobilenet.py records a full-size capture to replay.

#include <fmt/core.h>

#include <chrono>
#include <functional>

#include "core/base/text.h"
#include "core/compare/comparison.h"
#include "tests/support/chain_model.h"
#include "tests/support/data.h"
#include "tests/support/examined.h"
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

void printRow(const std::string& what, double seconds, const std::string& notes) {
    fmt::print("{:<44} {:>9.1f} ms  {}\n", what, 1000 * seconds, notes);
    std::fflush(stdout);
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
                             previous > 0 ? fmt::format(", {:.1f}x the row above", seconds / previous) : ""));
        previous = seconds;
    }
}

void benchLayouts() {
    const Shape shape = {1, 64, 512, 512};
    const auto tensor = [&](std::uint64_t seed) {
        Seeded random(seed);
        std::vector<float> values(elementCount(shape));
        for (float& value : values) value = static_cast<float>(1 + 1e-2 * random.uniform());
        return Tensor::owning(DType::Float32, shape, std::move(values));
    };
    const Tensor reference = tensor(1);
    const Tensor target = tensor(2);
    const double plain = bestSeconds([&] { diff(reference, target, {1e-3, 1e-3}); });
    printRow("diff, 16M float32", plain, "");
    const Tensor last = target.restrided(shape, stridesForOrder(shape, std::array<std::uint8_t, 4>{0, 2, 3, 1}));
    const double mixed = bestSeconds([&] { diff(reference, last, {1e-3, 1e-3}); });
    printRow("the same, one side channels-last", mixed, fmt::format("{:.1f}x the row above", mixed / plain));
}

void benchReplay(const Path& capture) {
    Diagnosis result;
    const double seconds = bestSeconds([&] { result = test::replay(openStudy({capture})); });
    printRow("open and replay " + result.target->capture->label, seconds,
             fmt::format("{} of {} ops replayed, {}", result.coverage().replayed, result.coverage().total,
                         counted(std::ssize(result.suspects), "suspect")));
}

}  // namespace

int main(int argc, char** argv) {
    benchAlign(true);
    benchAlign(false);
    benchLayouts();
    if (argc > 1) benchReplay(argv[1]);
}
