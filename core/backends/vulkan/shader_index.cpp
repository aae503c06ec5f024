#include "core/backends/vulkan/shader_index.h"

#include "core/base/error.h"
#include "core/formats/text/text_file.h"
#include "core/formats/text/yaml.h"

namespace etscope {

ShaderIndex::ShaderIndex(const Path& checkout) {
    const Path usual = checkout / "backends/vulkan/runtime/graph/ops/glsl";
    const Path folder = isFolder(usual) ? usual : checkout;
    for (const Path& path : filesIn(folder)) {
        if (path.extension() == ".glsl") stems_.try_emplace(path.stem().string(), path);
        if (path.extension() != ".yaml") continue;
        try {
            const Yaml root = readYaml(readText(mapFile(path)->bytes()));
            for (std::size_t i = 0; i < root.keys.size(); ++i) {
                for (const Yaml& variant : root.items[i]["shader_variants"].items)
                    stems_[variant["NAME"].text] = folder / Path(root.keys[i].text + ".glsl").filename();
            }
        } catch (const Error&) {  // the other templates can still be found
            continue;
        }
    }
}

Path ShaderIndex::templateOf(std::string_view shader) const {
    while (!shader.empty()) {
        if (const auto found = stems_.find(shader); found != stems_.end()) return found->second;
        const std::size_t suffix = shader.rfind('_');
        if (suffix == std::string_view::npos) break;
        shader = shader.substr(0, suffix);
    }
    return {};
}

}  // namespace etscope
