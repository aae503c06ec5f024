#include "core/capture/loose_files.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/discovery.h"
#include "core/capture/join/given_arrays.h"

namespace etscope {
namespace {

bool hasEnding(const Path& path, std::string_view endings) {
    return path.has_extension() && isOneOf(lowerCase(path.extension().string()), endings);
}

/// Whether the first array of a file could be any of those values.
bool fitsAny(const Path& path, const Method& plan, const std::vector<int>& ids, Port port) {
    Findings unused;
    const GivenArray array = arraysIn(mapFile(path), port, unused)[0];
    return std::ranges::any_of(ids, [&](int id) {
        try {
            return id >= 0 && !tensorsIn(array, plan.values[id], port).empty();
        } catch (const Error&) {
            return false;
        }
    });
}

Port portOf(const Path& path, const Path& program) {
    const std::string name = lowerCase(path.filename().string());
    const bool saysInput = isNamedAs(Port::Input, name) || contains(name, "input");
    const bool saysOutput = isNamedAs(Port::Output, name) || contains(name, "output");
    if (saysInput != saysOutput) return saysInput ? Port::Input : Port::Output;
    const CaptureHandle capture = loadCapture({program});
    if (const int method = capture->mainMethod(); method >= 0 && !isFolder(path)) {
        const Method& plan = *capture->methods[method].plan;
        const bool isInput = fitsAny(path, plan, plan.inputs, Port::Input);
        if (isInput != fitsAny(path, plan, plan.expanded(plan.outputs), Port::Output))
            return isInput ? Port::Input : Port::Output;
    }
    fail("{}: it is not clear whether it is an input or an output. Open the program first, and then drop it.",
         printable(path.string()));
}

}  // namespace

LooseRole looseRoleOf(const Path& path) {
    if (hasEnding(path, ".log .txt")) return LooseRole::Log;
    if (hasEnding(path, ".so .a .dylib .dll .apk .aar .aab .ipa .whl .xcframework .framework"))
        return LooseRole::Runtime;
    if (isFolder(path)) return holdsProgram(path) || holdsCapture(path) ? LooseRole::Other : LooseRole::Tensors;
    const FileHandle file = isTensorFile(path) && !hasBufferName(path) ? mapIfReadable(path) : nullptr;
    return file && !isPartOfCapture(*file) ? LooseRole::Tensors : LooseRole::Other;
}

std::optional<CaptureRequest> requestOfLooseFiles(const std::vector<Path>& paths) {
    const auto isProgram = [](const Path& path) { return hasEnding(path, ".pte .bpte"); };
    const auto isDump = [](const Path& path) {
        return hasEnding(path, ".etdp") || path.filename() == "etdump.bin" || (isFolder(path) && holdsCapture(path));
    };
    if (std::ranges::count_if(paths, isProgram) != 1 || std::ranges::any_of(paths, isDump)) return std::nullopt;
    const CaptureRequest alone{*std::ranges::find_if(paths, isProgram)};
    CaptureRequest request = alone;
    for (const Path& path : paths) {
        const LooseRole role = looseRoleOf(path);
        if (role == LooseRole::Tensors) {
            const bool isInput = portOf(path, request.path) == Port::Input;
            std::vector<Path>& files = isInput ? request.inputs : request.files.outputs;
            files.push_back(path);
        }
        if (role == LooseRole::Log) request.log = path;
        if (role == LooseRole::Runtime) request.runtimes.push_back(path);
        if (hasEnding(path, ".ptd")) request.files.data.push_back(path);
        if (path.filename() == "tokenizer.json") request.files.tokenizer = path;
    }
    return request == alone ? std::nullopt : std::optional(request);
}

}  // namespace etscope
