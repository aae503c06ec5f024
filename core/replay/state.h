#pragma once

#include "core/model/graph.h"
#include "core/ops/array.h"

namespace etscope {

/// A buffer as it goes from run to run. It is in floats, so that it can say that an element is not known.
Tensor carriedTensor(Array array, DType dtype);

/// Whether the program plans for its methods to have that buffer of the run's method in common.
bool isShared(const Capture& capture, const Run& run, const StatePort& port);

/// What a run leaves in its method's buffers. A buffer of which that cannot be told is left out.
CarriedState stateAfter(const Graph& graph);

/// Adds, as all unknown, each missing buffer that an op writes a part of, so that the part can be known.
CarriedState withUnknowns(const Dataflow& flow, CarriedState state);

/// A buffer of that shape, with one value throughout.
Tensor filledState(const Tensor& like, double value);
/// What a buffer holds when the method is loaded: its stored value, or else, as a guess, zeros.
Tensor firstValueOf(const Dataflow& flow, const Method& plan, const StatePort& port);
/// Gives each missing buffer its first value. A simulation of the whole way needs them all, since one element that is
/// not known would spread to all outputs.
CarriedState withFirstValues(const Dataflow& flow, const Method& plan, CarriedState state);

}  // namespace etscope
