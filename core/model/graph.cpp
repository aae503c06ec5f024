#include "core/model/graph.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/capture/compile_specs.h"
#include "core/formats/executorch/etrecord.h"
#include "core/model/inner_tensors.h"
#include "core/model/quantisation.h"
#include "core/model/sizes.h"
#include "core/ops/scalars.h"
#include "core/tensor/encode.h"

namespace etscope {
namespace {

/// Gives a graph's values the tensors and the sizes of its run.
class Binder {
public:
    explicit Binder(Graph& graph)
        : graph_(graph),
          flow_(*graph.flow),
          run_(*graph.run),
          settled_(flow_.values.size()),
          computed_(flow_.scalars.size()) {}

    void bind(const RunContext& context) {
        giveInputs(graph_.capture->kind == Capture::Kind::PyTorch ? std::span(run_.inputs) : context.inputs);
        for (const StatePort& port : flow_.state) {
            const auto carried = context.state.find(port.id);
            if (carried != context.state.end()) tensorOf(port.before) = carried->second;
        }
        if (context.weights && !flow_.recordedWeights.empty()) giveWeights();
        for (std::size_t step = 0; step < flow_.steps.size(); ++step) giveLogged(flow_.steps[step], run_.steps[step]);
        if (!flow_.hasEdges) return findOutputs();
        giveBackendTensors();
        atBounds_ = context.atBounds;
        infersSizes_ = run_.tensors.empty() && !context.inputs.empty();
        // A view, or an output that came as a plain list, needs the sizes that the ops give it.
        std::vector<std::size_t> waiting;
        for (std::size_t i = 0; i < run_.outputs.size() && run_.outputs.size() == flow_.outputs.size(); ++i) {
            const ValueId output = flow_.outputs[i];
            if (!output) continue;
            const bool isList = run_.outputs[i].rank() != tensorOf(output).rank();
            if (infersSizes_ && (isList || flow_.viewSource(output) != output)) {
                waiting.push_back(i);
            } else if (!isList || !run_.tensors.empty()) {
                observe(output, run_.outputs[i]);
            }
        }
        // In order, so that what one needs is nearly always there already.
        for (int scalar = 0; scalar < std::ssize(flow_.scalars); ++scalar) compute(scalar);
        for (ValueId value(0); value < std::ssize(flow_.values); ++value) settle(value);
        // A view may have told a size that nothing else did.
        for (int scalar = 0; scalar < std::ssize(flow_.scalars) && solved_; ++scalar) {
            computed_[scalar] = !std::holds_alternative<UnknownLiteral>(graph_.scalars[scalar]);
            compute(scalar);
        }
        for (const std::size_t i : waiting) {
            const Tensor& sized = tensorOf(flow_.outputs[i]);
            if (sized.isKnown() && sized.count() == run_.outputs[i].count())
                observe(flow_.outputs[i], sized.overMemoryOf(run_.outputs[i]));
        }
        attachQuantisation(graph_);
    }

private:
    Tensor& tensorOf(ValueId value) { return graph_.values[value].tensor; }

    void giveInputs(std::span<const Tensor> inputs) {
        for (std::size_t i = 0; i < inputs.size() && i < flow_.inputs.size(); ++i) {
            Tensor& own = tensorOf(flow_.inputs[i]);
            if (inputs[i].isKnown() &&
                (!own.isKnown() || (inputs[i].dtype() == own.dtype() && inputs[i].rank() == own.rank())))
                own = inputs[i];
        }
    }

    void giveWeights() {
        try {
            const auto weights = graph_.capture->record->weights(graph_.capture->methodOf(run_)->name);
            for (const ValueId value : flow_.recordedWeights) {
                const auto stored = weights->find(flow_.values[value].name);
                if (stored == weights->end()) continue;
                if (isQuantisedLater(value)) {
                    graph_.whyNoWeights = "a compile spec quantises it after the ETRecord is made";
                } else {
                    tensorOf(value) = stored->second;
                }
            }
        } catch (const Error& error) {  // the ops can still be listed and matched
            graph_.whyNoWeights = fmt::format("the ETRecord cannot be read: {}", error.what());
        }
    }

    /// Whether the backend that reads a weight works with other values than the record has.
    bool isQuantisedLater(ValueId weight) const {
        const Value& value = flow_.values[weight];
        if (value.consumers.empty() || value.tensor.rank() < 2 || !isFloat(value.tensor.dtype())) return false;
        const Delegate* delegate = graph_.capture->delegateOf(run_, run_.steps[flow_.nodes[value.consumers[0]].step]);
        return delegate && quantisesItsWeights(*delegate);
    }

    void giveLogged(const StepPorts& ports, const Step& step) {
        const auto inputs = run_.inputsOf(step);
        for (std::size_t i = 0; i < inputs.size() && inputs.size() == ports.logged.size(); ++i)
            observe(ports.logged[i], inputs[i]);
        const auto outputs = run_.outputsOf(step);
        for (std::size_t i = 0; i < outputs.size() && outputs.size() == ports.outputs.size(); ++i) {
            if (!outputs[i].isKnown() && flow_.values[ports.outputs[i]].derivable) continue;
            tensorOf(ports.outputs[i]) = outputs[i];
            settled_[ports.outputs[i]] = true;
        }
    }

    void giveBackendTensors() {
        for (const InnerTensor& inner : innerTensorsOf(graph_)) {
            if (graph_.values[inner.value].step < 0) observe(inner.value, inner.tensor);
        }
    }

    /// Gives data to a value that no step logged, and to whatever it is a view of.
    void observe(ValueId value, const Tensor& logged) {
        if (!value || !logged.hasData()) return;
        const ValueId id = flow_.viewSource(value);
        Value& source = graph_.values[id];
        const bool stands =
            graph_.isLogged(id) && source.origin != Value::Origin::Input && source.origin != Value::Origin::State;
        if (value != id) tensorOf(value) = stands ? logged.overMemoryOf(source.tensor) : logged;
        if (!stands) source.tensor = value == id ? logged : source.tensor.overMemoryOf(logged);
        settled_[value] = true;
    }

    /// Without a program, an output is known by its values.
    void findOutputs() {
        for (const Tensor& output : run_.outputs) {
            if (graph_.capture->kind == Capture::Kind::Tensors) {
                graph_.outputs.emplace_back(std::ssize(graph_.outputs));
                continue;
            }
            const auto same = std::find_if(graph_.values.rbegin(), graph_.values.rend(), [&](const Value& value) {
                return output.count() > 0 && value.tensor.count() == output.count() &&
                       identical(value.tensor.reshaped(output.shape()), output);
            });
            graph_.outputs.emplace_back(graph_.values.rend() - same - 1);
        }
    }

    /// A scalar's value in this run, which is worked out once.
    const Literal& compute(int index) {
        if (!computed_[index]) {
            computed_[index] = true;
            graph_.scalars[index] = workOut(flow_.scalars[index]);
        }
        return graph_.scalars[index];
    }

    Literal workOut(const Scalar& scalar) {
        std::vector<Literal> operands;
        Shape items;
        for (const int operand : scalar.operands) {
            operands.push_back(compute(operand));
            if (const auto* item = std::get_if<std::int64_t>(&operands.back())) items.push_back(*item);
        }
        if (scalar.tensor) settle(scalar.tensor);
        if (scalar.isList) return items.size() == operands.size() ? Literal(items) : UnknownLiteral();
        if (scalar.op.empty()) return scalar.constant;
        if (!scalar.tensor) return computeScalar(scalar.op, nullptr, operands);
        // Any other tensor's shape is only the largest that the program allows.
        const Value& value = graph_.values[scalar.tensor];
        const bool hasOwnSizes =
            value.tensor.hasData() || ((value.followsInputs || infersSizes_ || atBounds_) && value.tensor.isKnown());
        if (!hasOwnSizes) return UnknownLiteral();
        Literal result = computeScalar(scalar.op, &value.tensor, operands);
        if (!infersSizes_ || !std::holds_alternative<UnknownLiteral>(result)) return result;
        try {
            const Tensor elements = smallResult(graph_, scalar.tensor);
            return computeScalar(scalar.op, &elements, operands);
        } catch (const Error&) {  // it depends on more than a few integers
            return result;
        }
    }

    /// The shape that a value's op gives it in this run.
    Shape shapeFromInputs(ValueId id) {
        // In order, so that a long chain of ops does not make a deep recursion.
        while (nextInOrder_ < id) settle(std::exchange(nextInOrder_, ValueId(nextInOrder_ + 1)));
        const Node& node = flow_.nodes[flow_.values[id].producer];
        for (const Argument& argument : node.arguments) {
            if (argument.scalar >= 0) compute(argument.scalar);
        }
        const std::vector<Shape> shapes = shapesOfResults(graph_, node);
        const std::size_t slot = std::ranges::find(node.outputs, id) - node.outputs.begin();
        return shapes[std::min(slot, shapes.size() - 1)];
    }

    /// A value's description at this run's sizes. It keeps its order in memory, in which a device returns it.
    Tensor resized(ValueId id) {
        const Tensor bound = tensorOf(id);
        const Shape shape = shapeFromInputs(id);
        if (std::ssize(shape) == bound.rank())
            return {bound.dtype(), shape, stridesForOrder(shape, memoryOrderOf(bound))};
        require(!flow_.values[id].bounded);
        return {bound.dtype(), shape};
    }

    /// One size may be -1 or not known, since the number of elements tells it.
    std::optional<Shape> shapeOfView(int sizes, std::int64_t count) {
        Shape shape;
        std::vector<std::size_t> open;
        const std::vector<int>& items = flow_.scalars[sizes].operands;
        if (const auto* whole = std::get_if<Shape>(&compute(sizes))) shape = *whole;
        for (std::size_t axis = shape.size(); axis < items.size(); ++axis) {
            const auto* size = std::get_if<std::int64_t>(&compute(items[axis]));
            shape.push_back(size ? *size : -1);
        }
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            if (shape[axis] == -1) {
                shape[axis] = 1;
                open.push_back(axis);
            }
        }
        if (open.size() == 1) shape[open[0]] = count / std::max<std::int64_t>(1, elementCount(shape));
        if (elementCount(shape) != count) return std::nullopt;
        if (open.size() == 1 && !items.empty() &&
            std::holds_alternative<UnknownLiteral>(graph_.scalars[items[open[0]]])) {
            graph_.scalars[items[open[0]]] = shape[open[0]];
            solved_ = true;
        }
        return shape;
    }

    void settle(ValueId id) {
        if (settled_[id]) return;
        settled_[id] = true;
        Value& value = graph_.values[id];
        try {
            if (value.producer && flow_.nodes[value.producer].role == Node::Role::View) {
                const ValueId source = flow_.nodes[value.producer].inputs[0];
                settle(source);
                const Tensor& memory = tensorOf(source);
                if (value.sizes >= 0 && !atBounds_) {
                    const bool isSized = memory.hasData() || (infersSizes_ && memory.isKnown());
                    const auto shape = isSized ? shapeOfView(value.sizes, memory.count()) : std::nullopt;
                    value.tensor = shape ? Tensor(value.tensor.dtype(), *shape) : Tensor();
                }
                // Carried state has a dtype of its own, which can say that an element is not known.
                if (memory.isSimulated() && memory.count() == value.tensor.count()) {
                    value.tensor = memory.reshaped(value.tensor.shape());
                } else if (value.tensor.isKnown()) {
                    value.tensor = value.tensor.overMemoryOf(memory);
                }
            } else if (value.followsInputs || (value.bounded && infersSizes_)) {
                value.tensor = resized(id);
            } else if (value.sizes >= 0 && (infersSizes_ || !run_.tensors.empty())) {  // else it keeps the example's
                const auto* shape = std::get_if<Shape>(&compute(value.sizes));
                value.tensor = shape ? Tensor(value.tensor.dtype(), *shape) : Tensor();
            }
        } catch (const Error&) {  // sizes that no tensor can have
            if (!atBounds_) value.tensor = {};
        }
    }

    Graph& graph_;
    const Dataflow& flow_;
    const Run& run_;
    std::vector<bool> settled_;
    std::vector<bool> computed_;
    bool infersSizes_ = false;  ///< no op's tensor was logged, so all sizes follow from the inputs
    bool atBounds_ = false;
    bool solved_ = false;
    ValueId nextInOrder_{0};
};

}  // namespace

Graph::Graph(std::shared_ptr<const Dataflow> path, const Capture* from, const Run* of, const RunContext& context)
    : capture(from),
      run(of),
      flow(std::move(path)),
      hasDataflow(flow->hasEdges),
      nodes(flow->nodes),
      steps(flow->steps),
      inputs(flow->inputs),
      outputs(flow->outputs),
      values(flow->values),
      scalars(flow->scalars.size(), UnknownLiteral()) {
    if (capture && !steps.empty()) Binder(*this).bind(context);
}

bool Graph::isLeftOut(ValueId value) const {
    const Value& own = values[value];
    return own.derivable && own.step >= 0 && !isLogged(value) && capture && capture->leftOutBytes > 0 &&
           !run->tensors.empty();
}

const Array& Descriptions::array(ValueId /*value*/) const {
    fail("it depends on the values of a tensor");
}

double arithmeticOf(const Graph& graph, const Node& node) {
    if (node.role == Node::Role::View || node.outputs.empty()) return 0;
    try {
        if (node.rule->macs && graph.hasDataflow)
            return node.rule->macs(Call(node, Descriptions(graph), Rounding(DType::Float32)));
    } catch (const Error&) {  // a size that is not known
        return static_cast<double>(graph.values[node.outputs[0]].tensor.count());
    }
    return static_cast<double>(graph.values[node.outputs[0]].tensor.count());
}

double arithmeticOf(const Graph& graph) {
    double work = 0;
    for (const Node& node : graph.nodes) work += graph.values[node.outputs[0]].constant ? 0 : arithmeticOf(graph, node);
    return work;
}

}  // namespace etscope
