#pragma once

#include "core/session/advice.h"
#include "core/session/document.h"

namespace etscope {

/// One kind of file that tells something of the target.
struct Holding {
    std::string name;
    std::string held;  ///< what the capture has of it; empty if it is missing
    std::string adds;  ///< a sentence on what it would add, and one on how to get it
    Control control = Control::Dump;
};

/// Empty for loose tensors and traces, which have no other parts.
std::vector<Holding> holdingsOf(const Document& document);

}  // namespace etscope
