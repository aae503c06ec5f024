#include "core/formats/executorch/xnnpack.h"

#include <bit>

#include "core/formats/flatbuffer.h"
#include "schema/xnnpack_generated.h"

namespace etscope {
namespace {

namespace xnn = wire::xnnpack;

struct XnnpackKind {
    std::string_view name;
    std::string_view events;
    std::string_view fields = "input output flags";  ///< in order; a list ends in a star
};

constexpr std::string_view binaryFields = "input other output flags";
constexpr std::string_view activationFields = "alpha input output flags";
constexpr std::string_view joinFields = "axis input other third fourth output flags fifth";
constexpr std::string_view poolFields =
    "top right bottom left height width stride_y stride_x dilation_y dilation_x input output flags";
constexpr std::string_view convolutionFields =
    "top right bottom left height width stride_y stride_x dilation_y dilation_x group_inputs group_outputs groups "
    "extra_y extra_x input weight bias output flags";

constexpr std::string_view inputFields = "input other third fourth fifth weight bias key value scale mask";
constexpr std::string_view outputFields = "output indices";

/// By their code in the blob. An op of one input on quantised values becomes a table look-up, which has no name.
constexpr XnnpackKind xnnpackKinds[] = {
    {"", "", ""},
    {"add", "add", binaryFields},
    {"fully_connected", "fullyconnected dynamicfullyconnected", "input weight bias output flags"},
    {"softmax", "softmax"},
    {"sigmoid", "sigmoid invalidunaryop"},
    {"transpose", "transpose staticreshape copy", "rank order* input output flags"},
    {"clamp", "clamp invalidunaryop"},
    {"convolution", "convolution fullyconnected dynamicfullyconnected", convolutionFields},
    {"div", "divide", binaryFields},
    {"resize", "resizebilinear", "height width input output flags"},
    {"pad", "constantpad", "before* after* fill input output flags"},
    {"average_pool", "averagepooling", poolFields},
    {"minimum", "minimum clamp", binaryFields},
    {"depthwise", "convolution", convolutionFields},
    {"max_pool", "maxpooling", poolFields},
    {"mul", "multiply square", binaryFields},
    {"sub", "subtract", binaryFields},
    {"floor", "floor invalidunaryop"},
    {"convert", "convert"},
    {"global_pool", "mean globalaveragepooling"},
    {"reshape", "staticreshape", "rank shape* input output flags"},
    {"argmax_pool", "argmaxpooling", "top right bottom left height width input output indices flags"},
    {"sqrt", "squareroot invalidunaryop"},
    {"ceil", "ceiling invalidunaryop"},
    {"hardswish", "hardswish invalidunaryop"},
    {"leaky_relu", "leakyrelu invalidunaryop", activationFields},
    {"maximum", "maximum clamp", binaryFields},
    {"neg", "negate invalidunaryop"},
    {"square", "square invalidunaryop"},
    {"elu", "elu invalidunaryop", activationFields},
    {"abs", "abs invalidunaryop"},
    {"prelu", "prelu", binaryFields},
    {"cat", "concatenate copy", "axis input other - - output flags"},
    {"cat", "concatenate copy", "axis input other third - output flags"},
    {"cat", "concatenate copy", "axis input other third fourth output flags"},
    {"slice", "slice", "rank starts* sizes* input output flags"},
    {"attention", "scaleddotproductattention", "input key value scale mask output flags"},
    {"batch_product", "batchmatrixmultiply fullyconnected", binaryFields},
    {"cat", "concatenate copy", joinFields},
    {"deconvolution", "deconvolution", convolutionFields},
    {"rsqrt", "reciprocalsquareroot invalidunaryop"},
    {"log", "log invalidunaryop"},
    {"gelu", "gelu invalidunaryop"},
    {"tanh", "tanh invalidunaryop"},
    {"exp", "exp invalidunaryop"},
    {"sin", "sine invalidunaryop"},
    {"clone", "copy"},
    {"cos", "cosine invalidunaryop"},
    {"tanh_gelu", "approxgelu invalidunaryop"},
};

struct XnnpackDtype {
    std::optional<DType> dtype;
    bool fourBits = false;
};

/// By their code in the blob.
constexpr XnnpackDtype xnnpackDtypes[] = {
    {},
    {DType::Float32},
    {DType::Float16},
    {DType::Int8},
    {DType::UInt8},
    {DType::Int32},
    {DType::Int8},
    {DType::Int32},
    {.dtype = DType::Int8, .fourBits = true},
    {DType::Int8},
    {.dtype = DType::Int8, .fourBits = true},
    {DType::Int8},
    {DType::Int32},
    {DType::Float32},
    {DType::BFloat16},
};

class XnnpackReader {
public:
    explicit XnnpackReader(const BlobParts& parts) : parts_(parts), copy_(parts.tables), copier_(parts.tables) {
        if (!hasMagic(copy_.bytes(), 4, "XN0") || !verifies<xnn::Graph>(copy_.bytes())) failDamaged();
    }

    XnnpackGraph read() {
        XnnpackGraph graph;
        forEachTable(root().values(), [&](const xnn::Value& value) {
            const xnn::Quantised* quantised = value.described_as_Quantised();
            const xnn::Plain* plain = quantised ? quantised->plain() : value.described_as_Plain();
            if (!plain) return;
            XnnpackValue added = readValue(*plain);
            if (quantised) readScaling(*quantised, added);
            graph.values[plain->id()] = std::move(added);
        });
        forEachTable(root().nodes(), [&](const xnn::Node& node) { graph.nodes.push_back(readNode(node)); });
        return graph;
    }

private:
    [[noreturn]] static void failDamaged() { fail("its XNNPACK graph is damaged or cut short"); }

    const xnn::Graph& root() const { return *xnn::GetGraph(copy_.bytes().data()); }

    std::optional<BlobData> dataAt(std::uint32_t index) {
        if (index == 0) return std::nullopt;
        if (index < lengthOf(root().weights())) {
            const xnn::Weight& weight = *root().weights()->Get(index);
            return BlobData{subrange(parts_.weights, weight.offset(), weight.size()).value_or(Bytes()),
                            copier_.text(weight.key())};
        }
        if (index >= lengthOf(root().buffers())) failDamaged();
        const Bytes copied = bytesOf(root().buffers()->Get(index)->bytes());
        if (copied.empty()) return BlobData();
        return BlobData{parts_.tables.subspan(copied.data() - copy_.bytes().data(), copied.size())};
    }

    XnnpackValue readValue(const xnn::Plain& plain) {
        const auto code = static_cast<std::size_t>(plain.dtype());
        const XnnpackDtype type = xnnpackDtypes[code < std::size(xnnpackDtypes) ? code : 0];
        XnnpackValue value{type.dtype, type.fourBits, copier_.list<std::int64_t>(plain.sizes())};
        elementCount(value.shape);  // throws for a shape that no tensor can have
        value.data = dataAt(plain.constant());
        if ((plain.flags() & (XnnpackGraph::inputFlag | XnnpackGraph::outputFlag)) != 0)
            value.argument = plain.external();
        value.isOutput = (plain.flags() & XnnpackGraph::outputFlag) != 0;
        return value;
    }

    void readScaling(const xnn::Quantised& stored, XnnpackValue& value) {
        using Scaling = XnnpackValue::Scaling;
        if (const auto* whole = stored.scaling_as_ByTensor()) {
            value.scaling = Scaling::ByTensor;
            value.scales = {whole->scale()};
            value.zeroPoint = whole->zero_point();
        } else if (const auto* channels = stored.scaling_as_ByChannel()) {
            value.scaling = Scaling::ByChannel;
            value.scales = copier_.list<double>(channels->scales());
            value.storedScales = dataAt(channels->stored());
            value.axis = channels->axis();
        } else if (const auto* groups = stored.scaling_as_ByGroup()) {
            value.scaling = Scaling::ByGroup;
            value.scales = copier_.list<double>(groups->scales());
            // The runtime narrows them as it loads.
            for (double& scale : value.scales) scale = roundTo(DType::BFloat16, scale);
            value.storedScales = dataAt(groups->stored());
            value.span = groups->size();
        } else if (const auto* rows = stored.scaling_as_ByRow()) {
            value.scaling = Scaling::ByRow;
            value.span = rows->axes();
        } else {
            value.dtype.reset();
        }
    }

    /// The schema does not describe these tables, so the verifier has not seen their fields.
    Shape readField(const xnn::Operands& operands, int position, bool isList) {
        const auto& table = reinterpret_cast<const flatbuffers::Table&>(operands);
        const auto field = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(position));
        const flatbuffers::Verifier verifier(copy_.bytes().data(), copy_.bytes().size());
        if (!table.VerifyField<std::uint32_t>(verifier, field, sizeof(std::uint32_t))) failDamaged();
        if (!isList) return {table.GetField<std::uint32_t>(field, 0)};
        if (!table.VerifyOffset(verifier, field)) failDamaged();
        const auto* list = table.GetPointer<const flatbuffers::Vector<std::uint32_t>*>(field);
        if (!verifier.VerifyVector(list) || lengthOf(list) > limits::rank) failDamaged();
        return copier_.list<std::int64_t>(list);
    }

    XnnpackNode readNode(const xnn::Node& stored) {
        const XnnpackKind& kind = xnnpackKinds[stored.kind() < std::size(xnnpackKinds) ? stored.kind() : 0];
        XnnpackNode node{stored.kind(), kind.name, kind.events, stored.handle()};
        if (stored.clamp()) node.clamp = {stored.clamp()->low(), stored.clamp()->high()};
        if (kind.name.empty()) return node;
        if (!stored.operands()) failDamaged();
        int position = 0;
        for (const std::string_view field : split(kind.fields, ' ')) {
            const bool isList = field.ends_with('*');
            node.fields[field.substr(0, field.find('*'))] = readField(*stored.operands(), position++, isList);
        }
        return node;
    }

    BlobParts parts_;
    AlignedCopy copy_;
    FieldCopier copier_;
};

Shape idsIn(const XnnpackNode& node, std::string_view fields) {
    Shape ids;
    for (const std::string_view field : split(fields, ' ')) {
        if (node.fields.contains(field) && node.word(field) != XnnpackGraph::noValue) ids.push_back(node.word(field));
    }
    return ids;
}

}  // namespace

const Shape& XnnpackNode::list(std::string_view field) const {
    const auto found = fields.find(field);
    if (found == fields.end()) fail("a node of the kind {} has no {}", kind, field);
    return found->second;
}

double XnnpackNode::real(std::string_view field) const {
    return std::bit_cast<float>(static_cast<std::uint32_t>(word(field)));
}

Shape XnnpackNode::inputs() const {
    return idsIn(*this, inputFields);
}

Shape XnnpackNode::outputs() const {
    return idsIn(*this, outputFields);
}

XnnpackGraph readXnnpackGraph(Bytes blob) {
    return XnnpackReader(partsOfBlob(blob, XnnpackGraph::magic)).read();
}

}  // namespace etscope
