#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace etscope {

/// An argument that was computed at run time and not logged.
struct UnknownLiteral {
    bool operator==(const UnknownLiteral&) const = default;
};

/// An operator's argument that is not a tensor. The first alternative is None.
using Literal = std::variant<std::monostate, bool, std::int64_t, double, std::string, std::vector<std::int64_t>,
                             std::vector<double>, UnknownLiteral>;

/// A literal's value, if it is an integer or a real number.
std::optional<double> numberIn(const Literal& literal);
/// A literal as Python would show it.
std::string describe(const Literal& literal);
/// An op's argument as Python would show it, with the name of a dtype in place of its code.
std::string argumentText(std::string_view name, const Literal& literal);

}  // namespace etscope
