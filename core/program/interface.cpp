#include "core/program/interface.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/tensor/encode.h"

namespace etscope {

using PortKind = ProgramValue::Kind;

std::string orderName(const Tensor& tensor) {
    const std::vector<std::uint8_t> order = memoryOrderOf(tensor);
    if (std::ranges::is_sorted(order)) return "contiguous";
    const bool channelsLast = order.back() == 1 && std::is_sorted(order.begin(), order.end() - 1);
    return channelsLast ? "channels-last" : "axes in the order " + formatList(Shape(order.begin(), order.end()));
}

std::string describePort(const ProgramValue& value) {
    switch (value.kind) {
    case PortKind::Tensor: break;
    case PortKind::Int: return "int";
    case PortKind::Bool: return "bool";
    case PortKind::Double: return "float";
    case PortKind::String: return "str";
    case PortKind::None: return "None";
    default: return "list";
    }
    const Tensor& tensor = value.tensor;
    const std::string order = tensor.isRowMajor() ? "" : ", " + orderName(tensor);
    if (value.sizes == ProgramValue::Sizes::Fixed) return tensor.describe() + order;
    if (value.sizes == ProgramValue::Sizes::Unbounded)
        return fmt::format("{} of any size{}", nameOf(tensor.dtype()), order);
    return fmt::format("{} up to {}{}", nameOf(tensor.dtype()), formatList(tensor.shape()), order);
}

std::vector<std::string> kernelsOf(const Program& program) {
    std::set<std::string> names;
    for (const Method& method : program.methods) {
        for (const Instruction& call : method.instructions) {
            if (call.kind == OpKind::Kernel) names.insert(call.name);
        }
    }
    return {names.begin(), names.end()};
}

std::vector<std::string> backendsOf(const Program& program) {
    std::set<std::string> names;
    for (const Method& method : program.methods) {
        for (const Delegate& delegate : method.delegates) names.insert(delegate.backend);
    }
    return {names.begin(), names.end()};
}

}  // namespace etscope
