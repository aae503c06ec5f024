#include "core/session/holdings.h"

#include <fmt/core.h>

#include "core/base/text.h"

namespace etscope {
namespace {

std::string fileNamesOf(const std::vector<Path>& files) {
    constexpr std::size_t mostNamed = 3;
    std::vector<std::string> names;
    for (const Path& file : files) {
        if (!file.empty()) names.push_back(printable(file.filename().string()));
    }
    return joinSome(names, mostNamed);
}

std::string inputsHeld(const Document& document) {
    const Capture& target = document.target();
    if (!target.request.inputs.empty()) return fileNamesOf(target.request.inputs);
    if (!target.runs.empty() && target.runs[0].hasLoggedInputs()) return "logged with each run";
    if (!target.givenInputs.empty()) return "found beside the program";
    return target.bundle ? "in the bundled program" : "";
}

std::string referenceHeld(const Document& document) {
    if (document.sides[Reference]) return document.rows.capture(Reference)->label;
    return document.target().bundle ? "the bundled outputs" : "";
}

}  // namespace

std::vector<Holding> holdingsOf(const Document& document) {
    const Capture& target = document.target();
    if (target.kind != Capture::Kind::Dump) return {};
    const CaptureFiles& files = target.files;
    const bool hasDump = !files.dump.empty();
    const bool logsOps = std::ranges::any_of(target.runs, [](const Run& run) { return !run.tensors.empty(); });
    const bool hasOutputs = hasDump && std::ranges::any_of(target.runs, &Run::hasValues);
    std::vector<Holding> holdings = {
        {"Program", target.program ? fileNamesOf({files.program}) : "",
         "It gives each op's arguments and weights, so that ops can be replayed. It is the .pte that the device ran.",
         Control::Program},
        {"ETRecord", target.record ? fileNamesOf({files.record}) : "",
         "It gives each op's module and source line, and shows a backend's wrong pass. Export with "
         "generate_etrecord=True.",
         Control::Record},
        {"Inputs", inputsHeld(document),
         "They let the program be simulated from its start. Save each as .npy or as raw bytes.", Control::Inputs},
        {"Outputs", hasOutputs ? "logged with each run" : fileNamesOf(files.outputs),
         "They show whether the device gives what the program should. Save each from your app, or run the program "
         "here.",
         Control::DeviceOutputs},
        {"ETDump",
         hasDump ? fmt::format("{}, with {}", fileNamesOf({files.dump}), counted(std::ssize(target.runs), "run")) : "",
         "It gives each op's time. Running the program from here makes one.", Control::Dump},
        {"Ops' tensors",
         logsOps && !target.whyNoData() ? fileNamesOf({files.buffer.empty() ? files.dump : files.buffer}) : "",
         "They let each op be judged by itself. A run from here logs them into a debug buffer.", Control::Buffer},
        {"Reference", referenceHeld(document),
         "A capture that is right shows where the two sides part. Run the program on this machine, or record PyTorch.",
         Control::Reference},
    };
    if (!files.data.empty() || hasFinding(target.findings, FindingCode::MissingWeights))
        holdings.push_back({"Weights", fileNamesOf(files.data),
                            "The program keeps them apart, and no op that reads them can be replayed. They are in the "
                            "export's .ptd file.",
                            Control::Weights});
    return holdings;
}

}  // namespace etscope
