#include "core/ops/call.h"

#include <algorithm>

#include "core/base/error.h"

namespace etscope {

const Argument* Operation::argument(std::string_view parameter) const {
    if (!arguments.empty() && !arguments[0].name.empty()) {
        const auto named = std::ranges::find(arguments, parameter, &Argument::name);
        return named == arguments.end() ? nullptr : &*named;
    }
    std::string_view rest = rule->parameters;
    for (const Argument& each : arguments) {
        if (rest.empty()) break;
        const std::string_view own = rest.substr(0, rest.find(' '));
        if (own == parameter) return &each;
        rest.remove_prefix(std::min(own.size() + 1, rest.size()));
    }
    return nullptr;
}

int normalAxis(std::int64_t axis, int rank) {
    rank = std::max(rank, 1);
    if (axis < -rank || axis >= rank) fail("it names axis {} of a tensor of rank {}", axis, rank);
    return static_cast<int>((axis + rank) % rank);
}

void require(bool condition) {
    if (!condition) fail("its arguments do not fit together");
}

Call::Call(const Operation& node, const Operands& operands, const Rounding& allowed, bool asLogged)
    : rounding(allowed), node_(node), operands_(operands), asLogged_(asLogged) {}

Call Call::with(std::string_view name, Literal value) const {
    Call other = *this;
    other.changed_.emplace(other.changed_.begin(), name, std::move(value));
    return other;
}

Call Call::with(ValueId value, const Array& replacement) const {
    Call other = *this;
    other.replaced_ = {value, &replacement};
    return other;
}

Call Call::with(const Rounding& allowed) const {
    Call other = *this;
    other.rounding = allowed;
    return other;
}

const Array& Call::arrayOf(ValueId value) const {
    if (operands_.described(value).isComplex()) fail("it works on complex numbers");
    return value == replaced_.first ? *replaced_.second : operands_.array(value);
}

const Literal& Call::literal(std::string_view name) const {
    static const Literal none;
    for (const auto& [parameter, value] : changed_) {
        if (parameter == name) return value;
    }
    const Argument* argument = node_.argument(name);
    const Literal& value = argument ? operands_.literal(*argument) : none;
    if (std::holds_alternative<UnknownLiteral>(value))
        fail("its argument {} was computed at run time and not logged", name);
    return value;
}

bool Call::has(std::string_view name) const {
    return dtypeOf(name) || !std::holds_alternative<std::monostate>(literal(name));
}

DType Call::operandDtype(std::string_view name) const {
    if (const std::optional<DType> dtype = dtypeOf(name)) return *dtype;
    if (std::holds_alternative<bool>(literal(name))) return DType::Bool;
    return std::holds_alternative<std::int64_t>(literal(name)) ? DType::Int64 : DType::Float32;
}

std::optional<DType> Call::dtypeOf(std::string_view name) const {
    if (std::ranges::any_of(changed_, [&](const auto& change) { return change.first == name; })) return std::nullopt;
    const Argument* argument = node_.argument(name);
    if (!argument || argument->values.empty() || argument->values[0] < 0) return std::nullopt;
    return operands_.described(argument->values[0]).dtype();
}

std::size_t Call::lengthOf(std::string_view name) const {
    const Argument* argument = node_.argument(name);
    return argument ? argument->values.size() : 0;
}

std::vector<DType> Call::dtypesOf(std::string_view name) const {
    std::vector<DType> dtypes;
    if (const Argument* argument = node_.argument(name)) {
        for (const ValueId value : argument->values) {
            if (value >= 0) dtypes.push_back(operands_.described(value).dtype());
        }
    }
    return dtypes;
}

ValueId Call::valueOf(std::string_view name) const {
    if (!dtypeOf(name)) fail("its argument {} is not a tensor", name);
    return node_.argument(name)->values[0];
}

const Array& Call::tensor(std::string_view name) const {
    return arrayOf(valueOf(name));
}

Array Call::spent(std::string_view name) const {
    const Array& array = tensor(name);
    return valueOf(name) == replaced_.first ? array : operands_.spent(valueOf(name));
}

Tensor Call::stored(std::string_view name) const {
    return valueOf(name) == replaced_.first ? toTensor(*replaced_.second) : operands_.stored(valueOf(name));
}

const Tensor& Call::described(std::string_view name) const {
    return operands_.described(valueOf(name));
}

std::vector<Shape> Call::shapesOf(std::string_view name) const {
    std::vector<Shape> shapes;
    for (const Argument& argument : node_.arguments) {
        if (!name.empty() && &argument != node_.argument(name)) continue;
        for (const ValueId value : argument.values) {
            if (value) shapes.push_back(operands_.described(value).shape());
        }
    }
    return shapes;
}

Array Call::operand(std::string_view name) const {
    if (dtypeOf(name)) return tensor(name);
    Array scalar(Shape{});
    scalar.values[0] = number(name);
    return scalar;
}

Array Call::operand(std::string_view name, double fallback) const {
    if (has(name)) return operand(name);
    Array scalar(Shape{});
    scalar.values[0] = fallback;
    return scalar;
}

std::vector<const Array*> Call::tensors(std::string_view name) const {
    const Argument* argument = node_.argument(name);
    if (!argument || !argument->isList) fail("its argument {} is not a list of tensors", name);
    std::vector<const Array*> arrays;
    arrays.reserve(argument->values.size());
    for (const ValueId value : argument->values) arrays.push_back(value < 0 ? nullptr : &arrayOf(value));
    return arrays;
}

double Call::number(std::string_view name, std::optional<double> fallback) const {
    const Literal& value = literal(name);
    if (const auto* real = std::get_if<double>(&value)) return *real;
    if (const auto* whole = std::get_if<std::int64_t>(&value)) return static_cast<double>(*whole);
    if (const auto* truth = std::get_if<bool>(&value)) return *truth ? 1 : 0;
    if (!fallback || has(name)) fail("its argument {} is not a number", name);
    return *fallback;
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> fallback) const {
    // Nothing real is this large, and index arithmetic on the clamped value cannot overflow.
    constexpr std::int64_t limit = std::int64_t{1} << 31;
    if (const auto* whole = std::get_if<std::int64_t>(&literal(name))) return std::clamp(*whole, -limit, limit);
    if (!fallback || has(name)) fail("its argument {} is not an integer", name);
    return *fallback;
}

std::string_view Call::text(std::string_view name) const {
    const auto* value = std::get_if<std::string>(&literal(name));
    return value ? std::string_view(*value) : "";
}

Shape Call::integers(std::string_view name) const {
    const auto* list = std::get_if<Shape>(&literal(name));
    if (!list) return has(name) ? Shape{integer(name)} : Shape();
    require(std::all_of(list->begin(), list->end(),
                        [](std::int64_t item) { return item > INT32_MIN && item <= INT32_MAX; }));
    return *list;
}

Shape Call::perAxis(std::string_view name, int count, std::int64_t fallback) const {
    Shape list = integers(name);
    list.resize(count, list.empty() ? fallback : list.back());
    return list;
}

std::vector<double> Call::numbers(std::string_view name) const {
    if (const auto* list = std::get_if<std::vector<double>>(&literal(name))) return *list;
    const Shape whole = integers(name);
    return {whole.begin(), whole.end()};
}

int Call::axis(std::string_view name, int rank, std::optional<std::int64_t> fallback) const {
    return normalAxis(integer(name, fallback), rank);
}

const Shape& Call::shape(std::size_t result) const {
    if (result >= resultCount() || !operands_.described(node_.outputs[result]).isKnown())
        fail("the shape of its result is not known");
    if (operands_.described(node_.outputs[result]).isComplex()) fail("it works on complex numbers");
    return operands_.described(node_.outputs[result]).shape();
}

const Tensor* Call::logged(std::size_t result) const {
    const Tensor* tensor = asLogged_ && result < resultCount() ? &operands_.described(node_.outputs[result]) : nullptr;
    return tensor && tensor->hasData() ? tensor : nullptr;
}

DType Call::dtype(std::size_t result) const {
    require(result < resultCount());
    return operands_.described(node_.outputs[result]).dtype();
}

}  // namespace etscope
