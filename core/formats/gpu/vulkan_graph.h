#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/formats/executorch/delegate_blob.h"
#include "core/formats/executorch/literal.h"
#include "core/tensor/tensor.h"

namespace etscope {

struct VulkanValue {
    enum class Kind : std::uint8_t {
        Fixed,  ///< a literal
        Tensor,
        List,
        Symbol,  ///< an integer that each run works out
    };

    Kind kind = Kind::Fixed;
    Literal literal;
    Tensor tensor;                 ///< a description, with the upper bound for a size that each run chooses
    std::optional<BlobData> data;  ///< of a constant
    /// The dtype in which the GPU would return it; none if its layout packs it in a way that no plain copy undoes.
    std::optional<DType> returnedAs;
    std::vector<int> items;  ///< of a list
};

struct VulkanCall {
    std::int64_t node = 0;
    std::string op;              ///< "aten.add.Tensor"
    std::vector<int> arguments;  ///< in the order of the op's signature, then its result
};

/// The graph that ExecuTorch hands to its Vulkan runtime. Every index into `values` is valid.
struct VulkanGraph {
    /// The magic of its blob's header.
    static constexpr std::string_view magic = "VH00";

    std::vector<VulkanCall> calls;
    std::vector<VulkanValue> values;
    std::vector<int> inputs;
    std::vector<int> outputs;
};

/// Reads a Vulkan delegate's blob, which the result views. Throws an Error that gives the cause.
VulkanGraph readVulkanGraph(Bytes blob);

}  // namespace etscope
