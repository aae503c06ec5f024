#pragma once

#include <fmt/core.h>

#include "core/base/text.h"

namespace etscope {

/// A module's path. Those of a Sequential are only numbers, which would not read as names, and become "module 3".
inline std::string moduleTitle(std::string_view module) {
    return fmt::format("{}{}", parseInteger(module) ? "module " : "", module);
}

/// What an op that lies in a module is called: "layer2.1.conv1 (convolution)".
inline std::string layerLabel(std::string_view module, std::string_view kind) {
    return fmt::format("{} ({})", moduleTitle(module), kind);
}

}  // namespace etscope
