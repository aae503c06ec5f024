#include "core/formats/executorch/blob_edits.h"

#include "core/formats/executorch/delegate_blob.h"
#include "core/formats/executorch/xnnpack.h"
#include "core/formats/flatbuffer_patch.h"
#include "core/formats/gpu/vulkan_graph.h"
#include "schema/vulkan_generated.h"
#include "schema/xnnpack_generated.h"

namespace etscope {
namespace {

flatbuffers::Offset<wire::xnnpack::Value> asXnnpackOutput(FlatBufferPatch& patch, const wire::xnnpack::Value& value,
                                                          const wire::xnnpack::Plain& plain, std::uint32_t argument) {
    using namespace wire::xnnpack;
    constexpr std::string_view what = "a tensor of an XNNPACK graph";
    FlatBufferPatch::requireKnownFields(value, Value::VT_DESCRIBED, what);
    FlatBufferPatch::requireKnownFields(plain, Plain::VT_ROUNDED_TO, what);
    const auto output =
        CreatePlain(patch.builder, plain.dtype(), plain.rank(), patch.kept(plain.sizes()), plain.constant(), argument,
                    plain.flags() | XnnpackGraph::outputFlag, plain.id(), plain.rounded_to());
    const Quantised* quantised = value.described_as_Quantised();
    if (!quantised) return CreateValue(patch.builder, Described::Plain, output.Union());
    FlatBufferPatch::requireKnownFields(*quantised, Quantised::VT_SCALING, what);
    const auto scaled =
        CreateQuantised(patch.builder, output, quantised->scaling_type(), patch.kept(quantised->scaling()));
    return CreateValue(patch.builder, Described::Quantised, scaled.Union());
}

}  // namespace

std::vector<std::uint8_t> xnnpackBlobReturning(Bytes blob, const std::vector<std::int64_t>& ids,
                                               std::size_t arguments) {
    using namespace wire::xnnpack;
    const AlignedCopy tables(partsOfBlob(blob, XnnpackGraph::magic).tables);
    const Graph& graph = *GetGraph(tables.bytes().data());
    FlatBufferPatch::requireKnownFields(graph, Graph::VT_WEIGHTS, "an XNNPACK graph");
    FlatBufferPatch patch(tables.bytes());
    auto values = patch.keptEach(graph.values());
    for (std::uint32_t index = 0; index < values.size(); ++index) {
        const Value& value = *graph.values()->Get(index);
        const Quantised* quantised = value.described_as_Quantised();
        const Plain* plain = quantised ? quantised->plain() : value.described_as_Plain();
        const auto tap = plain ? std::ranges::find(ids, plain->id()) : ids.end();
        if (tap == ids.end()) continue;
        values[index] =
            asXnnpackOutput(patch, value, *plain, static_cast<std::uint32_t>(arguments + (tap - ids.begin())));
    }
    const auto externals = std::max(graph.external_count(), static_cast<std::uint32_t>(arguments + ids.size()));
    const auto allValues = patch.builder.CreateVector(values);
    const auto outputs = patch.extended(graph.outputs(), ids);
    const auto root = CreateGraph(patch.builder, patch.kept(graph.release()), patch.kept(graph.nodes()), allValues,
                                  externals, patch.kept(graph.inputs()), outputs, patch.kept(graph.buffers()),
                                  patch.kept(graph.unused()), patch.kept(graph.weights()));
    return blobWithTablesInFront(blob, XnnpackGraph::magic, patch.finish(root, blobAlignment));
}

std::vector<std::uint8_t> vulkanBlobReturning(Bytes blob, const std::vector<std::int64_t>& ids) {
    using namespace wire::vulkan;
    // Outputs are copied from the GPU after the last op, by when memory that is shared holds another tensor.
    constexpr int ownMemory = -1;
    constexpr std::string_view what = "a tensor of a Vulkan graph";
    const AlignedCopy tables(partsOfBlob(blob, VulkanGraph::magic).tables);
    const Graph& graph = *GetGraph(tables.bytes().data());
    FlatBufferPatch::requireKnownFields(graph, Graph::VT_LAYOUT, "a Vulkan graph");
    FlatBufferPatch patch(tables.bytes());
    auto values = patch.keptEach(graph.values());
    for (const std::int64_t id : ids) {
        const Value& value = *graph.values()->Get(id);
        const wire::vulkan::Array& array = *value.content_as_Array();
        FlatBufferPatch::requireKnownFields(value, Value::VT_CONTENT, what);
        FlatBufferPatch::requireKnownFields(array, wire::vulkan::Array::VT_STAGED_AS, what);
        const auto alone = CreateArray(patch.builder, array.dtype(), patch.kept(array.sizes()), array.constant(),
                                       ownMemory, array.storage(), array.layout(), array.staged_as());
        values[id] = CreateValue(patch.builder, Content::Array, alone.Union());
    }
    const auto allValues = patch.builder.CreateVector(values);
    const auto outputs = patch.extended(graph.outputs(), ids);
    const auto root = CreateGraph(patch.builder, patch.kept(graph.release()), patch.kept(graph.calls()), allValues,
                                  patch.kept(graph.inputs()), outputs, patch.kept(graph.weights()),
                                  patch.kept(graph.shaders()), graph.storage(), graph.layout());
    return blobWithTablesInFront(blob, VulkanGraph::magic, patch.finish(root, blobAlignment));
}

}  // namespace etscope
