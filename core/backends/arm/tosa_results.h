#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/formats/arm/tosa.h"

namespace etscope {

/// What one call of a TOSA graph read and computed, by the graph's names.
using TosaTensors = std::map<std::string, Tensor>;

/// The distinct results of one call of a TOSA graph. Tensors are one result if one only rearranges the other, or if the
/// same operator made the same elements out of the same results.
class TosaResults {
public:
    /// A result, and how many results in 16 bits or fewer lie on the way to it, itself included.
    struct Descendant {
        int result = 0;
        int distance = 0;
    };

    TosaResults(const TosaBlock& block, const TosaTensors& tensors);

    /// The result that a tensor is, or -1 for a constant.
    int resultOf(const std::string& name) const;
    /// The tensors that are this result, in the order of their operators.
    const std::vector<std::string>& namesOf(int result) const { return results_[result].names; }
    /// The results that are computed from every one of `sources`, and are no further from the nearest of them.
    std::vector<Descendant> descendants(const std::vector<int>& sources, int furthest) const;

private:
    struct Result {
        std::string op;
        std::vector<int> sources;
        bool isNarrow = false;
        std::vector<std::string> names;
    };

    void add(const std::string& name, Result result, const TosaTensors& tensors);

    std::vector<Result> results_;  ///< each after its sources
    std::map<std::string, int> byName_;
};

/// Each way to read a row-major tensor as one of that shape: as it lies, and with its axes in any other order that
/// fits.
std::vector<Tensor> arrangements(const Tensor& tensor, const Shape& shape);

}  // namespace etscope
