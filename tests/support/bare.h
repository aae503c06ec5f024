#pragma once

#include "core/report/save_tensors.h"
#include "core/report/wording.h"
#include "core/session/analysis.h"
#include "tests/support/answers.h"
#include "tests/support/expect.h"
#include "tests/support/temp_folder.h"

// Programs with no dump, under tests/data/cases/bare.
namespace etscope::test {

inline Path barePath(const std::string& name) {
    return dataPath("cases/bare/" + name);
}

inline CaptureRequest requestFor(const Path& program, std::vector<Path> inputs = {}, std::vector<Path> outputs = {}) {
    return {.path = program, .files = {.outputs = std::move(outputs)}, .inputs = std::move(inputs)};
}

/// What `etscope check` says.
inline Diagnosis checked(const CaptureRequest& request) {
    return analyse({Comparison::Kind::Bundled, {}, request, {.thorough = true}}).diagnosis;
}

/// The tensors of a .npy or .npz file, in order.
inline std::vector<Tensor> tensorsOfFile(const Path& file) {
    const CaptureHandle capture = loadCapture({file});
    return {capture->runs.at(0).outputs.begin(), capture->runs.at(0).outputs.end()};
}

/// Saves each as a .npy in a new folder, and returns that.
inline Path savedIn(const Path& folder, const std::vector<Tensor>& tensors) {
    createFolder(folder);
    for (std::size_t i = 0; i < tensors.size(); ++i) saveTensor(folder / fmt::format("{}.npy", i), tensors[i]);
    return folder;
}

}  // namespace etscope::test
