#include "core/ops/scalars.h"

#include <algorithm>
#include <cmath>

#include "core/base/text.h"

namespace etscope {
namespace {

struct ScalarRule {
    std::string_view names;  ///< a program's, then those in a record's expressions
    std::size_t operands;
    double (*run)(double, double);
    enum Gives { Same, Whole, Real } gives = Same;
};

constexpr ScalarRule scalarRules[] = {
    {"add +", 2, [](double a, double b) { return a + b; }},
    {"sub -", 2, [](double a, double b) { return a - b; }},
    {"mul *", 2, [](double a, double b) { return a * b; }},
    {"pow ** PowByNatural", 2, [](double a, double b) { return std::pow(a, b); }},
    {"sym_max Max", 2, [](double a, double b) { return std::max(a, b); }},
    {"sym_min Min", 2, [](double a, double b) { return std::min(a, b); }},
    {"floordiv // FloorDiv CleanDiv", 2, [](double a, double b) { return std::floor(a / b); }},
    {"mod % Mod PythonMod", 2, [](double a, double b) { return a - b * std::floor(a / b); }},
    {"truediv / IntTrueDiv FloatTrueDiv", 2, [](double a, double b) { return a / b; }, ScalarRule::Real},
    {"neg", 1, [](double a, double) { return -a; }},
    {"sym_float ToFloat", 1, [](double a, double) { return a; }, ScalarRule::Real},
    {"ceil ceiling CeilToInt", 1, [](double a, double) { return std::ceil(a); }, ScalarRule::Whole},
    {"floor FloorToInt", 1, [](double a, double) { return std::floor(a); }, ScalarRule::Whole},
    {"trunc TruncToInt", 1, [](double a, double) { return std::trunc(a); }, ScalarRule::Whole},
    {"round RoundToInt", 1, [](double a, double) { return std::nearbyint(a); }, ScalarRule::Whole},
};

Literal scalarOf(double number, bool whole) {
    if (!whole) return number;
    return std::abs(number) < 0x1p53 ? Literal(static_cast<std::int64_t>(number)) : UnknownLiteral();
}

Literal scalarOfTensor(std::string_view op, const Tensor& tensor, std::span<const Literal> operands) {
    if (op == "sym_numel") return tensor.count();
    if (op == itemOp && tensor.count() == 1 && tensor.hasData())
        return scalarOf(tensor.at(0), !isFloat(tensor.dtype()));
    const auto* axis = operands.empty() ? nullptr : std::get_if<std::int64_t>(&operands.back());
    if (op == sizeOp && axis && *axis >= 0 && *axis < tensor.rank()) return tensor.shape()[*axis];
    // Vulkan's op takes an axis and then an index, and is given a list of positions.
    if (op == "select_as_symint" && axis && tensor.hasData() && tensor.rank() == 1 && *axis >= 0 &&
        *axis < tensor.count())
        return scalarOf(tensor.at(*axis), /*whole=*/true);
    return UnknownLiteral();
}

}  // namespace

Literal computeScalar(std::string_view op, const Tensor* tensor, std::span<const Literal> operands) {
    if (tensor) return scalarOfTensor(op, *tensor, operands);
    const auto* rule =
        std::ranges::find_if(scalarRules, [&](const ScalarRule& each) { return isOneOf(op, each.names); });
    if (rule == std::end(scalarRules) || operands.size() != rule->operands) return UnknownLiteral();
    const std::optional<double> a = numberIn(operands.front());
    const std::optional<double> b = numberIn(operands.back());
    if (!a || !b) return UnknownLiteral();
    const bool whole =
        std::ranges::all_of(operands, [](const Literal& each) { return std::holds_alternative<std::int64_t>(each); });
    return scalarOf(rule->run(*a, *b), rule->gives == ScalarRule::Same ? whole : rule->gives == ScalarRule::Whole);
}

}  // namespace etscope
