#pragma once

#include <string_view>

// Dumps, programs and records each spell an operator in their own way.
namespace etscope {

/// "aten::add.out" gives "add.out".
std::string_view withoutNamespace(std::string_view name);

/// What all spellings and overloads of an operator share: "aten::add.out", "add.Tensor" and "add_" give "add".
/// Operators that lowering only renames, such as "_to_dim_order_copy" for "_to_copy", give the same result.
std::string_view baseName(std::string_view name);

/// Each takes a base name.
bool isQuantise(std::string_view op);
bool isDequantise(std::string_view op);
/// Whether the output holds the first input's values in the same order, up to rounding, if it has as many.
bool preservesValues(std::string_view op);
/// Whether the op only moves or converts data.
bool isCopy(std::string_view op);
bool isBatchNorm(std::string_view op);
bool isRandom(std::string_view op);

}  // namespace etscope
