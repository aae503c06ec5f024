#pragma once

#include <string>
#include <vector>

#include "core/model/sizes.h"
#include "core/replay/interpreter.h"

namespace etscope::test {

/// A graph of a single op on constants.
class OneOp {
public:
    explicit OneOp(const std::string& name) : node_(Node::Role::Kernel, name, -1) { flow_->hasEdges = true; }

    ValueId constant(const Tensor& tensor) { return flow_->addValue({tensor, Value::Origin::Constant}); }
    OneOp& argument(Argument added) {
        node_.arguments.push_back(std::move(added));
        return *this;
    }
    OneOp& tensor(const std::string& name, const Tensor& value) { return argument({name, {}, {constant(value)}}); }
    OneOp& result(DType dtype, const Shape& shape) {
        node_.outputs.push_back(flow_->addValue({Tensor(dtype, shape)}));
        return *this;
    }

    const OpRule& rule() const { return *node_.rule; }
    std::vector<Shape> shapes() {
        const Graph own = graph();
        return shapesOfResults(own, own.nodes[0]);
    }
    double arithmetic() { return arithmeticOf(graph(), node_); }

    std::vector<Array> run(Rounding::Kernel kernel = Rounding::Kernel::Naive) {
        return Interpreter(graph(), node_.outputs, {.kernel = kernel}).run();
    }
    /// With something else in place of the op's own rule.
    std::vector<Array> run(const Evaluate& instead) {
        const auto hook = [&](NodeId, const Call& call) { return instead(call); };
        return Interpreter(graph(), node_.outputs, {.hook = hook}).run();
    }

private:
    Graph graph() {
        if (flow_->nodes.empty()) flow_->addNode(node_);
        return {flow_, nullptr, nullptr};
    }

    std::shared_ptr<Dataflow> flow_ = std::make_shared<Dataflow>();
    Node node_;
};

}  // namespace etscope::test
