#include "core/formats/arm/tosa.h"

#include "core/formats/flatbuffer.h"
#include "core/formats/text/json.h"
#include "core/formats/text/text_file.h"
#include "schema/tosa_generated.h"

namespace etscope {
namespace {

// Both lists were renumbered after 0.80.
constexpr std::string_view oldTypes = "UNKNOWN BOOL UINT8 INT4 INT8 INT16 INT32 INT48 FP32 UINT16 FP16 BF16 SHAPE";
constexpr std::string_view newTypes =
    "UNKNOWN BOOL INT4 INT8 INT16 INT32 INT48 FP32 FP16 BF16 SHAPE FP8E4M3 FP8E5M2 FP6E2M3 FP6E3M2 FP4E2M1 FP8UE8M0 "
    "INT64 MXINT8";
constexpr std::string_view oldOperators =
    "UNKNOWN ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FULLY_CONNECTED MATMUL MAX_POOL2D TRANSPOSE_CONV2D CLAMP "
    "RESERVED SIGMOID TANH ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR BITWISE_XOR INTDIV LOGICAL_AND "
    "LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR MAXIMUM MINIMUM MUL POW SUB TABLE ABS BITWISE_NOT "
    "CEIL CLZ EXP FLOOR LOG LOGICAL_NOT NEGATE RECIPROCAL RSQRT SELECT EQUAL GREATER GREATER_EQUAL REDUCE_ANY "
    "REDUCE_ALL REDUCE_MAX REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE GATHER "
    "SCATTER RESIZE CAST RESCALE CONST IDENTITY CUSTOM COND_IF WHILE_LOOP FFT2D RFFT2D ERF DIM";
constexpr std::string_view newOperators =
    "UNKNOWN ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FFT2D MATMUL MAX_POOL2D RFFT2D TRANSPOSE_CONV2D CLAMP "
    "ERF "
    "SIGMOID TANH ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR BITWISE_XOR INTDIV LOGICAL_AND LOGICAL_LEFT_SHIFT "
    "LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR MAXIMUM MINIMUM MUL POW SUB TABLE ABS BITWISE_NOT CEIL CLZ COS EXP "
    "FLOOR LOG LOGICAL_NOT NEGATE RECIPROCAL RSQRT SIN SELECT EQUAL GREATER GREATER_EQUAL REDUCE_ALL REDUCE_ANY "
    "REDUCE_MAX REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE GATHER SCATTER "
    "RESIZE CAST RESCALE CONST IDENTITY CUSTOM COND_IF WHILE_LOOP VARIABLE VARIABLE_WRITE VARIABLE_READ CONST_SHAPE "
    "MATMUL_T_BLOCK_SCALED CAST_FROM_BLOCK_SCALED CAST_TO_BLOCK_SCALED DIM CONCAT_SHAPE ADD_SHAPE SUB_SHAPE MUL_SHAPE "
    "SLICE_SHAPE EXP2_SHAPE LOG2_CEIL_SHAPE LOG2_FLOOR_SHAPE MAX_SHAPE MIN_SHAPE MOD_SHAPE DIV_CEIL_SHAPE "
    "DIV_FLOOR_SHAPE ASSERT_EQUAL_SHAPE CONV2D_BLOCK_SCALED MAX_POOL2D_ADAPTIVE AVG_POOL2D_ADAPTIVE";

TosaDebugRecord recordOf(const Json& entry) {
    const Json torch = entry["torch_info"];
    const std::vector<Json> ancestors = torch["node_trace"].items();
    std::string_view op = (ancestors.empty() ? entry["aten_info"]["operator_name"] : ancestors.back()["target"]).text();
    // An edge op is printed as "<EdgeOpOverload: NAME>: schema = ...".
    if (op.starts_with('<') && contains(op, ": ")) op = textAfter(op, ": ", ">");
    TosaDebugRecord record{printable(entry["tosa_info"]["node_name"].text()), printable(op)};
    std::string trace;
    for (const Json& line : torch["stack_trace"].items()) trace.append(line.text()).push_back('\n');
    record.source.stack = parseTraceback(trace);
    for (const auto& module : torch["nn_module_stack"].members()) {
        const std::vector<Json> fields = module.second.items();
        record.source.hasModule = !fields.empty();
        if (!fields.empty()) record.source.module = printable(fields[0].text());
    }
    return record;
}

class TosaReader {
public:
    TosaReader(Bytes bytes, bool old)
        : copier_(bytes),
          types_(split(old ? oldTypes : newTypes, ' ')),
          operators_(split(old ? oldOperators : newOperators, ' ')) {}

    TosaBlock read(const wire::tosa::Block& source) {
        TosaBlock block{copier_.text(source.name()), {}, {}, names(source.inputs()), names(source.outputs())};
        forEachTable(source.values(), [&](const wire::tosa::Value& value) {
            block.tensors[copier_.text(value.name())] = {
                nameIn(types_, value.type()), copier_.list<std::int64_t>(value.sizes()), lengthOf(value.data()) > 0};
        });
        forEachTable(source.operations(), [&](const wire::tosa::Operation& operation) {
            block.operators.push_back(
                {nameIn(operators_, operation.code()), names(operation.inputs()), names(operation.outputs())});
            const std::string_view place = operation.place() ? copier_.view(operation.place()->text()) : "";
            try {
                if (place.starts_with('{')) block.operators.back().record = recordOf(JsonDocument(place).root());
            } catch (const Error&) {  // other producers put other text there
                return;
            }
        });
        return block;
    }

private:
    static std::string nameIn(const std::vector<std::string_view>& known, std::uint32_t code) {
        return code < known.size() ? std::string(known[code]) : std::to_string(code);
    }

    std::vector<std::string> names(const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* list) {
        std::vector<std::string> result;
        forEachTable(list, [&](const flatbuffers::String& name) { result.push_back(copier_.text(&name)); });
        return result;
    }

    FieldCopier copier_;
    std::vector<std::string_view> types_;
    std::vector<std::string_view> operators_;
};

}  // namespace

std::string TosaTensor::describe() const {
    return type + formatList(shape);
}

bool looksLikeTosa(Bytes bytes) {
    return hasMagic(bytes, 4, "TOSA");
}

TosaGraph readTosa(Bytes bytes) {
    // Constants that would not fit a FlatBuffer follow it.
    const AlignedCopy copy(bytes.first(std::min<std::size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1)));
    if (!looksLikeTosa(bytes) || !verifies<wire::tosa::Graph>(copy.bytes())) failUnverified();
    const wire::tosa::Graph& root = *wire::tosa::GetGraph(copy.bytes().data());
    if (!root.release()) fail("it does not say which version of TOSA it is");
    const wire::tosa::Release& release = *root.release();
    const bool old = release.first() == 0 && release.second() <= 90;
    const bool hasKnownNames =
        (release.first() == 0 && release.second() == 80) || (release.first() == 1 && !release.draft());
    TosaGraph graph{.version = fmt::format("{}.{}.{}{}", release.first(), release.second(), release.third(),
                                           release.draft() ? " draft" : ""),
                    .namesUncertain = !hasKnownNames};
    TosaReader reader(bytes, old);
    forEachTable(root.regions(), [&](const wire::tosa::Region& region) {
        forEachTable(region.blocks(),
                     [&](const wire::tosa::Block& block) { graph.blocks.push_back(reader.read(block)); });
    });
    if (graph.blocks.empty()) fail("it holds no block of operators");
    std::stable_partition(graph.blocks.begin(), graph.blocks.end(),
                          [](const TosaBlock& block) { return block.name == "main"; });
    return graph;
}

std::vector<TosaDebugRecord> readTosaDebugJson(std::string_view text) {
    const JsonDocument document(text);
    if (!document.root().isArray()) fail("it is not a list of debug records");
    std::vector<TosaDebugRecord> records;
    for (const Json& entry : document.root().items()) records.push_back(recordOf(entry));
    return records;
}

}  // namespace etscope
