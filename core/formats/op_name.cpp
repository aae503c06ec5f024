#include "core/formats/op_name.h"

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

bool isQuantise(std::string_view op) {
    return op.starts_with("quantize_per_") || op == "quantize_affine";
}

bool isDequantise(std::string_view op) {
    return op.starts_with("dequantize_per_") || op == "dequantize_affine";
}

bool preservesValues(std::string_view op) {
    return isQuantise(op) || isDequantise(op) ||
           isOneOf(op,
                   "_to_copy clone view_copy alias_copy detach_copy lift_fresh_copy squeeze_copy unsqueeze_copy "
                   "expand_copy");
}

bool isCopy(std::string_view op) {
    return op.ends_with("_copy") || isOneOf(op, "copy clone cat stack repeat flip roll constant_pad_nd et_copy_index");
}

bool isBatchNorm(std::string_view op) {
    return isOneOf(op, "_native_batch_norm_legit_no_training native_batch_norm batch_norm");
}

bool isRandom(std::string_view op) {
    return op.starts_with("rand") || op.starts_with("empty") ||
           isOneOf(op, "bernoulli multinomial normal uniform exponential native_dropout poisson");
}

}  // namespace etscope
