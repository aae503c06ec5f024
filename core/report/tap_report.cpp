#include "core/report/tap_report.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/report/json_report.h"

namespace etscope {

std::string tapText(const Capture& capture, const TapResult& result, const Path& folder) {
    const MethodInfo& method = capture.methods[result.method];
    const std::string program = printable((folder / "model.pte").string());
    std::string text = fmt::format("Wrote {} and taps.json. After the {} of its own, {} returns {} of {} in all.\n",
                                   program, counted(static_cast<std::int64_t>(result.ownOutputs), "output"),
                                   method.name, counted(std::ssize(result.taps), "tap"), formatBytes(result.bytes));
    if (result.wanted > result.taps.size())
        text += fmt::format("{} more did not fit within --max-size, so these are spread evenly.\n",
                            result.wanted - result.taps.size());
    for (int id = 0; id < std::ssize(method.plan->instructions); ++id) {
        const Instruction& call = method.plan->instructions[id];
        if (call.kind != OpKind::Delegate || method.compiledAt(id)) continue;
        text += fmt::format("The graph of {} cannot be read, so only what its calls give is tapped.\n", call.name);
        break;
    }
    if (!capture.files.data.empty()) text += "It needs the same .ptd files as before.\n";
    std::string command = "etscope check " + shellWord(program);
    for (const Path& data : capture.files.data) command += " --data " + shellWord(data.string());
    return text + fmt::format(
                      "Run it in place of the original, and save all its outputs in order. Then:\n"
                      "  {} --input INPUT --output OUTPUTS\n",
                      command);
}

std::string tapJson(const Capture& capture, const TapResult& result, const Path& folder) {
    return jsonDocument([&](JsonWriter& out) {
        out.field("program", (folder / "model.pte").string());
        out.field("method", capture.methods[result.method].name);
        out.field("outputs", result.ownOutputs);
        out.field("bytes", result.bytes);
        out.field("left_out", result.wanted - result.taps.size());
        std::size_t output = result.ownOutputs;
        out.objects("taps", result.taps, [&](const TapSite& tap) {
            out.field("output", output++);
            out.field("node", nameOfTap(capture, tap));
        });
    });
}

}  // namespace etscope
