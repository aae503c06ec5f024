#pragma once

#include "core/compare/comparison.h"

namespace etscope {

/// No file says which outputs are scores. This guesses from the shapes that classifiers and language models give.
bool looksLikeScores(const Tensor& tensor);
/// How far two tensors of logits agree. Both must have data, and the same shape.
Agreement agreementOf(const Tensor& reference, const Tensor& target);

}  // namespace etscope
