#pragma once

#include "core/capture/capture.h"

namespace etscope {

/// Qualcomm's passes fold the quantisers of activations into the ops, so the graph that the program was made from no
/// longer shows them. This puts them back into the partitions of such a backend, from the graph before those passes.
/// The method must have its graph and its origins. Throws an Error if the record is damaged.
void restoreQuantisers(MethodInfo& method, const Record& record);

}  // namespace etscope
