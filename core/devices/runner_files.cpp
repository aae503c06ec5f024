#include "core/devices/runner_files.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/process.h"
#include "core/base/text.h"

namespace etscope {
namespace {

constexpr const char* runnerName = "etscope-runner";

std::string architectureOf(Bytes program) {
    constexpr std::size_t machineAt = 18;
    constexpr std::uint16_t arm = 40;
    constexpr std::uint16_t amd64 = 62;
    constexpr std::uint16_t arm64 = 183;
    const std::optional<Bytes> field = subrange(program, machineAt, sizeof(std::uint16_t));
    if (!field || !hasMagic(program, 0, "\177ELF")) return {};
    switch (load<std::uint16_t>(field->data())) {
    case arm: return "arm";
    case amd64: return "x86_64";
    case arm64: return "aarch64";
    default: return {};
    }
}

/// Linux calls 32-bit Arm by many names, and a 64-bit Arm system may run its programs too.
bool runsOn(const std::string& program, const std::string& device) {
    return program.empty() || program == device ||
           (program == "arm" && (device.starts_with("arm") || device == "aarch64"));
}

}  // namespace

bool RunnerFiles::isSelfContained() const {
    constexpr const char* core = "libexecutorch.so";
    const bool carriesCore = std::ranges::count(libraries, Path(core), &Path::filename) > 0;
    return !architecture.empty() && (carriesCore || !contains(asText(mapFile(program)->bytes()), core));
}

std::vector<Path> RunnerFiles::all() const {
    std::vector<Path> files = libraries;
    files.push_back(program);
    return files;
}

Path carriedRunner(const std::string& architecture) {
    return ownProgram().parent_path().parent_path() / "lib/etscope/runners" / architecture / runnerName;
}

RunnerFiles chooseRunner(const Path& own, const std::string& architecture) {
    if (own.empty() && !isOneOf(architecture, "x86_64 aarch64"))
        fail("etscope has runners for x86_64 and aarch64, and the device is {}. Name your own with --runner.",
             architecture);
    if (own.empty() && !mapIfReadable(carriedRunner(architecture)))
        fail("This etscope was built without its runner for {}. In its sources, `make runners` builds that.",
             architecture);
    const Path path = own.empty() ? carriedRunner(architecture) : isFolder(own) ? own / runnerName : own;
    const FileHandle file = mapFile(path);
    const bool isExample = contains(asText(file->bytes()), "bundled_program_path");
    RunnerFiles runner{.kind = isExample ? RunnerFiles::Kind::Example : RunnerFiles::Kind::Ours,
                       .program = std::filesystem::canonical(path),
                       .architecture = architectureOf(file->bytes())};
    const bool isScript = hasMagic(file->bytes(), 0, "#!");
    if (!isExample && !isScript && !contains(asText(file->bytes()), "etscope:begin"))
        fail("{}: it is neither a build of etscope's runner nor ExecuTorch's example_runner.", path.string());
    if (!runsOn(runner.architecture, architecture))
        fail("{}: it is built for {}, and the device is {}.", path.string(), runner.architecture, architecture);
    for (const Path& beside : filesIn(runner.program.parent_path())) {
        const std::string name = beside.filename().string();
        if (name.ends_with(".so") || contains(name, ".so.")) runner.libraries.push_back(beside);
        if (name.starts_with("ld-linux") && !isScript) runner.loader = beside;
    }
    return runner;
}

}  // namespace etscope
