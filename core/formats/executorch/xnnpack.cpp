#include "core/formats/executorch/xnnpack.h"

#include <unordered_map>

#include "core/formats/flatbuffer.h"
#include "schema/xnnpack_generated.h"

namespace etscope {
namespace {

struct XnnpackKind {
    std::string_view events;
    int outputField = 1;
};

/// By their number in the blob. An op of one input on quantised values becomes a table look-up, which has no name.
constexpr XnnpackKind xnnpackKinds[] = {
    {},
    {"add", 2},
    {"fullyconnected dynamicfullyconnected", 3},
    {"softmax"},
    {"sigmoid invalidunaryop"},
    {"transpose staticreshape copy", 3},
    {"clamp invalidunaryop"},
    {"convolution fullyconnected dynamicfullyconnected", 18},
    {"divide", 2},
    {"resizebilinear", 3},
    {"constantpad", 4},
    {"averagepooling", 11},
    {"minimum clamp", 2},
    {"convolution", 18},
    {"maxpooling", 11},
    {"multiply square", 2},
    {"subtract", 2},
    {"floor invalidunaryop"},
    {"convert"},
    {"mean globalaveragepooling"},
    {"staticreshape", 3},
    {"argmaxpooling", 7},
    {"squareroot invalidunaryop"},
    {"ceiling invalidunaryop"},
    {"hardswish invalidunaryop"},
    {"leakyrelu invalidunaryop", 2},
    {"maximum clamp", 2},
    {"negate invalidunaryop"},
    {"square invalidunaryop"},
    {"elu invalidunaryop", 2},
    {"abs invalidunaryop"},
    {"prelu", 2},
    {"concatenate copy", 5},
    {"concatenate copy", 5},
    {"concatenate copy", 5},
    {"slice", 4},
    {"scaleddotproductattention", 5},
    {"batchmatrixmultiply fullyconnected", 2},
    {"concatenate copy", 5},
    {"deconvolution", 18},
    {"reciprocalsquareroot invalidunaryop"},
    {"log invalidunaryop"},
    {"gelu invalidunaryop"},
    {"tanh invalidunaryop"},
    {"exp invalidunaryop"},
    {"sine invalidunaryop"},
    {"copy"},
    {"cosine invalidunaryop"},
    {"approxgelu invalidunaryop"},
};

/// Nothing if the field lies outside the buffer.
std::optional<std::uint32_t> wordAt(const wire::xnnpack::Operands& operands, int field, Bytes buffer) {
    const auto& table = reinterpret_cast<const flatbuffers::Table&>(operands);
    const std::uint8_t* at = table.GetAddressOf(static_cast<flatbuffers::voffset_t>(4 + 2 * field));
    if (!at) return 0;
    return at - buffer.data() + 4 <= std::ssize(buffer) ? std::optional(load<std::uint32_t>(at)) : std::nullopt;
}

}  // namespace

std::vector<XnnpackNode> readXnnpackNodes(Bytes blob) {
    namespace xnn = wire::xnnpack;
    const auto tables = hasMagic(blob, 4, "XH00") && blob.size() >= 30
                            ? subrange(blob, load<std::uint32_t>(&blob[10]), load<std::uint32_t>(&blob[14]))
                            : blob;
    const AlignedCopy copy(tables.value_or(Bytes()));
    if (!hasMagic(copy.bytes(), 4, "XN0") || !verifies<xnn::Graph>(copy.bytes()))
        fail("its XNNPACK graph is damaged or cut short");
    const xnn::Graph& graph = *xnn::GetGraph(copy.bytes().data());
    std::unordered_map<std::uint32_t, const xnn::Plain*> values;
    forEachTable(graph.values(), [&](const xnn::Value& value) {
        const xnn::Quantised* quantised = value.described_as_Quantised();
        if (const xnn::Plain* plain = quantised ? quantised->plain() : value.described_as_Plain())
            values[plain->id()] = plain;
    });
    FieldCopier copier(copy.bytes());
    std::vector<XnnpackNode> nodes;
    forEachTable(graph.nodes(), [&](const xnn::Node& stored) {
        const XnnpackKind& kind = xnnpackKinds[stored.kind() < std::size(xnnpackKinds) ? stored.kind() : 0];
        XnnpackNode& node = nodes.emplace_back(XnnpackNode{kind.events, stored.handle(), stored.clamp() != nullptr});
        const auto id = stored.operands() ? wordAt(*stored.operands(), kind.outputField, copy.bytes()) : std::nullopt;
        if (!id || !values.contains(*id)) return;
        const xnn::Plain& output = *values[*id];
        node.shape = copier.list<std::int64_t>(output.sizes());
        node.givesFloats = output.dtype() == 1 || output.dtype() == 2 || output.dtype() >= 13;
    });
    return nodes;
}

}  // namespace etscope
