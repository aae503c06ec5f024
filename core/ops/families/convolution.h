#pragma once

#include "core/ops/call.h"

namespace etscope {

/// The lists have one entry for each of one to three spatial axes.
struct Convolution {
    Shape stride;
    Shape padding;  ///< before each axis; what comes after follows from the result's size
    Shape dilation;
    std::int64_t groups = 1;
    bool transposed = false;
    bool repeatsEdges = false;  ///< in the padding, in place of zeros

    /// Reads the three lists of a call.
    static Convolution of(const Call& call, int spatial);

    /// The input and the result are [N, C, ...], the weight is as PyTorch has it, and the bias has one value for each
    /// channel, or one in all.
    Array apply(const Array& input, const Tensor& weight, Array bias, const Shape& shape,
                const Rounding& rounding) const;
};

}  // namespace etscope
