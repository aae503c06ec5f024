#include "core/session/op_window.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {
namespace {

/// Gives an argument's integers by the name of its parameter, or the shape if it is a tensor. Empty if it is not known.
using IntegersByName = std::function<Shape(std::string_view)>;

Shape integersIn(const Literal& literal) {
    if (const auto* one = std::get_if<std::int64_t>(&literal)) return {*one};
    const auto* list = std::get_if<std::vector<std::int64_t>>(&literal);
    return list ? *list : Shape();
}

/// "2" where every axis has the same, and else "2×1".
std::string perAxisText(const Shape& sizes) {
    const bool same = std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
    return same ? std::to_string(sizes[0]) : fmt::format("{}", fmt::join(sizes, "×"));
}

std::string windowText(const OpRule& rule, const IntegersByName& integersOf) {
    if (!isOneOf("stride", rule.parameters)) return {};
    const bool pools = isOneOf("kernel_size", rule.parameters);
    Shape kernel = integersOf(pools ? "kernel_size" : "weight");
    if (!pools) {
        if (kernel.size() < 3) return {};
        // CMSIS-NN, whose kernels take the multipliers, has the channels of a weight first and last.
        const int channelsLast = isOneOf("requantize_multipliers", rule.parameters) ? 1 : 0;
        kernel = Shape(kernel.begin() + 2 - channelsLast, kernel.end() - channelsLast);
    }
    if (kernel.empty()) return {};
    Shape stride = integersOf("stride");
    // PyTorch's defaults.
    if (stride.empty()) stride = pools ? kernel : Shape{1};
    std::string text = fmt::format("{}, stride {}", fmt::join(kernel, "×"), perAxisText(stride));
    const auto exceedsOne = [](const Shape& values) { return !values.empty() && std::ranges::max(values) > 1; };
    if (const Shape dilation = integersOf("dilation"); exceedsOne(dilation))
        text += ", dilation " + perAxisText(dilation);
    if (const Shape groups = integersOf("groups"); exceedsOne(groups)) text += ", " + counted(groups[0], "group");
    return text;
}

}  // namespace

std::string windowOf(const Graph& graph, const Node& node) {
    return windowText(*node.rule, [&](std::string_view name) {
        const Argument* argument = node.argument(name);
        if (!argument) return Shape();
        const bool isTensor = !argument->values.empty() && argument->values[0];
        return isTensor ? Shape(graph.values[argument->values[0]].tensor.shape())
                        : integersIn(graph.literalOf(*argument));
    });
}

std::string windowOf(const ExportGraph& record, const ExportNode& node) {
    return windowText(ruleOf(node.op), [&](std::string_view name) {
        const auto argument = std::ranges::find(node.arguments, name, &ExportArgument::name);
        if (argument == node.arguments.end()) return Shape();
        const auto tensor =
            argument->tensors.empty() ? record.tensors.end() : record.tensors.find(argument->tensors[0]);
        return tensor == record.tensors.end() ? integersIn(argument->literal) : Shape(tensor->second.shape());
    });
}

}  // namespace etscope
