#include "core/gate/device_commands.h"

#include <algorithm>
#include <future>
#include "core/base/child_process.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/devices/device.h"
#include "core/devices/run_program.h"
#include "core/formats/executorch/run_facts.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

/// Replaces the placeholders in one pass, so that a name with braces in it stays as it is.
std::string filledIn(std::string_view word, const std::map<std::string_view, std::string>& values) {
    std::string result;
    while (!word.empty()) {
        const auto found =
            std::ranges::find_if(values, [&](const auto& entry) { return word.starts_with(entry.first); });
        result += found == values.end() ? word.substr(0, 1) : found->second;
        word.remove_prefix(found == values.end() ? 1 : found->first.size());
    }
    return result;
}

void produce(const MatrixFile& file, const MatrixFile::Model& model, const MatrixFile::Device& device,
             Production& production, const Progress& progress) {
    const Path& log = production.log;
    const auto absolute = [](const Path& path) { return std::filesystem::absolute(path).string(); };
    const Path& capture = model.captures.at(device.name);
    const std::map<std::string_view, std::string> values = {
        {"{model}", model.name},
        {"{device}", device.name},
        {"{capture}", absolute(capture)},
        {"{reference}", file.reference.empty() ? "" : absolute(model.captures.at(file.reference))}};
    std::vector<std::string> arguments;
    arguments.reserve(device.command.size());
    for (const std::string& word : device.command) arguments.push_back(filledIn(word, values));
    createFolder(log.parent_path());
    std::error_code error;
    const bool isFile = std::filesystem::exists(capture, error)
                            ? !isFolder(capture)
                            : isOneOf(lowerCase(capture.extension().string()),
                                      ".etdp .bin .raw .dat .log .txt .npy .npz .safetensors .pt .pth");
    const Path folder = isFile ? Path(absolute(capture)).parent_path() : capture;
    createFolder(folder);
    std::map<Path, std::uint64_t> before;
    for (const Path& path : filesIn(folder)) before[path] = changeStamp(path);
    const ProcessResult result = runProcess(
        {.arguments = arguments, .folder = file.path.parent_path(), .log = log, .seconds = device.timeout}, progress);
    const bool succeeded = result.succeeded();
    const std::vector<Path> after = filesIn(folder);
    for (const Path& path : after) {
        if (before.contains(path) && before[path] == changeStamp(path)) production.untouched.push_back(path.filename());
    }
    if (succeeded && production.untouched.size() < after.size()) return;
    production.logEnd = lastLineOf(log);
    fail("{} {}. Its log is {}.", printable(Path(arguments[0]).filename().string()),
         succeeded ? "wrote nothing to " + capture.string() : describeEnd(result, device.timeout), log.string());
}

void runModel(const MatrixFile& file, const MatrixFile::Model& model, const MatrixFile::Device& device,
              Production& production, const Progress& progress) {
    RunRequest request = model.runs.at(device.name);
    production.log = request.folder / RunFacts::logName;
    // Every device is fed the reference's tokens, so that all steps can be compared.
    if (!request.prompt.empty() && device.name != file.reference && model.runs.contains(file.reference)) {
        request.prompt.clear();
        request.program.inputs = {model.captures.at(file.reference)};
    }
    Progress own(&progress);  // the stages of one run are not the matrix's
    const CaptureHandle capture = runOnDevice(request, own);
    // A model that crashed has a capture that shows where, and so fails like any other.
    if (const auto& failure = capture->runFacts->failure; failure && !failure->isModels) fail("{}", failure->message);
}

}  // namespace

void Production::requireFresh(const CaptureFiles& files) const {
    for (const Path& path : {files.dump, files.buffer}) {
        if (std::ranges::count(untouched, path.filename()) > 0)
            fail("{}: the device's command did not write it, so it is from an earlier run. Its log is {}.",
                 path.string(), log.string());
    }
}

std::map<std::pair<std::string, std::string>, Production> produceCaptures(const MatrixFile& file,
                                                                          const std::vector<Subject>& cells,
                                                                          const Path& logs, Progress& progress) {
    std::map<std::pair<std::string, std::string>, Production> productions;
    for (const Subject& cell : cells) {
        for (const std::string& device : {file.reference, cell.device}) {
            if (file.device(device).makesCaptures())
                productions[{cell.model, device}] = {logs / (fileNameOf(cell.model, device) + ".log")};
        }
    }
    progress.begin("Running on the devices", productions.size());
    const auto runAll = [&](const MatrixFile::Device& device) {
        for (const MatrixFile::Model& model : file.models) {
            const auto found = productions.find({model.name, device.name});
            if (found == productions.end()) continue;
            try {
                if (device.on.empty()) {
                    produce(file, model, device, found->second, progress);
                } else {
                    runModel(file, model, device, found->second, progress);
                }
            } catch (const Error& error) {
                found->second.problem = error.what();
            }
            progress.advance();
        }
    };
    // The reference's first, since the others may read its capture.
    if (!file.reference.empty()) runAll(file.device(file.reference));
    std::map<std::pair<bool, std::string>, std::vector<const MatrixFile::Device*>> queues;
    for (const MatrixFile::Device& device : file.devices) {
        if (device.name == file.reference || !device.makesCaptures()) continue;
        const bool hasCommand = device.on.empty();
        queues[{hasCommand, hasCommand ? device.name : deviceNamed(device.on)->place()}].push_back(&device);
    }
    std::vector<std::future<void>> running;
    running.reserve(queues.size());
    for (const auto& queue : queues) {
        running.push_back(std::async(std::launch::async, [&] {
            for (const MatrixFile::Device* device : queue.second) runAll(*device);
        }));
    }
    for (std::future<void>& each : running) each.get();
    return productions;
}

}  // namespace etscope
