#include "core/formats/executorch/literal.h"

#include "core/base/text.h"
#include "core/formats/flatbuffer.h"

namespace etscope {

std::optional<double> numberIn(const Literal& literal) {
    if (const auto* real = std::get_if<double>(&literal)) return *real;
    if (const auto* integer = std::get_if<std::int64_t>(&literal)) return static_cast<double>(*integer);
    return std::nullopt;
}

std::string describe(const Literal& literal) {
    constexpr int shownDigits = 7;
    if (const auto* flag = std::get_if<bool>(&literal)) return *flag ? "True" : "False";
    if (const auto* integer = std::get_if<std::int64_t>(&literal)) return std::to_string(*integer);
    if (const auto* real = std::get_if<double>(&literal)) return formatNumber(*real, shownDigits);
    if (const auto* text = std::get_if<std::string>(&literal)) return "'" + *text + "'";
    if (const auto* integers = std::get_if<std::vector<std::int64_t>>(&literal)) return formatList(*integers);
    if (const auto* reals = std::get_if<std::vector<double>>(&literal)) {
        std::vector<std::string> parts;
        for (const double real : *reals) parts.push_back(formatNumber(real, shownDigits));
        return "[" + join(parts, ", ") + "]";
    }
    return std::holds_alternative<UnknownLiteral>(literal) ? "?" : "None";
}

std::string argumentText(std::string_view name, const Literal& literal) {
    const auto* code = name.ends_with("dtype") ? std::get_if<std::int64_t>(&literal) : nullptr;
    const std::optional<DType> dtype = code ? dtypeFromCode(*code) : std::nullopt;
    return dtype ? std::string(nameOf(*dtype)) : describe(literal);
}

}  // namespace etscope
