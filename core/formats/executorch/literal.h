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

/// Nothing unless it is an integer or a real number.
std::optional<double> numberIn(const Literal& literal);
/// As Python would show it.
std::string describe(const Literal& literal);
/// The same for an op's argument, where the code of a dtype is given by its name.
std::string argumentText(std::string_view name, const Literal& literal);

}  // namespace etscope
