// One libFuzzer program for all targets. tests/fuzz/run drives it:
//   FUZZ_TARGET=NAME fuzzer ...   fuzzes that target
//   FUZZ_SEEDS=FOLDER fuzzer      writes each target's seeds into a folder of its name there

#include <algorithm>
#include <cstdlib>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/parallel.h"
#include "tests/fuzz/targets.h"

using namespace etscope;
using namespace etscope::test;

namespace {

const FuzzTarget* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    setThreadCount(1);
    if (const char* folder = std::getenv("FUZZ_SEEDS")) {
        for (const FuzzTarget& target : fuzzTargets()) {
            createFolder(Path(folder) / target.name);
            int count = 0;
            for (const std::string& seed : target.seeds())
                writeFile(Path(folder) / target.name / fmt::format("seed-{}", count++), seed);
        }
        std::exit(0);
    }
    const char* name = std::getenv("FUZZ_TARGET");
    const auto found = std::ranges::find(fuzzTargets(), name ? name : "", &FuzzTarget::name);
    if (found == fuzzTargets().end()) fail("FUZZ_TARGET names no target.");
    chosen = &*found;
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    chosen->run({data, size});
    return 0;
}
