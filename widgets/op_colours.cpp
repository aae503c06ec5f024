#include "widgets/op_colours.h"

#include <QObject>

#include "core/ops/op_table.h"

namespace etscope {

OpColour colourOfOp(std::string_view name) {
    const OpRule& rule = ruleOf(name);
    if (rule.is(Trait::Product)) return {QObject::tr("convolution or product"), 0x56b4e9};
    if (rule.is(Trait::Quantises | Trait::Dequantises | Trait::ChoosesScale))
        return {QObject::tr("quantiser"), 0xc9a227};
    if (rule.is(Trait::Copies)) return {QObject::tr("copy"), 0xe6c84a};
    if (rule.is(Trait::BatchNorm)) return {QObject::tr("batch norm"), 0x7fb8b0};
    if (rule.is(Trait::Elementwise | Trait::Clamps)) return {QObject::tr("elementwise"), 0xa5dcb4};
    return {QObject::tr("other op"), 0x3fb894};
}

}  // namespace etscope
