#pragma once

#include <string_view>

// Dumps, programs and records each spell an operator in their own way.
namespace etscope {

/// "aten::add.out" gives "add.out".
std::string_view withoutNamespace(std::string_view name);

/// What all spellings and overloads of an operator share: "aten::add.out", "add.Tensor" and "add_" give "add".
/// Operators that lowering only renames, such as "_to_dim_order_copy" for "_to_copy", give the same result.
std::string_view baseName(std::string_view name);

}  // namespace etscope
