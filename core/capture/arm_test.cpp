#include "core/capture/arm_test.h"

#include <algorithm>
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/formats/arm/runner_log.h"
#include "core/formats/tensors/npy.h"
#include "core/formats/tensors/torch_save.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

constexpr std::string_view referenceName = "torch_ref_output.pt";
constexpr std::string_view resultName = "torch_tosa_output.pt";

bool isRawResult(const Path& path) {
    return path.filename().string().starts_with("ref-") && path.extension() == ".npy";
}

/// One log may tell of many tests. Of those, only the one that names this folder will do, unless they all agree.
MismatchLog findLog(const CaptureRequest& request) {
    std::vector<MismatchLog> logs;
    std::vector<Path> paths = request.artifacts;
    for (const Path& path : filesIn(request.path)) paths.push_back(path);
    for (const Path& path : paths) {
        const FileHandle file = mapIfReadable(path);
        if (!file || !looksLikeText(file->bytes()) || file->bytes().size() > limits::textBytes) continue;
        std::ranges::copy(readMismatchLogs(readText(file->bytes())), std::back_inserter(logs));
    }
    std::error_code error;
    const std::string folder = std::filesystem::canonical(request.path, error).filename().string();
    const auto own = std::ranges::find(logs.rbegin(), logs.rend(), folder, &MismatchLog::folder);
    if (own != logs.rend()) return *own;
    for (MismatchLog& log : logs) log.folder.clear();
    return !logs.empty() && std::ranges::count(logs, logs[0]) == std::ssize(logs) ? logs[0] : MismatchLog();
}

/// The harness of 2024 kept the TOSA result in NHWC unless its permute option was off.
bool isTransposed(const Path& reference, const Path& result) {
    try {
        const FileHandle file = mapFile(result);
        const Shape stored = readNpy(file->bytes(), file).shape();
        const NamedTensors wanted = readTorchSave(mapFile(reference)->bytes());
        return stored.size() == 4 && !wanted.empty() &&
               wanted.begin()->second.shape() == Shape{stored[0], stored[3], stored[1], stored[2]};
    } catch (const Error&) {  // opening them will say why
        return false;
    }
}

}  // namespace

std::optional<ArmTest> findArmTest(const CaptureRequest& request, const TolerancePolicy& given, bool swapped) {
    const std::vector<Path> files = isFolder(request.path) ? filesIn(request.path) : std::vector<Path>();
    const auto has = [&](std::string_view name) { return std::ranges::count(files, request.path / name) > 0; };
    if (!has(referenceName) || (!has(resultName) && std::ranges::count_if(files, isRawResult) != 1))
        return std::nullopt;
    ArmTest test{{request.path / referenceName}, request, given};
    test.target.path = has(resultName) ? request.path / resultName : *std::ranges::find_if(files, isRawResult);
    if (swapped && has(resultName)) std::swap(test.reference.path, test.target.path);
    const MismatchLog log = findLog(request);
    TensorOptions& options = test.target.tensors;
    if (!options.scale) {
        options.scale = log.scale;
        options.zeroPoint = log.zeroPoint;
    }
    if (test.reference.path.filename() == resultName) test.reference.tensors.scale = options.scale;
    if (!has(resultName)) options.nhwc = options.nhwc || isTransposed(test.reference.path, test.target.path);
    if (given.preset.value_or(Preset::Backend) == Preset::Backend) {
        if (!given.atol) test.tolerance.atol = log.atol;
        if (!given.rtol) test.tolerance.rtol = log.rtol;
        if (!given.qtol) test.tolerance.qtol = log.qtol;
    }
    return test;
}

bool isArmTestResult(const CaptureRequest& request) {
    return request.path.filename() == resultName || isRawResult(request.path) ||
           (request.path.filename() == referenceName && request.tensors.scale);
}

std::optional<Finding> armTestCaveat(const CaptureRequest& request) {
    if (!isArmTestResult(request) || request.path.filename() == referenceName) return std::nullopt;
    std::string message = isRawResult(request.path)
                              ? fmt::format("The TOSA result is taken to be in {} order, as a guess from the shapes.",
                                            request.tensors.nhwc ? "NHWC" : "the reference's")
                              : "ExecuTorch 0.7 to 1.4 saves the reference and the TOSA result under each other's "
                                "names, and no file says which release ran.";
    std::string fix =
        isRawResult(request.path) ? "" : "For those releases give --swapped, or swap the sides in the window.";
    if (!request.tensors.scale) {
        message +=
            " No log gives the scale of this test's output, so a quantisation step is not known and qtol does nothing.";
        fix += std::string(fix.empty() ? "" : " ") +
               "Name the test's log with --artifacts, or give --quantised SCALE,ZERO.";
    }
    return Finding{request.tensors.scale ? Severity::Note : Severity::Warning, FindingCode::ArmTest, message, fix};
}

}  // namespace etscope
