#pragma once

#include "core/session/selection.h"

namespace etscope {

/// A cache that an op writes or reads, as it is after that run's write.
struct CacheChoice {
    TensorChoice choice;               ///< with a row for each position so far, against the reference's if it has one
    std::array<ValueId, 2> standsFor;  ///< the target's values before and after the write
};

/// The caches among `inputs`. `reference` may be null. The pairs are not measured.
std::vector<CacheChoice> cacheChoices(const Graph& graph, const std::vector<ValueId>& inputs, const Graph* reference,
                                      const Progress& progress = Progress::ignored());

}  // namespace etscope
