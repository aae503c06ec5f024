#pragma once

#include <fmt/core.h>

#include <QTest>
#include "core/base/process.h"
#include "core/devices/run_program.h"
#include "core/devices/runner_files.h"
#include "core/formats/executorch/run_facts.h"
#include "tests/support/bare.h"

// For the tests that run programs.
namespace etscope::test {

inline Path writeScript(const TempFolder& folder, const std::string& name, const std::string& body) {
    Path path = folder.write(name, "#!/bin/bash\n" + body);
    std::filesystem::permissions(path, std::filesystem::perms::owner_exec, std::filesystem::perm_options::add);
    return path;
}

/// The carried runner, with a backend in Vulkan's name that goes wrong in its second call: "crash", "kill", "exit",
/// "refuse" or "hang". One that hangs names its process in the file "hanging" of that folder.
inline Path faultyRunner(const TempFolder& folder, const std::string& fault) {
    const RunnerFiles runner = chooseRunner({}, ownArchitecture());
    const Path backend = ownProgram().parent_path() / "libfaulty_backend.so";
    return writeScript(
        folder, "runner-" + fault,
        fmt::format("FAULT={} HANGING={} exec {} --preload {} {}\n", fault, shellWord(folder / "hanging"),
                    shellWord(runner.loader), shellWord(backend), shellWord(runner.program)));
}

/// Waits for the faulty backend to hang, and returns a test of whether its process is gone.
inline auto waitForHang(const TempFolder& folder) {
    const auto said = [&] { return mapIfReadable(folder / "hanging") ? contentOf(folder / "hanging") : ""; };
    constexpr int patience = 120'000;
    if (!QTest::qWaitFor([&] { return said().ends_with('\n'); }, patience)) fail("The backend did not hang.");
    return [process = "/proc/" + std::string(split(said(), ' ')[1]) + "/exe"] {
        std::error_code error;
        return !std::filesystem::exists(process, error);
    };
}

/// A run of one of the test captures' programs, with no timing passes.
inline RunRequest requestToRun(const std::string& name, const Path& folder, const std::string& device = "local") {
    return {.program = {capturePath(name)}, .folder = folder, .device = device, .repeats = 0};
}

inline Diagnosis compared(const Path& reference, const Path& target) {
    return analyse({Comparison::Kind::Captures, CaptureRequest{reference}, {target}}).diagnosis;
}

}  // namespace etscope::test
