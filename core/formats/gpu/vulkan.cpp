#include "core/formats/gpu/vulkan.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/json.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

/// The runtime prints numbers that are not finite as C++ does, which JSON does not allow.
std::string asJson(std::string text) {
    for (const std::string_view bare : {": inf", ": -inf", ": nan", ": -nan"}) {
        for (std::size_t at = text.find(bare); at != std::string::npos; at = text.find(bare, at))
            text.replace(at, bare.size(), ": 0" + std::string(bare.size() - 3, ' '));
    }
    return text;
}

VulkanDispatch fromJson(std::string_view name) {
    VulkanDispatch dispatch{printable(contains(name, "\"kernel_name\"") ? textAfter(name, "\"kernel_name\": \"", "\"")
                                                                        : textAfter(name, "{", ","))};
    dispatch.index = parseInteger(textAfter(name, "\"dispatch_id\":", ",}"));
    // A copy repeats the description of whichever op came before it.
    if (dispatch.isCopy()) return dispatch;
    try {
        const JsonDocument document(asJson(std::string(name)));
        const Json op = document.root()["operator"];
        dispatch.op = printable(op["name"].text());
        dispatch.group = document.root()["operator_id"].integer();
        dispatch.node = op["delegate_node_id"].integer();
        if (const std::vector<Json> arguments = op["args"].items();
            !arguments.empty() && arguments.back()["sizes"].isArray()) {
            dispatch.outputShape = arguments.back()["sizes"].integers();
            if (arguments[0]["sizes"].isArray()) dispatch.inputShape = arguments[0]["sizes"].integers();
            dispatch.storage = lowerCase(arguments.back()["storage"].looseText());
        }
    } catch (const Error&) {  // an image copy's name has no key for its shader
        return dispatch;
    }
    return dispatch;
}

}  // namespace

bool namesVulkanDispatch(std::string_view name) {
    return name.starts_with('{') && contains(name, "\"dispatch_id\"");
}

std::optional<VulkanDispatch> readVulkanDispatch(std::string_view name, std::string_view metadata) {
    if (namesVulkanDispatch(name)) return fromJson(name);
    const std::size_t last = name.rfind('_');
    const auto number = last == std::string_view::npos ? std::nullopt : parseInteger(name.substr(last + 1));
    if (!number) return std::nullopt;
    VulkanDispatch dispatch{std::string(name.substr(0, last))};
    // The number was the node's until 0.6, which began to record the sizes.
    if (metadata.size() != VulkanDispatch::metadataBytes) {
        dispatch.node = number;
        return dispatch;
    }
    dispatch.index = number;
    const auto sizeAt = [&](std::size_t i) { return load<std::uint32_t>(&asBytes(metadata)[4 * i]); };
    dispatch.globalSize = {sizeAt(0), sizeAt(1), sizeAt(2)};
    dispatch.localSize = {sizeAt(3), sizeAt(4), sizeAt(5)};
    return dispatch;
}

}  // namespace etscope
