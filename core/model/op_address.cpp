#include "core/model/op_address.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"

namespace etscope {

std::optional<OpAddress> OpAddress::parse(std::string_view text) {
    OpAddress address;
    const std::size_t mark = text.find('#');
    if (mark != std::string_view::npos) {
        address.method = text.substr(0, mark);
        text.remove_prefix(mark + 1);
    }
    if (text.empty()) return std::nullopt;
    if (contains("-0123456789", text.substr(0, 1))) {
        const std::size_t slash = std::min(text.find('/'), text.size());
        const auto number = parseInteger(text.substr(0, slash));
        if (!number || *number < 0 || *number > INT32_MAX) return std::nullopt;
        address.instruction = static_cast<int>(*number);
        text.remove_prefix(std::min(slash + 1, text.size()));
    }
    address.node = text;
    return address;
}

OpAddress OpAddress::of(const Capture& capture, OpId op) {
    return {op.method >= 0 && runsSeveralMethods(capture) ? capture.methods[op.method].name : "", op.instruction,
            op.inner ? nodeOf(capture, op)->name : ""};
}

bool OpAddress::names(const Capture& capture, OpId op) const {
    return (method.empty() || (op.method >= 0 && capture.methods[op.method].name == method)) &&
           op.instruction == instruction.value_or(op.instruction) &&
           node == (op.inner ? nodeOf(capture, op)->name : "");
}

std::string OpAddress::text() const {
    if (!instruction) return method.empty() ? node : method + "#" + node;
    return fmt::format("{}#{}{}{}", method, *instruction, node.empty() ? "" : "/", node);
}

bool runsSeveralMethods(const Capture& capture) {
    if (capture.methods.size() < 2) return false;
    const auto works = [](const Run& run) { return run.method >= 0 && !run.steps.empty(); };
    const auto first = std::ranges::find_if(capture.runs, works);
    return std::any_of(first, capture.runs.end(),
                       [&](const Run& run) { return works(run) && run.method != first->method; });
}

}  // namespace etscope
