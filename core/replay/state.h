#pragma once

#include "core/model/graph.h"

namespace etscope {

/// What a run leaves in its method's buffers. A buffer of which that cannot be told is left out.
CarriedState stateAfter(const Graph& graph);

/// Adds, as all unknown, each missing buffer that an op writes a part of, so that the part can be known.
CarriedState withUnknowns(const Dataflow& flow, CarriedState state);

}  // namespace etscope
