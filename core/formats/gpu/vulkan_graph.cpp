#include "core/formats/gpu/vulkan_graph.h"

#include "core/formats/flatbuffer.h"
#include "schema/vulkan_generated.h"

namespace etscope {
namespace {

namespace vk = wire::vulkan;

/// By their code in the blob.
constexpr DType vulkanDtypes[] = {DType::Bool,    DType::UInt8,   DType::Int8,    DType::Int32,
                                  DType::Float16, DType::Float32, DType::Float64, DType::Int64};

class VulkanReader {
public:
    explicit VulkanReader(const BlobParts& parts)
        : weights_(parts.weights), copy_(parts.tables), copier_(parts.tables) {
        if (!hasMagic(copy_.bytes(), 4, "VK00") || !verifies<vk::Graph>(copy_.bytes())) failDamaged();
    }

    VulkanGraph read() {
        VulkanGraph graph{.inputs = ids(root().inputs()), .outputs = ids(root().outputs())};
        forEachTable(root().values(), [&](const vk::Value& value) { graph.values.push_back(readValue(value)); });
        forEachTable(root().calls(), [&](const vk::Call& call) {
            graph.calls.push_back({call.node(), copier_.text(call.name()), ids(call.arguments())});
        });
        return graph;
    }

private:
    [[noreturn]] static void failDamaged() { fail("its Vulkan graph is damaged or cut short"); }

    const vk::Graph& root() const { return *vk::GetGraph(copy_.bytes().data()); }

    template <typename T>
    std::vector<int> ids(const flatbuffers::Vector<T>* vector) {
        std::vector<int> result = copier_.list<int>(vector);
        for (const int id : result) {
            if (static_cast<std::uint32_t>(id) >= lengthOf(root().values())) failDamaged();
        }
        return result;
    }

    VulkanValue readArray(const vk::Array& array) {
        const auto isKnown = [](std::int8_t code) { return code >= 0 && code < std::ssize(vulkanDtypes); };
        const bool isConstant = array.constant() >= 0;
        const std::int8_t code = isConstant && isKnown(array.staged_as()) ? array.staged_as() : array.dtype();
        if (!isKnown(code)) fail("a tensor of its Vulkan graph has the unknown dtype code {}", int{code});
        VulkanValue value{.kind = VulkanValue::Kind::Tensor,
                          .tensor = {vulkanDtypes[code], copier_.list<std::int64_t>(array.sizes())}};
        // Those after the three that pack one axis are for blocks of int8.
        constexpr std::uint8_t lastPlainLayout = 2;
        if (array.layout() <= lastPlainLayout || array.layout() == UINT8_MAX)
            value.returnedAs = vulkanDtypes[isKnown(array.staged_as()) ? array.staged_as() : code];
        if (!isConstant) return value;
        if (static_cast<std::uint32_t>(array.constant()) >= lengthOf(root().weights())) failDamaged();
        const vk::Weight& weight = *root().weights()->Get(array.constant());
        value.data = {subrange(weights_, weight.offset(), weight.size()).value_or(Bytes()), copier_.text(weight.key())};
        return value;
    }

    Literal readLiteral(const vk::Value& value) {
        if (const auto* v = value.content_as_Integer()) return v->value();
        if (const auto* v = value.content_as_Real()) return v->value();
        if (const auto* v = value.content_as_Flag()) return v->value();
        if (const auto* v = value.content_as_Text()) return copier_.text(v->value());
        if (const auto* v = value.content_as_Integers()) return copier_.list<std::int64_t>(v->values());
        if (const auto* v = value.content_as_Flags()) return copier_.list<std::int64_t>(v->values());
        if (const auto* v = value.content_as_Reals()) return copier_.list<double>(v->values());
        return value.content_as_Nothing() ? Literal() : UnknownLiteral();
    }

    VulkanValue readValue(const vk::Value& value) {
        if (const auto* array = value.content_as_Array()) return readArray(*array);
        if (const auto* list = value.content_as_Ids())
            return {.kind = VulkanValue::Kind::List, .items = ids(list->values())};
        if (value.content_as_Symbol()) return {.kind = VulkanValue::Kind::Symbol};
        return {.literal = readLiteral(value)};
    }

    Bytes weights_;
    AlignedCopy copy_;
    FieldCopier copier_;
};

}  // namespace

VulkanGraph readVulkanGraph(Bytes blob) {
    return VulkanReader(partsOfBlob(blob, VulkanGraph::magic)).read();
}

}  // namespace etscope
