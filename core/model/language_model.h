#pragma once

#include "core/model/graph.h"

namespace etscope {

/// Whether a tensor's dtype is one that token ids and positions come in.
bool holdsIds(const Tensor& tensor);
/// The method's input that says where in the chat its tokens stand, or null.
const Tensor* positionInput(const Graph& graph);
/// Whether a method is a language model's: it takes one row of tokens, and has a cache, a position, the name of a phase
/// of generation, or scores for a whole vocabulary.
bool takesTokens(const Graph& graph);

}  // namespace etscope
