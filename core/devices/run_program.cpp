#include "core/devices/run_program.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/output.h"
#include "core/base/text.h"
#include "core/capture/discovery.h"
#include "core/devices/recording.h"
#include "core/devices/tosa_device.h"
#include "core/program/loading.h"

namespace etscope {
namespace {

constexpr const char* dumpName = "etdump.etdp";
constexpr const char* bufferName = "debug_output.bin";

void markOutdated(const Path& folder) {
    const FileHandle facts = mapIfReadable(folder / RunFacts::fileName);
    if (!facts || !contains(asText(facts->bytes()), RunFacts::format)) return;
    writeFile(folder / RunFacts::outdatedName,
              "A later `etscope run` into this folder has not finished, so the capture here is from before that.\n");
}

/// The advice on linking is of no use for an NPU that this machine cannot have.
std::string fixOn(const Device& device, const Finding& finding) {
    if (finding.code != FindingCode::MissingBackend || !contains(finding.message, ethosBackend)) return finding.fix;
    return joinSentences(
        {"The device tosa runs Ethos-U calls on Arm's reference model: choose that, or give --on tosa.",
         device.name() == "local" ? "" : finding.fix});
}

std::string sentencesOf(const Findings& findings, const Device& device) {
    std::vector<std::string> sentences;
    for (const Finding& finding : findings) {
        if (finding.severity == Severity::Error)
            sentences.push_back(joinSentences({finding.message, fixOn(device, finding)}));
    }
    return joinSentences(sentences);
}

void requireKernels(const Capture& program, const RunnerFiles& runner, const Device& device) {
    if (!runner.isSelfContained()) return;
    const std::string lacks = sentencesOf(checkRunner(program, runner.all(), device.ownBackends()), device);
    if (!lacks.empty())
        fail(
            "{}: {} The manual's page on recording says how to build a runner with that, for --runner. Nothing was "
            "sent to the device.",
            program.files.program.string(), lacks);
}

/// Tidies the device however the work ends.
class Visit {
public:
    Visit(Device& device, const DeviceTask& task) : device_(device), task_(task) {}
    ~Visit() { device_.tidy(task_); }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

private:
    Device& device_;
    const DeviceTask& task_;
};

class ProgramRun {
public:
    ProgramRun(const RunRequest& request, Progress& progress)
        : request_(request),
          device_(deviceNamed(request.device)),
          program_(loadProgramToRun(request, progress)),
          plan_(planRun(*program_, request)),
          files_(request.folder, "run"),
          scratch_(request.folder, request.folder),
          task_{std::filesystem::absolute(scratch_.path()), files_.draft() / RunFacts::logName, request.seconds,
                progress},
          work_{*program_, request_, plan_, *device_, task_} {}

    void run() {
        copyParts();
        task_.progress.begin("Reaching the device");
        const std::string architecture = device_->connect(task_);
        const RunnerFiles runner = chooseRunner(request_.runner, architecture);
        const bool isExample = runner.kind == RunnerFiles::Kind::Example;
        if (isExample) requireExampleCan(*program_, request_, plan_);
        requireKernels(*program_, runner, *device_);
        device_->prepare(work_);

        Arrivals arrivals(files_.draft() / bufferName);
        arrivals.facts.machine = {
            .device = device_->name(), .architecture = architecture, .emulator = device_->emulator()};
        arrivals.facts.bundledInputs = plan_.isBundled;
        arrivals.facts.files = {checksumOf(program_->program->bytes)};
        if (plan_.isBundled) arrivals.facts.files.push_back(checksumOf(mapFile(program_->files.program)->bytes()));
        for (const Path& data : program_->files.data)
            arrivals.facts.files.push_back(checksumOf(mapFile(data)->bytes()));
        {
            const Visit visit(*device_, task_);
            device_->install(runner, task_);
            const auto record = isExample ? recordWithExample : recordWithOurs;
            record(work_, arrivals);
        }
        if (arrivals.facts.runs.empty()) failWithLog(arrivals.facts);
        write(arrivals);
    }

private:
    /// The files that the capture needs besides the recording, unless they are the user's own in that very folder.
    void copyParts() {
        const CaptureFiles& parts = program_->files;
        const std::set<Path> earlier = files_.earlierFiles();
        std::vector<std::pair<Path, Path>> copies = {{plan_.isBundled ? "model.bpte" : "model.pte", parts.program},
                                                     {"etrecord.bin", parts.record},
                                                     {"taps.json", parts.taps},
                                                     {"tokenizer.json", parts.tokenizer}};
        for (const Path& data : parts.data) copies.emplace_back(data.filename(), data);
        std::erase_if(copies, [&](const auto& copy) {
            std::error_code error;
            const Path name = copy.second.filename();
            return name.empty() ||
                   (!earlier.contains(name) && std::filesystem::equivalent(copy.second, request_.folder / name, error));
        });
        std::set<Path> names = {dumpName, bufferName, RunFacts::logName, RunFacts::fileName};
        for (const auto& [name, source] : copies) names.insert(name);
        for (const Path& other : filesIn(request_.folder)) {
            const FileHandle file = mapIfReadable(other);
            if (file && looksLikeDump(file->bytes())) names.insert(other.filename());
        }
        files_.requireRoom(names, earlier);
        for (const auto& [name, source] : copies) {
            const FileHandle file = mapFile(source);
            writeFile(files_.draft() / name, asText(name == "model.pte" ? program_->program->bytes : file->bytes()));
        }
    }

    [[noreturn]] void failWithLog(const RunFacts& facts) const {
        if (!facts.failure) fail("The runner on {} logged no run. Build it with the event tracer on.", device_->name());
        const std::string said = lastLineOf(task_.log);
        std::string reason;
        if (!said.empty() && !contains(facts.failure->message, said)) {
            reason = sentencesOf(explainLog(*program_, task_.log), *device_);
            if (reason.empty()) reason = "The last line of its log is: " + said;
        }
        fail("{}", joinSentences({facts.failure->message, reason}));
    }

    void write(Arrivals& arrivals) {
        task_.progress.begin("Writing the capture");
        settleTimes(arrivals);
        device_->complete(arrivals, work_);
        const std::string dump = writeDump(arrivals.dump);
        arrivals.facts.dump = checksumOf(asBytes(dump));
        writeFile(files_.draft() / dumpName, dump);
        writeFile(files_.draft() / RunFacts::fileName, writeRunFacts(arrivals.facts));
        files_.commit(FileSet::EarlierInputs::Replace);
        std::error_code ignored;
        std::filesystem::remove(request_.folder / RunFacts::outdatedName, ignored);
    }

    const RunRequest& request_;
    std::unique_ptr<Device> device_;
    CaptureHandle program_;
    RunPlan plan_;
    FileSet files_;
    Draft scratch_;
    DeviceTask task_;
    RecordingTask work_;
};

}  // namespace

CaptureHandle runOnDevice(const RunRequest& request, Progress& progress) {
    markOutdated(request.folder);
    ProgramRun(request, progress).run();
    return loadCapture({request.folder}, progress);
}

}  // namespace etscope
