#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "core/analysis/graph/graph.h"
#include "core/analysis/replay/array.h"

namespace etscope {

struct EvaluationOptions {
    /// Tensors to use in place of these values' own. If `onlyBindings`, no other logged value is used.
    const std::unordered_map<int, Tensor>* bindings = nullptr;
    bool onlyBindings = false;
    /// The device worked in this dtype wherever the graph names a finer one.
    std::optional<DType> precision;
    /// Where several ops lie between the known values and a result, estimate how their rounding adds up.
    bool propagateNoise = false;
    const Progress* progress = nullptr;
};

/// Recomputes `targets` in float64, from the nearest values before them that have data. Quantised results are the
/// stored integers. A target that its op does not compute comes back with no values.
/// Throws an Error that says why not, as a clause that starts in lower case.
std::vector<Array> evaluate(const Graph& graph, const std::vector<int>& targets, const EvaluationOptions& options = {});

/// The values with data that evaluate() would start from.
std::vector<int> leavesOf(const Graph& graph, const std::vector<int>& targets, const EvaluationOptions& options = {});

}  // namespace etscope
