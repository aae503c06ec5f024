#include "core/analysis/replay/call.h"

#include <algorithm>
#include <map>

#include "core/analysis/replay/ops/ops.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/op_name.h"

namespace etscope {
namespace {

const std::map<std::string_view, OpRule>& ruleTable() {
    static const auto table = [] {
        std::map<std::string_view, OpRule> rules;
        for (const auto& family : {productOps(), elementwiseOps(), normOps(), poolingOps(), reductionOps(),
                                   indexingOps(), movementOps(), quantisationOps()}) {
            for (const OpRule& rule : family) {
                for (const std::string_view name : split(rule.names, ' ')) rules.emplace(name, rule);
            }
        }
        return rules;
    }();
    return table;
}

}  // namespace

const OpRule* findRule(std::string_view name) {
    // Backends reuse names such as "add" for fused integer kernels with other arguments.
    const std::string_view base = baseName(name);
    if (!name.starts_with("aten::") && !name.starts_with("dim_order_ops::") && !contains(base, "quantize_") &&
        base != "choose_qparams")
        return nullptr;
    // These overloads share nothing but the name with the op in the table.
    if (contains(name, "::round.decimals") || contains(name, "::view_copy.dtype")) return nullptr;
    auto rule = ruleTable().find(withoutNamespace(name));
    if (rule == ruleTable().end()) rule = ruleTable().find(base);
    return rule == ruleTable().end() ? nullptr : &rule->second;
}

std::vector<std::string_view> knownOps() {
    std::vector<std::string_view> names;
    for (const auto& entry : ruleTable()) names.push_back(entry.first);
    return names;
}

const Argument* findArgument(const Node& node, const OpRule& rule, std::string_view parameter) {
    if (!node.arguments.empty() && !node.arguments[0].name.empty()) {
        const auto named = std::find_if(node.arguments.begin(), node.arguments.end(),
                                        [&](const Argument& a) { return a.name == parameter; });
        return named == node.arguments.end() ? nullptr : &*named;
    }
    const auto parameters = split(rule.parameters, ' ');
    const std::size_t position = std::find(parameters.begin(), parameters.end(), parameter) - parameters.begin();
    return position < std::min(parameters.size(), node.arguments.size()) ? &node.arguments[position] : nullptr;
}

int normalAxis(std::int64_t axis, int rank) {
    rank = std::max(rank, 1);
    if (axis < -rank || axis >= rank) fail("it names axis {} of a tensor of rank {}", axis, rank);
    return static_cast<int>((axis + rank) % rank);
}

void require(bool condition) {
    if (!condition) fail("its arguments do not fit together");
}

Call::Call(const Graph& graph, const Node& node, const OpRule& rule, Lookup lookup, DType precision, bool asLogged)
    : rounding(precision), graph_(graph), node_(node), rule_(rule), lookup_(std::move(lookup)), asLogged_(asLogged) {}

const Literal& Call::literal(std::string_view name) const {
    static const Literal none;
    const Argument* argument = findArgument(node_, rule_, name);
    if (argument && std::holds_alternative<UnknownLiteral>(argument->literal))
        fail("its argument {} was computed at run time and not logged", name);
    return argument ? argument->literal : none;
}

bool Call::has(std::string_view name) const {
    return dtypeOf(name) || !std::holds_alternative<std::monostate>(literal(name));
}

std::optional<DType> Call::dtypeOf(std::string_view name) const {
    const Argument* argument = findArgument(node_, rule_, name);
    if (!argument || argument->values.empty() || argument->values[0] < 0) return std::nullopt;
    return graph_.values[argument->values[0]].tensor.dtype();
}

std::vector<DType> Call::dtypesOf(std::string_view name) const {
    std::vector<DType> dtypes;
    if (const Argument* argument = findArgument(node_, rule_, name)) {
        for (const int value : argument->values) {
            if (value >= 0) dtypes.push_back(graph_.values[value].tensor.dtype());
        }
    }
    return dtypes;
}

const Array& Call::tensor(std::string_view name) const {
    if (!dtypeOf(name)) fail("its argument {} is not a tensor", name);
    return lookup_(findArgument(node_, rule_, name)->values[0]);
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
    const Argument* argument = findArgument(node_, rule_, name);
    if (!argument || !argument->isList) fail("its argument {} is not a list of tensors", name);
    std::vector<const Array*> arrays;
    arrays.reserve(argument->values.size());
    for (const int value : argument->values) arrays.push_back(value < 0 ? nullptr : &lookup_(value));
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
                        [](std::int64_t item) { return item > INT32_MIN && item < INT32_MAX; }));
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
    if (result >= resultCount() || !graph_.values[node_.outputs[result]].tensor.isKnown())
        fail("the shape of its result is not known");
    return graph_.values[node_.outputs[result]].tensor.shape();
}

const Tensor* Call::logged(std::size_t result) const {
    const Tensor* tensor = asLogged_ && result < resultCount() ? &graph_.values[node_.outputs[result]].tensor : nullptr;
    return tensor && tensor->hasData() ? tensor : nullptr;
}

DType Call::dtype(std::size_t result) const {
    require(result < resultCount());
    return graph_.values[node_.outputs[result]].tensor.dtype();
}

}  // namespace etscope
