#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "core/base/bytes.h"
#include "core/tensor/tensor.h"

namespace etscope {

/// What the name and the metadata of a Vulkan event say of one dispatch.
struct VulkanDispatch {
    /// The metadata of an event hold the global and the local size, as three 32-bit numbers each.
    static constexpr std::size_t metadataBytes = 24;

    std::string shader;
    std::string op;  ///< "aten.add.Tensor"; empty for a copy, and before ExecuTorch 1.1
    std::optional<std::int64_t> index;
    std::optional<std::int64_t> group;  ///< shared by the dispatches of one op
    std::optional<std::int64_t> node;   ///< in the delegate's own graph
    std::optional<Shape> outputShape;
    std::optional<Shape> inputShape;  ///< of its first argument
    std::string storage;
    Shape globalSize;
    Shape localSize;

    /// Whether it moves a tensor to or from the GPU.
    bool isCopy() const { return shader.starts_with("nchw_to_") || shader.find("_to_nchw") != std::string::npos; }
};

/// Whether the name alone shows that it is a dispatch, as it does from ExecuTorch 1.1.
bool namesVulkanDispatch(std::string_view name);
/// Reads any release's event. Nothing if it is no dispatch.
std::optional<VulkanDispatch> readVulkanDispatch(std::string_view name, std::string_view metadata);

}  // namespace etscope
