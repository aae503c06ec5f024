#include "app/cli/run_flags.h"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>
#include "core/base/text.h"

namespace etscope {
namespace {

Flags::Option declareNumbers(const Flags& flags, const std::string& name, std::vector<int>& numbers, int least,
                             int most, const std::string& help) {
    const std::string form = fmt::format("a list of whole numbers from {} to {}, such as 1,2,4", least, most);
    return flags.values(name, "LIST", help, form, [&numbers, least, most](const std::string& text) {
        const std::optional<std::vector<int>> listed = parseCounts(text);
        const auto isAllowed = [&](int number) { return number >= least && number <= most; };
        if (!listed || !std::ranges::all_of(*listed, isAllowed)) return false;
        numbers.insert(numbers.end(), listed->begin(), listed->end());
        return true;
    });
}

}  // namespace

void declareProgramAndDevice(const Flags& flags, RunRequest& request) {
    CaptureRequest& program = request.program;
    flags.path("PROGRAM", program.path, "A .pte or .bpte, or a folder with one").required();
    flags.value("--on", "DEVICE", "Run it on local, ssh:HOST, adb, adb:SERIAL, qemu, qemu:CPU or tosa (local)", "",
                [&request](const std::string& name) {
                    request.device = name;
                    return true;
                });
    flags.path("--runner", request.runner, "Your own build of etscope's runner, or of ExecuTorch's example_runner");
    flags.value("--timeout", "SECONDS", "Stop the runner after this long (600)", "a number of seconds above 0",
                [&request](const std::string& text) {
                    request.seconds = parseReal(text).value_or(0);
                    return std::isfinite(request.seconds) && request.seconds > 0;
                });

    const Flags inputs = flags.under("Inputs, where the program has none bundled");
    inputs.paths(
        "--input", program.inputs,
        "A method input as .npy or raw bytes, or many in a folder or .npz; repeat in order. Or an earlier run");
    declareNumbers(inputs, "--prompt", request.prompt, 0, INT32_MAX,
                   "The ids of a prompt's tokens, for a model with a cache")
        .excludes("--input");
    inputs
        .value("--new-tokens", "N", "How many tokens to generate, each the likeliest (16)",
               "a whole number from 1 to 100000",
               [&request](const std::string& text) {
                   const std::int64_t count = parseInteger(text).value_or(0);
                   request.newTokens = static_cast<int>(count);
                   return count >= 1 && count <= RunRequest::mostNewTokens;
               })
        .needs("--prompt");
    inputs.text("--method", program.method, "The method to run, if not forward or all that have test cases");
    inputs.index("--case", program.testCase, "Only this bundled test case");

    inputs
        .values("--order", "METHODS", "The order of the bundled cases, as a method for each run", "",
                [&request](const std::string& text) {
                    for (const std::string_view name : split(text, ',')) request.order.emplace_back(name);
                    return true;
                })
        .excludes("--case")
        .excludes("--method");
    const Flags parts = flags.under("Parts, where they are not beside the program");
    parts.path("--record", program.files.record, "The ETRecord");
    parts.paths("--data", program.files.data, "A .ptd with weights; repeat for more");
    parts.path("--tokenizer", program.files.tokenizer, "A tokenizer.json, to show tokens as text");
    parts.paths("--artifacts", program.artifacts, "For tosa, a folder or file of Arm's artifacts; repeat for more");
}

void declareRecording(const Flags& flags, RunRequest& request) {
    const Flags group = flags.under("What to record");
    group.flag("--outputs-only", request.outputsOnly, "Keep no tensors but inputs and outputs");
    declareNumbers(group, "--keep-op", request.loggedOps, 0, INT32_MAX, "Keep the tensors of only these instructions")
        .excludes("--outputs-only");
    declareNumbers(group, "--keep-run", request.loggedRuns, 0, INT32_MAX, "Keep ops' tensors in only these runs")
        .excludes("--outputs-only");
    group.index("--repeats", request.repeats, "How many runs to time, or 0 for none (30, or as many as fit in 5 s)");
    declareNumbers(group, "--threads", request.threads, 1, RunRequest::mostThreads,
                   "How many threads to use. Of several, each is timed");
}

}  // namespace etscope
