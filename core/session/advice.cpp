#include "core/session/advice.h"

#include <algorithm>
#include <array>

#include "core/base/text.h"

namespace etscope {
namespace {

struct FlagControl {
    std::string_view words;
    std::string_view replacement;
    Control control;
};

// Of two that start alike, the longer comes first.
constexpr auto flagControls = std::to_array<FlagControl>({
    {"--buffer", "“Debug buffer”", Control::Buffer},
    {"--program", "“Program”", Control::Program},
    {"--record", "“ETRecord”", Control::Record},
    {"--data", "“Weights”", Control::Weights},
    {"--input", "“Inputs”", Control::Inputs},
    {"--output", "“Outputs”", Control::DeviceOutputs},
    {"--artifacts", "“Artifacts”", Control::Artifacts},
    {"--tokenizer", "“Tokenizer”", Control::Tokenizer},
    {"--method", "“Method”", Control::Method},
    {"--case", "“Test case”", Control::TestCase},
    {"--time-unit", "“Time unit”", Control::TimeUnit},
    {"--precision", "“Precision”", Control::Precision},
    {"--dtype and --shape", "“Dtype and shape”", Control::RawTensors},
    {"--quantised SCALE,ZERO", "the scale under “Dtype and shape”", Control::RawTensors},
    {"--reference-run", "“Reference run”", Control::Limits},
    {"--target-run", "“Target run”", Control::Limits},
    {"--run", "“Target run”", Control::Limits},
    {"--max-work", "“Work”", Control::Limits},
    {"--min-judged", "“Least judged”", Control::Limits},
    {"--max-kl", "“Max KL”", Control::Limits},
    {"--min-top1", "“Min top-1”", Control::Limits},
    {"give --swapped, or swap the sides in the window", "swap the sides", Control::Swap},
    {"--executorch or EXECUTORCH_ROOT", "“Checkout”", Control::Checkout},
    {"run the program that `etscope tap` writes, or let `etscope bisect` find the op", "use “Find the op”",
     Control::FindOp},
    {"run the program that `etscope tap` writes", "use “Find the op”", Control::FindOp},
    {"with `etscope tap`, and run that program", "with “Find the op”", Control::FindOp},
});

}  // namespace

std::string_view titleOf(Control control) {
    constexpr std::array titles = {"ETDump…",        "Debug buffer…", "Program…",     "ETRecord…",        "Weights…",
                                   "Inputs…",        "Outputs…",      "Artifacts…",   "Tokenizer…",       "Method…",
                                   "Test case…",     "Time unit…",    "Precision…",   "Dtype and shape…", "Limits…",
                                   "Swap the sides", "Checkout…",     "Find the op…", "Reference…"};
    return titles.at(static_cast<std::size_t>(control));
}

Advice adviceOf(std::string_view text) {
    Advice advice;
    for (std::size_t at = 0; at < text.size();) {
        const bool startsWord = at == 0 || text[at - 1] == ' ';
        const auto standsHere = [&](const FlagControl& flag) {
            return text.substr(at).starts_with(flag.words) && contains(" .,:;", text.substr(at + flag.words.size(), 1));
        };
        const auto flag = startsWord ? std::ranges::find_if(flagControls, standsHere) : flagControls.end();
        if (flag == flagControls.end()) {
            advice.text += text[at++];
            continue;
        }
        advice.text += flag->replacement;
        at += flag->words.size();
        if (std::ranges::count(advice.controls, flag->control) == 0) advice.controls.push_back(flag->control);
    }
    return advice;
}

}  // namespace etscope
