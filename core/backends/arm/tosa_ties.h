#pragma once

#include "core/backends/arm/tosa_results.h"
#include "core/model/graph.h"

namespace etscope {

/// A tensor of a TOSA graph that is the result of one of the ETRecord's ops.
struct TosaTie {
    std::string tosaName;
    std::string recordedName;
    Tensor tensor;  ///< the same memory, in the shape that the ETRecord gives it
};

/// Ties the inner tensors of one call of a TOSA graph to the ops that the ETRecord lists for that step.
///
/// Arm's passes rename, split and transpose tensors, and their debug records follow that only loosely. So a tie rests
/// on the values. The tensor must be computed from those that are tied to the op's inputs. And either it holds what the
/// op gives for them, but for rounding, or the op that comes next turns it into another of the graph's tensors. The
/// second case ties a wrong result to the op that made it. What neither settles stays untied.
///
/// `tensors` has the graph's inputs and outputs too, for which no tie is returned.
std::vector<TosaTie> tieTosaTensors(const Graph& graph, int step, const TosaBlock& block, const TosaTensors& tensors,
                                    const Progress& progress = Progress::ignored());

}  // namespace etscope
