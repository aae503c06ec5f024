#include "core/formats/tensors/safetensors.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/json.h"

namespace etscope {
namespace {

DType dtypeOfCode(std::string_view code) {
    using enum DType;
    static const std::map<std::string_view, DType> codes = {{"F64", Float64},
                                                            {"F32", Float32},
                                                            {"F16", Float16},
                                                            {"BF16", BFloat16},
                                                            {"I64", Int64},
                                                            {"I32", Int32},
                                                            {"I16", Int16},
                                                            {"I8", Int8},
                                                            {"U64", UInt64},
                                                            {"U32", UInt32},
                                                            {"U16", UInt16},
                                                            {"U8", UInt8},
                                                            {"BOOL", Bool},
                                                            {"C64", Complex64},
                                                            {"F8_E5M2", Float8E5M2},
                                                            {"F8_E4M3", Float8E4M3Fn},
                                                            {"F8_E8M0", Float8E8M0Fnu},
                                                            {"F8_E5M2FNUZ", Float8E5M2Fnuz},
                                                            {"F8_E4M3FNUZ", Float8E4M3Fnuz}};
    const auto found = codes.find(code);
    if (found == codes.end()) fail("a tensor has the unknown dtype {}", printable(elided(code, 20)));
    return found->second;
}

}  // namespace

bool looksLikeSafetensors(Bytes bytes) {
    return (hasMagic(bytes, 8, "{\"") || hasMagic(bytes, 8, "{ ") || hasMagic(bytes, 8, "{\n")) &&
           load<std::uint64_t>(bytes.data()) >> 32U == 0;
}

Safetensors readSafetensors(Bytes bytes, const std::shared_ptr<const void>& owner) {
    if (!looksLikeSafetensors(bytes)) fail("it is not a .safetensors file");
    const auto header = subrange(bytes, 8, load<std::uint64_t>(bytes.data()));
    if (!header) fail("its header is cut short");
    const Bytes data = bytes.subspan(8 + header->size());
    const JsonDocument document(asText(*header));
    Safetensors result;
    for (const auto& [key, entry] : document.root().members()) {
        if (key == "__metadata__") {
            for (const auto& [name, text] : entry.members()) result.metadata.emplace(name, text.text());
            continue;
        }
        const Tensor layout(dtypeOfCode(entry["dtype"].text()), entry["shape"].integers(-1));
        const Shape range = entry["data_offsets"].integers(-1);
        if (range.size() != 2 || range[0] < 0 || range[1] < range[0] ||
            static_cast<std::uint64_t>(range[1] - range[0]) != layout.extent())
            fail("the bytes of its tensor {} do not fit {}", printable(key), layout.describe());
        const auto stored = subrange(data, range[0], layout.extent());
        if (!stored) fail("it is cut short before the end of its tensor {}", printable(key));
        if (!result.tensors.emplace(printable(key), layout.over(*stored, owner)).second)
            fail("it has {} twice", printable(key));
    }
    return result;
}

}  // namespace etscope
