#include "core/formats/executorch/constant_methods.h"

#include <algorithm>

namespace etscope {
namespace {

using PortKind = ProgramValue::Kind;

/// Appends the numbers that a value holds, and notes whether they are whole. Returns false if it holds anything else.
bool addNumbers(const Method& method, const ProgramValue& value, std::vector<double>& numbers, bool& whole) {
    constexpr std::int64_t mostShown = 64;
    const auto add = [&](const std::vector<double>& more, bool areWhole) {
        numbers.insert(numbers.end(), more.begin(), more.end());
        whole = whole && areWhole;
        return true;
    };
    switch (value.kind) {
    case PortKind::Int:
    case PortKind::Bool: return add({static_cast<double>(value.integer)}, /*areWhole=*/true);
    case PortKind::Double: return add({value.real}, /*areWhole=*/false);
    case PortKind::DoubleList:
    case PortKind::BoolList: return add(value.items, value.kind == PortKind::BoolList);
    case PortKind::IntList:
        return std::ranges::all_of(value.ids, [&](int id) {
            return method.values[id].kind == PortKind::Int && addNumbers(method, method.values[id], numbers, whole);
        });
    case PortKind::Tensor:
        return value.tensor.hasData() && value.tensor.count() <= mostShown &&
               add(value.tensor.values(), !isFloat(value.tensor.dtype()));
    default: return false;
    }
}

}  // namespace

std::optional<Literal> constantOf(const Method& method) {
    if (!method.instructions.empty() || !method.inputs.empty() || method.outputs.empty()) return std::nullopt;
    const ProgramValue& first = method.values[method.outputs[0]];
    if (method.outputs.size() == 1) {
        if (first.kind == PortKind::String) return first.text;
        if (first.kind == PortKind::Bool) return first.integer != 0;
        if (first.kind == PortKind::Int) return first.integer;
    }
    std::vector<double> numbers;
    bool whole = true;
    for (const int id : method.outputs) {
        if (!addNumbers(method, method.values[id], numbers, whole)) return std::nullopt;
    }
    whole = whole && std::ranges::all_of(numbers, [](double number) { return std::abs(number) < 0x1p53; });
    const bool isLone = numbers.size() == 1 && (first.kind == PortKind::Double || first.kind == PortKind::Tensor);
    if (isLone) return whole ? Literal(static_cast<std::int64_t>(numbers[0])) : Literal(numbers[0]);
    return whole ? Literal(std::vector<std::int64_t>(numbers.begin(), numbers.end())) : Literal(numbers);
}

std::vector<std::int64_t> constantIntegers(const Program& program, std::string_view name) {
    const auto method = std::ranges::find(program.methods, name, &Method::name);
    const Literal value = method == program.methods.end() ? Literal() : constantOf(*method).value_or(Literal());
    if (const auto* one = std::get_if<std::int64_t>(&value)) return {*one};
    const auto* list = std::get_if<std::vector<std::int64_t>>(&value);
    return list ? *list : std::vector<std::int64_t>();
}

}  // namespace etscope
