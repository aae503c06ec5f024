#include "core/report/save_tensors.h"

#include <fmt/core.h>
#include <map>

#include "core/formats/tensors/npy.h"

namespace etscope {

void saveTensor(const Path& path, const Tensor& tensor) {
    writeFile(path, [&](std::ostream& out) { writeNpy(out, tensor); });
}

std::vector<Path> saveFailingTensors(const Diagnosis& diagnosis, const Path& folder) {
    std::vector<Path> written;
    const auto save = [&](const std::string& stem, const TensorPair& pair) {
        for (const auto& [side, tensor] :
             {std::pair("reference", &pair.reference), std::pair("target", &pair.target)}) {
            if (!tensor->hasData()) continue;
            createFolder(folder);
            written.push_back(folder / fmt::format("{}-{}.npy", stem, side));
            saveTensor(written.back(), *tensor);
        }
    };
    for (const RunPair& pair : diagnosis.runs) {
        for (const OutputPair& output : pair.outputs) {
            if (output.tensors.diff.fails())
                save(fmt::format("run{}-output{}", pair.target, output.tensors.slot), output.tensors);
        }
    }
    // Several suspects can lie in one partition. Those after the likeliest get a number.
    std::map<std::string, int> uses;
    for (const Suspect& suspect : diagnosis.suspects) {
        const std::string stem =
            fmt::format("run{}-op{}", suspect.op.run, suspect.op.in(*diagnosis.target->capture).instruction);
        const int use = ++uses[stem];
        save(use == 1 ? stem : fmt::format("{}-{}", stem, use), suspect.tensors);
    }
    return written;
}

}  // namespace etscope
