#pragma once

#include <span>
#include <string_view>

namespace etscope {

/// Some fields of an object that the commands print with --json.
struct DescribedFields {
    std::string_view place;  ///< the commands or the object that have them; empty for the place of the row before
    std::string_view names;  ///< separated by spaces
    std::string_view meaning;
};

/// A test fails for a field that is printed and not listed here, and for one that is listed and nowhere in the code.
std::span<const DescribedFields> jsonFields();

}  // namespace etscope
