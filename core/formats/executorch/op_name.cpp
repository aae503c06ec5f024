#include "core/formats/executorch/op_name.h"

#include "core/base/text.h"

namespace etscope {

std::string_view withoutNamespace(std::string_view name) {
    const std::size_t at = name.rfind("::");
    return at == std::string_view::npos ? name : name.substr(at + 2);
}

std::string_view baseName(std::string_view name) {
    name = withoutNamespace(name);
    name = name.substr(0, name.find('.'));
    if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
    if (name == "_to_dim_order_copy") return "_to_copy";
    if (name == "_clone_dim_order") return "clone";
    if (name == "_empty_dim_order") return "empty";
    if (name == "et_view") return "view_copy";
    return name;
}

}  // namespace etscope
