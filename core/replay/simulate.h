#pragma once

#include "core/base/budget.h"
#include "core/base/progress.h"
#include "core/replay/interpreter.h"

namespace etscope {

/// Works out the tensors inside a graph's partitions from their logged inputs, or in a run that logged none all from
/// the method's inputs, and marks them as simulated. What follows an op that cannot be replayed gets no data. Beyond
/// the budget, the largest tensors are not kept, unless `wanted` lists them.
void simulate(Graph& graph, const Budget& budget, const Progress& progress = Progress::ignored(),
              const std::vector<ValueId>& wanted = {});

/// A result as it is kept: in its own dtype, but for narrow floats, whose rounding is the backend's business.
Tensor simulatedTensor(const Array& array, DType dtype);

/// By node: the changed ones, and all among `nodes` that they reach.
std::vector<bool> reachedBy(const Graph& graph, const std::vector<NodeId>& nodes, const std::vector<NodeId>& changed);

/// The multiply-adds of the changed nodes, and of all among `nodes` that they reach.
double arithmeticAfter(const Graph& graph, const std::vector<NodeId>& nodes, const std::vector<NodeId>& changed);

/// The results of some nodes, kept so that a what-if run need only repeat what comes after its change.
class Simulation {
public:
    /// `nodes` must be in order, and be all that lie between them and the values that `options` knows.
    /// `keeps`, if given, chooses among their results. Throws an Error if they cannot be evaluated.
    Simulation(const Graph& graph, std::vector<NodeId> nodes, const EvaluationOptions& options,
               const std::function<bool(ValueId)>& keeps = {});

    /// Null for a weight, or a value that none of the nodes gives.
    const Tensor* find(ValueId value) const;
    /// For evaluating with other results of these nodes: every value that they do not reach.
    Bindings unchangedBy(const std::vector<NodeId>& changed) const;
    double workAfter(const std::vector<NodeId>& changed) const { return arithmeticAfter(graph_, nodes_, changed); }

private:
    const Graph& graph_;
    std::vector<NodeId> nodes_;
    bool restarts_;
    Bindings given_;
    Bindings results_;
};

}  // namespace etscope
