#pragma once

#include <string>
#include <vector>

#include "core/analysis/replay/evaluate.h"
#include "core/formats/op_name.h"

namespace etscope::test {

/// A graph of a single op on constants.
class OneOp {
public:
    explicit OneOp(const std::string& name) : node_{.name = name, .op = std::string(baseName(name))} {
        graph_.hasDataflow = true;
    }

    int constant(const Tensor& tensor) { return graph_.addValue({tensor, Value::Origin::Constant}); }
    OneOp& argument(Argument added) {
        node_.arguments.push_back(std::move(added));
        return *this;
    }
    OneOp& tensor(const std::string& name, const Tensor& value) { return argument({name, {}, {constant(value)}}); }
    OneOp& result(DType dtype, const Shape& shape) {
        node_.outputs.push_back(graph_.addValue({Tensor(dtype, shape)}));
        return *this;
    }

    std::vector<Array> run() {
        graph_.addNode(node_);
        return evaluate(graph_, node_.outputs, {.propagateNoise = true});
    }

private:
    Graph graph_;
    Node node_;
};

}  // namespace etscope::test
