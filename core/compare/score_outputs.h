#pragma once

#include "core/compare/comparison.h"

// Which outputs are scores, and how they stand against --max-kl and --min-top1.
namespace etscope {

/// How far two tensors of logits or probabilities agree. Both must have data, and the same shape.
Agreement agreementOfScores(const Tensor& reference, const Tensor& target);
/// Whether the ops that give an output, which has the shape of scores, are those that give scores.
bool endsInScores(const Graph& graph, std::size_t slot);

/// Fills in the agreement of an output that has the shape of scores. No file says whether it is scores or a hidden
/// state, so that is guessed from the ops that give it on either side, or else from its name and shape.
void measureScores(OutputPair& output, const Graph* reference, std::size_t referenceSlot, const Graph& target);

/// Holds the scores to the limits of the comparison's tolerance, if it has any.
void judgeScores(Comparison& comparison);

}  // namespace etscope
