#include "core/capture/compile_specs.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/qnn_options.h"

namespace etscope {
namespace {

/// The value of a compile spec, or null if the delegate has none with that key.
const std::string* specOf(const Delegate* delegate, std::string_view key) {
    if (!delegate) return nullptr;
    const auto found =
        std::ranges::find(delegate->compileSpecs, key, [](const auto& spec) { return std::string_view(spec.first); });
    return found == delegate->compileSpecs.end() ? nullptr : &found->second;
}

/// Backends have a switch for float16, or a key for their precision whose value names a dtype.
std::optional<FloatFormat> formatNamedBy(std::string_view key, const std::string& value) {
    if (contains(key, "fp16")) {
        const bool isSet = value.find_first_not_of('\0') != std::string::npos && !isOneOf(value, "0 False false");
        return isSet ? FloatFormat::Float16 : FloatFormat::Float32;
    }
    if (!contains(key, "precision")) return std::nullopt;
    const std::string word = lowerCase(value);
    if (isOneOf(word, "bf16 bfloat16")) return FloatFormat::BFloat16;
    if (isOneOf(word, "f16 fp16 float16")) return FloatFormat::Float16;
    if (isOneOf(word, "f32 fp32 float32")) return FloatFormat::Float32;
    return floatFormatFromName(word);
}

StatedFloats defaultFloatsOf(const Backend& backend, const Delegate* delegate) {
    constexpr const char* byDefault = "the backend's default";
    constexpr const char* assumed = "assumed for this backend";
    using enum Backend::Floats;
    switch (backend.floats) {
    case None:
    case Declared: return {FloatFormat::Float32, byDefault};
    case Tf32: return {.format = FloatFormat::Tf32, .basis = assumed, .assumed = true};
    case Half: return {FloatFormat::Float16, byDefault};
    case ByDevice: {
        const std::string* device = specOf(delegate, "device");
        if (delegate && (!device || device->starts_with("CPU"))) return {FloatFormat::Float32, "the default on a CPU"};
        if (device && (device->starts_with("GPU") || device->starts_with("NPU")))
            return {FloatFormat::Float16, "the default on that device"};
        break;
    }
    case ByQnnOptions: {
        const std::string* options = specOf(delegate, "qnn_compile_spec");
        const std::optional<DType> dtype = options ? floatsOfQnnOptions(asBytes(*options)) : std::nullopt;
        if (dtype) return {dtype == DType::Float16 ? FloatFormat::Float16 : FloatFormat::Float32, "from QNN's options"};
        break;
    }
    case Unknown: break;
    }
    return {.format = FloatFormat::Float16, .basis = assumed, .assumed = true};
}

}  // namespace

StatedFloats floatsOf(const Backend& backend, const Delegate* delegate) {
    if (!delegate) return defaultFloatsOf(backend, delegate);
    for (const auto& [key, value] : delegate->compileSpecs) {
        if (const std::optional<FloatFormat> format = formatNamedBy(key, value))
            return {*format, "from the compile spec " + key};
    }
    return defaultFloatsOf(backend, delegate);
}

bool quantisesItsWeights(const Delegate& delegate) {
    return specOf(&delegate, "op_linear_quantizer_config") != nullptr;
}

std::vector<std::string> velaFlagsOf(const Delegate& delegate) {
    std::vector<std::string> flags;
    for (const auto& [key, value] : delegate.compileSpecs) {
        if (key != "compile_flags") continue;
        for (const std::string_view flag : split(value, ' ')) {
            if (!flag.empty()) flags.emplace_back(flag);
        }
    }
    return flags;
}

bool isForLinux(const Delegate& delegate) {
    return std::ranges::any_of(velaFlagsOf(delegate), [](const std::string& flag) { return contains(flag, "COP2"); });
}

}  // namespace etscope
