#include "core/devices/local_device.h"

#include "core/base/error.h"
#include "core/base/process.h"
#include "core/base/text.h"

namespace etscope {
namespace {

class QemuDevice : public LocalDevice {
public:
    explicit QemuDevice(const std::string& cpu) : LocalDevice("qemu:" + cpu), cpu_(cpu) {}

    std::string emulator() const override { return version_; }

    std::string connect(const DeviceTask& task) override {
        if (qemuProgram().empty())
            fail("{}: qemu-aarch64 is not on PATH. Debian and Ubuntu have it in the package qemu-user.", name());
        // It prints "qemu-aarch64 version 7.2.22 (Debian ...)".
        constexpr std::size_t versionWord = 2;
        std::string said;
        runProcess({.arguments = {qemuProgram().string(), "--version"},
                    .log = task.log,
                    .output = [&](Bytes bytes) { said += asText(bytes); },
                    .seconds = longestSilence},
                   task.progress);
        const std::vector<std::string_view> words = split(std::string_view(said).substr(0, said.find('\n')), ' ');
        if (words.size() > versionWord) version_ += " " + printable(words[versionWord]);
        return "aarch64";
    }

protected:
    std::vector<std::string> command() const override {
        std::vector<std::string> words = LocalDevice::command();
        words.insert(words.begin(), {qemuProgram().string(), "-cpu", cpu_});
        return words;
    }

private:
    std::string cpu_;
    std::string version_ = "QEMU";
};

}  // namespace

std::string LocalDevice::connect(const DeviceTask&) {
    return ownArchitecture();
}

void LocalDevice::install(const RunnerFiles& runner, const DeviceTask&) {
    runner_ = runner;
}

std::string LocalDevice::provide(const Path& file, Stay, const DeviceTask&) {
    return std::filesystem::absolute(file).string();
}

std::vector<std::string> LocalDevice::command() const {
    if (runner_.loader.empty()) return {runner_.program.string()};
    return {runner_.loader.string(), runner_.program.string()};
}

ProcessResult LocalDevice::stream(const Path& job, const std::function<void(Bytes)>& take, const DeviceTask& task) {
    // The runner keeps the time itself, and can say which op was running. This limit is for one that does not.
    return runProcess({.arguments = command(),
                       .folder = task.scratch,
                       .log = task.log,
                       .input = job,
                       .output = take,
                       .seconds = task.seconds + longestSilence,
                       .silentSeconds = longestSilence},
                      task.progress);
}

std::pair<ProcessResult, Path> LocalDevice::collect(const std::vector<std::string>& arguments, const DeviceTask& task) {
    const Path folder = task.scratch / fmt::format("results-{}", collections_++);
    createFolder(folder);
    ProcessCall call{.arguments = command(), .folder = folder, .log = task.log, .seconds = task.seconds};
    call.arguments.insert(call.arguments.end(), arguments.begin(), arguments.end());
    return {runProcess(call, task.progress), folder};
}

Path qemuProgram() {
    const Path plain = findProgram("qemu-aarch64");
    const Path found = plain.empty() ? findProgram("qemu-aarch64-static") : plain;
    return found.empty() ? found : std::filesystem::absolute(found);
}

std::unique_ptr<Device> qemuDevice(const std::string& cpu) {
    // It has dot products and float16, as most phones do. QEMU's own default gives wrong int8 results in version 7.2.
    return std::make_unique<QemuDevice>(cpu.empty() ? "neoverse-n1" : cpu);
}

}  // namespace etscope
