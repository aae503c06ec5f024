#pragma once

#include <map>
#include <utility>
#include <vector>

#include "core/quant/simulated_method.h"

namespace etscope {

/// What one scenario changes in the graph.
class Rewiring {
public:
    Rewiring(const Graph& graph, const std::vector<Quantiser>& quantisers, const Scenario& scenario);

    /// Adds the scenario's weights to `bindings`, which must outlive the options.
    EvaluationOptions options(std::size_t run, Bindings& bindings, const Progress& progress) const;

    std::vector<NodeId> changed;  ///< from the scenario's base
    std::vector<bool> unrounded;

private:
    void add(const Quantiser& quantiser, const Setting& setting);

    Results resultsOf(NodeId node, const Call& call) const;

    const Graph& graph_;
    const Scenario& scenario_;
    Bindings weights_;
    std::map<NodeId, std::pair<const Quantiser*, Setting>> replaced_;
};

}  // namespace etscope
