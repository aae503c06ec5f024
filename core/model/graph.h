#pragma once

#include <map>
#include <memory>
#include <span>

#include "core/capture/capture.h"
#include "core/model/dataflow.h"

namespace etscope {

/// What a method's buffers hold between two runs, by their id in the program. A NaN is an element that is not known.
using CarriedState = std::map<int, Tensor>;

/// What a run brings along that its dump does not hold.
struct RunContext {
    std::span<const Tensor> inputs;  ///< the method's, if known
    CarriedState state;
    bool weights = true;    ///< read those inside partitions from the ETRecord, which takes time
    bool atBounds = false;  ///< for a run that was only planned: each size that a run chooses is the largest
};

/// One run laid over its Dataflow, which it shares with all runs that took the same path.
struct Graph {
    Graph(std::shared_ptr<const Dataflow> path, const Capture* from, const Run* of, const RunContext& context = {});

    /// With no ops, for work on the run's outputs alone.
    static Graph bare(const Capture& capture, const Run& run) {
        return {std::make_shared<const Dataflow>(), &capture, &run};
    }

    const Capture* capture;
    const Run* run;
    std::shared_ptr<const Dataflow> flow;
    bool hasDataflow;
    std::span<const Node> nodes;
    std::span<const StepPorts> steps;
    std::span<const ValueId> inputs;

    std::vector<ValueId> outputs;
    std::vector<Value> values;     ///< with this run's sizes and tensors
    std::vector<Literal> scalars;  ///< parallel to Dataflow::scalars
    std::string whyNoWeights;      ///< a clause, if some of the ETRecord's cannot be used

    const Literal& literalOf(const Argument& argument) const {
        return argument.scalar < 0 ? argument.literal : scalars[argument.scalar];
    }
    /// Whether a file holds its data.
    bool isLogged(ValueId value) const { return values[value].tensor.hasData() && !values[value].tensor.isSimulated(); }
    /// Whether it is a step's result that the recording left out, since it can be worked out again.
    bool isLeftOut(ValueId value) const;
};

/// For work on shapes alone, such as counting an op's multiply-adds. It has no elements to give.
class Descriptions : public Operands {
public:
    explicit Descriptions(const Graph& graph) : graph_(graph) {}

    const Tensor& described(ValueId value) const override { return graph_.values[value].tensor; }
    const Literal& literal(const Argument& argument) const override { return graph_.literalOf(argument); }
    const Array& array(ValueId value) const override;
    Tensor stored(ValueId value) const override { return described(value); }

protected:
    const Graph& graph_;
};

/// A node's multiply-adds, or for an op that has none, the elements of its result.
double arithmeticOf(const Graph& graph, const Node& node);
/// The sum of its nodes' arithmetic over a run, without the work on weights alone.
double arithmeticOf(const Graph& graph);

}  // namespace etscope
