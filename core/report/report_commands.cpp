#include "core/report/report_commands.h"

#include <fmt/format.h>

#include "core/base/text.h"
#include "core/report/bug_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

/// The captures as a command takes them, each with a space before it.
std::string captureOperands(const Comparison& comparison, const NamedSides& sides, bool strip) {
    const FolderFilter withoutFolders = folderFilterOf(comparison);
    std::vector<std::string> words;
    for (const auto& side : sides) words.push_back(shellWord(withoutFolders(side.second->request.path.string())));
    const bool areTwo = sides.size() == 2;
    const bool confusable =
        areTwo && words[0] == words[1] && sides[0].second->request.path != sides[1].second->request.path;
    if (strip || confusable) return areTwo ? " REFERENCE TARGET" : " TARGET";
    return " " + join(words, " ");
}

/// The flags that say how the captures are read.
std::string readingFlags(const Comparison& comparison, const NamedSides& sides, bool strip) {
    const FolderFilter withoutFolders = folderFilterOf(comparison, strip);
    std::string flags;
    for (const auto& [side, capture] : sides) {
        const CaptureRequest& request = capture->request;
        const std::string prefix = side == "target" ? " --" : " --reference-";
        auto files = request.files.listed();
        for (const Path& input : request.inputs) files.emplace_back("input", input);
        if (!request.labels.empty()) files.emplace_back("labels", request.labels);
        if (!request.log.empty()) files.emplace_back("log", request.log);
        for (const Path& runtime : request.runtimes) files.emplace_back("runtime", runtime);
        for (const auto& [role, path] : files)
            flags += fmt::format("{}{} {}", prefix, role, shellWord(withoutFolders(path.string())));
        const TensorOptions& tensors = request.tensors;
        if (tensors.dtype) flags += fmt::format("{}dtype {}", prefix, nameOf(*tensors.dtype));
        if (tensors.shape) flags += fmt::format("{}shape '{}'", prefix, fmt::join(*tensors.shape, ","));
        if (tensors.scale) flags += fmt::format("{}quantised {},{}", prefix, *tensors.scale, tensors.zeroPoint);
        if (tensors.nhwc) flags += prefix + "nhwc";
        if (tensors.recordedOutputs) flags += prefix + "recorded-outputs";
        if (request.precision) flags += fmt::format("{}precision {}", prefix, nameOf(*request.precision));
        if (request.timeUnit) flags += fmt::format("{}time-unit {}", prefix, nameOf(*request.timeUnit));
    }
    const CaptureRequest& request = comparison.target->capture->request;
    if (!request.method.empty()) flags += " --method " + shellWord(request.method);
    if (request.testCase) flags += fmt::format(" --case {}", *request.testCase);
    return flags;
}

}  // namespace

NamedSides sidesOf(const Comparison& comparison) {
    NamedSides sides;
    if (comparison.reference) sides.emplace_back("reference", comparison.reference->capture.get());
    sides.emplace_back("target", comparison.target->capture.get());
    return sides;
}

std::string reproducingCommand(const Comparison& comparison, bool strip) {
    using Kind = Comparison::Kind;
    std::string command;
    if (comparison.kind == Kind::Captures) {
        command = "etscope compare";
    } else if (comparison.kind == Kind::Replay) {
        command = "etscope replay";
    } else {
        command = comparison.options.thorough ? "etscope check" : "etscope verify";
    }
    const NamedSides sides = sidesOf(comparison);
    command += captureOperands(comparison, sides, strip);
    std::string flags = readingFlags(comparison, sides, strip);
    const CompareOptions& options = comparison.options;
    if (comparison.kind != Kind::Replay) flags += toleranceFlags(options.tolerance);
    if (options.targetRun)
        flags += fmt::format(" --{}run {}", comparison.reference ? "target-" : "", *options.targetRun);
    if (!comparison.reference) return command + flags;
    if (options.referenceRun) flags += fmt::format(" --reference-run {}", *options.referenceRun);
    for (const ManualMatch& match : options.manualMatches)
        flags += fmt::format(" --{}match {}{}:{}", match.matched ? "" : "un",
                             match.method.empty() ? "" : match.method + "#", match.reference, match.target);
    return command + flags;
}

std::string profilingCommand(const Comparison& comparison, bool withReference, bool strip) {
    NamedSides sides = sidesOf(comparison);
    if (!withReference) sides = {sides.back()};
    const std::optional<int> run = comparison.options.targetRun;
    return "etscope profile" + captureOperands(comparison, sides, strip) + readingFlags(comparison, sides, strip) +
           (run ? fmt::format(" --run {}", *run) : "");
}

std::string openingCommand(const Comparison& comparison, bool strip) {
    return "etscope" + captureOperands(comparison, sidesOf(comparison), strip);
}

}  // namespace etscope
