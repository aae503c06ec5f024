#include "core/report/save_tensors.h"

#include <fmt/core.h>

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
    for (const Suspect& suspect : diagnosis.suspects)
        save(fmt::format("run{}-op{}", suspect.op.run, suspect.op.in(*diagnosis.target->capture).instruction),
             suspect.tensors);
    return written;
}

}  // namespace etscope
