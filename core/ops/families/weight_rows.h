#pragma once

#include <cstdint>
#include <span>

#include "core/tensor/tensor.h"

namespace etscope {

/// Multiplies the rows of a weight [N, K] with a vector as they are stored, without decoding them first. That is most
/// of the work of a language model's step.
class WeightRows {
public:
    /// Whether a weight suits: it must be float32, or integers of eight or four bits, in groups of whole vectors.
    static bool takes(const Tensor& weight);

    /// The weight must outlive it.
    WeightRows(const Tensor& weight, std::span<const double> vector);

    /// Adds `scale` times the products of the rows from `first` on.
    void addTo(std::int64_t first, double scale, std::span<double> sums) const;

private:
    const Tensor& weight_;
    std::vector<double> vector_;  ///< for four bits, the elements for the low halves of the bytes come first
};

}  // namespace etscope
