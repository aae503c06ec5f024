#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/base/bytes.h"
#include "core/tensor/tensor.h"

namespace etscope {

/// One node of the graph that ExecuTorch hands to XNNPACK.
struct XnnpackNode {
    /// What its events may be called, in lower case and without spaces: the usual name, then those of the operators
    /// that XNNPACK may run in its place. Separated by spaces; empty for a kind that is not known.
    std::string_view events;
    std::int64_t handle = 0;  ///< the debug handle of the op that it came from
    bool clamps = false;      ///< an activation is fused into it
    std::optional<Shape> shape;
    bool givesFloats = true;

    std::string_view kind() const { return events.substr(0, events.find(' ')); }
};

/// The nodes in an XNNPACK delegate's blob, in order. Throws an Error that gives the cause.
std::vector<XnnpackNode> readXnnpackNodes(Bytes blob);

}  // namespace etscope
