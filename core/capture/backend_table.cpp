#include "core/capture/backend_table.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

using Floats = Backend::Floats;
using Tensors = Backend::Tensors;
using Integers = Backend::Integers;
using Events = Backend::Events;
using Graphs = Backend::Graphs;
using Files = Backend::Artifacts;

constexpr Backend backendRows[] = {
    {.ids = "XnnpackBackend",
     .title = "XNNPACK",
     .floats = Floats::Declared,
     .events = Events::Operators,
     .graphs = Graphs::Xnnpack},
    // The WebGPU backend registers under this id too.
    {.ids = "VulkanBackend",
     .title = "Vulkan",
     .floats = Floats::Declared,
     .events = Events::Shaders,
     .artifacts = Files::Shaders,
     .graphs = Graphs::Vulkan},
    {"CpuBackend", "CPU backend", Floats::Declared, Integers::Never},
    {"NativeBackend", "native backend", Floats::Declared},
    {.ids = "CudaBackend", .title = "CUDA", .floats = Floats::Tf32, .artifacts = Files::GpuTrace},
    {"CoreMLBackend", "Core ML", Floats::Half, Integers::Sometimes, Events::Estimates, Tensors::ByMap},
    {"CoreAIBackend", "Core AI"},
    {"MPSBackend", "MPS", Floats::Half},
    {"MetalBackend", "Metal", Floats::Declared},
    {"MLXBackend", "MLX", Floats::Declared},
    {"OpenvinoBackend", "OpenVINO", Floats::ByDevice},
    {.ids = "QnnBackend",
     .title = "QNN",
     .floats = Floats::ByQnnOptions,
     .events = Events::Counters,
     .tensors = Tensors::QnnNodes,
     .foldsQuantisers = true},
    {.ids = "VgfBackend", .title = "VGF", .floats = Floats::Declared, .artifacts = Files::Tosa},
    {.ids = "TOSABackend", .title = "TOSA", .floats = Floats::Declared, .artifacts = Files::Tosa},
    {.ids = "EthosUBackend ArmBackend",
     .title = "Ethos-U",
     .floats = Floats::None,
     .integers = Integers::Always,
     .events = Events::Counters,
     .artifacts = Files::Vela,
     .countsCycles = true},
    {"NeutronBackend", "Neutron", Floats::None, Integers::Always, Events::Numbered},
    {"EnnBackend", "Exynos", Floats::Unknown, Integers::Always},
    {"NeuropilotBackend", "NeuroPilot", Floats::Unknown, Integers::Always},
};

constexpr Supplier suppliers[] = {
    {"XnnpackBackend", "xnnpack_backend", "EXECUTORCH_BUILD_XNNPACK", "backend_xnnpack"},
    {"VulkanBackend et_vk", "vulkan_backend", "EXECUTORCH_BUILD_VULKAN"},
    {"CudaBackend", "aoti_cuda_backend", "EXECUTORCH_BUILD_CUDA", "", false, "libcuda"},
    {"CoreMLBackend", "coremldelegate", "EXECUTORCH_BUILD_COREML", "backend_coreml"},
    {"MPSBackend", "mpsdelegate", "EXECUTORCH_BUILD_MPS", "backend_mps"},
    {"MetalBackend", "metal_backend", "EXECUTORCH_BUILD_METAL"},
    {"MLXBackend", "mlxdelegate", "EXECUTORCH_BUILD_MLX"},
    {"OpenvinoBackend", "openvino_backend", "EXECUTORCH_BUILD_OPENVINO", "", false, "libopenvino_c"},
    {"QnnBackend", "qnn_executorch_backend", "EXECUTORCH_BUILD_QNN", "", false, "libQnn"},
    {"VgfBackend", "vgf_backend", "EXECUTORCH_BUILD_VGF", "", false, "libvulkan"},
    {"EthosUBackend ArmBackend", "executorch_delegate_ethos_u", "EXECUTORCH_BUILD_ARM_BAREMETAL"},
    {"NeutronBackend", "executorch_delegate_neutron", "EXECUTORCH_BUILD_NXP_NEUTRON"},
    {"EnnBackend", "enn_backend", "EXECUTORCH_BUILD_ENN"},
    {"NeuropilotBackend", "neuron_backend", "EXECUTORCH_BUILD_NEURON"},
    {"aten dim_order_ops", "portable_ops_lib", "EXECUTORCH_BUILD_PORTABLE_OPS", "kernels_optimized", true},
    {"executorch_prim", "executorch", "", "executorch", true},
    {"quantized_decomposed", "quantized_ops_lib", "EXECUTORCH_BUILD_KERNELS_QUANTIZED", "kernels_quantized"},
    {"llama", "custom_ops", "EXECUTORCH_BUILD_KERNELS_LLM", "kernels_llm"},
    {"torchao", "torchao_ops_executorch", "EXECUTORCH_BUILD_KERNELS_TORCHAO", "kernels_torchao"},
    {"cortex_m", "cortex_m_ops_lib", "EXECUTORCH_BUILD_CORTEX_M"},
    {"cadence", "cadence_ops_lib", "EXECUTORCH_BUILD_CADENCE"},
};

}  // namespace

const Supplier& supplierOfBackend(std::string_view id) {
    static constexpr Supplier unknown;
    const auto* found = std::ranges::find_if(suppliers, [&](const Supplier& each) { return isOneOf(id, each.of); });
    return found == std::end(suppliers) ? unknown : *found;
}

const Supplier& supplierOfKernel(std::string_view name) {
    // These are ATen's by name, but work on sizes and numbers, and come with the runtime itself.
    const bool isPrimitive = isOneOf(baseName(name), "sym_size sym_numel _local_scalar_dense");
    return supplierOfBackend(isPrimitive ? "executorch_prim" : name.substr(0, name.find("::")));
}

const Backend& backendOf(std::string_view id) {
    static constexpr Backend unknown;
    const auto* found = std::ranges::find_if(backendRows, [&](const Backend& each) { return isOneOf(id, each.ids); });
    return found == std::end(backendRows) ? unknown : *found;
}

}  // namespace etscope
