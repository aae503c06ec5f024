#pragma once

#include <optional>

#include "core/match/match.h"

namespace etscope {

/// Matches two runs of one program node for node. Returns nothing if their ops differ.
std::optional<Alignment> alignIdentical(const Graph& reference, const Graph& target);

}  // namespace etscope
