#pragma once

#include "core/model/model.h"

namespace etscope {

/// An op as a user names it: "12", "#12" or "decode#12"; and inside a partition "0/aten_relu_default", or the node
/// alone.
struct OpAddress {
    std::string method;  ///< empty for any
    std::optional<int> instruction;
    std::string node;

    /// Nothing if the text has none of those forms.
    static std::optional<OpAddress> parse(std::string_view text);
    static OpAddress of(const Capture& capture, OpId op);

    bool operator==(const OpAddress&) const = default;
    bool names(const Capture& capture, OpId op) const;
    /// The method is named only if it is given.
    std::string text() const;
};

/// Whether more than one method ran, so that an instruction's number is not enough.
bool runsSeveralMethods(const Capture& capture);

}  // namespace etscope
