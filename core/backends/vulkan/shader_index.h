#pragma once

#include <map>
#include <string>
#include "core/base/file.h"

namespace etscope {

/// Finds the GLSL template that a Vulkan shader was generated from, in an ExecuTorch checkout.
class ShaderIndex {
public:
    /// Takes the checkout's root, or the folder of the templates itself.
    explicit ShaderIndex(const Path& checkout);

    bool empty() const { return stems_.empty(); }
    /// The path of a shader's template, or an empty one if none fits. A shader's name is that of a variant with
    /// suffixes, so the longest variant's name wins.
    Path templateOf(std::string_view shader) const;

private:
    std::map<std::string, Path, std::less<>> stems_;
};

}  // namespace etscope
