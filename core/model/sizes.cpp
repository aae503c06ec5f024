#include "core/model/sizes.h"

#include <algorithm>

#include "core/base/error.h"

namespace etscope {
namespace {

/// Zeros in the shapes of a node's inputs. Its results seem to have no axes, so an op that takes its shape from there
/// gives no right one by chance.
class BlankOperands : public Descriptions {
public:
    BlankOperands(const Graph& graph, const Node& node) : Descriptions(graph) {
        for (const ValueId output : node.outputs) shapeless_[output] = Tensor(graph.values[output].tensor.dtype(), {});
    }

    const Tensor& described(ValueId value) const override {
        const auto found = shapeless_.find(value);
        return found == shapeless_.end() ? Descriptions::described(value) : found->second;
    }
    const Array& array(ValueId value) const override {
        return arrays_.try_emplace(value, described(value).shape()).first->second;
    }
    Tensor stored(ValueId value) const override { return viewOf(array(value)); }

private:
    std::map<ValueId, Tensor> shapeless_;
    mutable std::map<ValueId, Array> arrays_;
};

class SmallOperands : public Descriptions {
public:
    using Descriptions::Descriptions;

    const Array& array(ValueId id) const override {
        constexpr std::int64_t mostElements = 1 << 16;
        constexpr int mostOps = 64;
        if (const auto found = arrays_.find(id); found != arrays_.end()) return found->second;
        const Value& value = graph_.values[id];
        require(value.tensor.isKnown() && value.tensor.count() <= mostElements);
        if (value.tensor.hasData()) return arrays_[id] = toArray(value.tensor);
        require(static_cast<bool>(value.producer));
        ++ops_;
        require(ops_ <= mostOps);
        const Node& node = graph_.nodes[value.producer];
        // Arithmetic on floats could round across an integer.
        require(node.rule->run && node.outputs[0] == id && !isFloat(value.tensor.dtype()));
        Array result = std::move(Call(node, *this, Rounding(DType::Float32)).run().at(0));
        require(result.count() == value.tensor.count());
        result.shape = value.tensor.shape();
        for (double& element : result.values) element = std::trunc(element);
        return arrays_[id] = std::move(result);
    }
    Tensor stored(ValueId value) const override { return viewOf(array(value)); }

private:
    mutable std::map<ValueId, Array> arrays_;
    mutable int ops_ = 0;
};

}  // namespace

std::vector<Shape> shapesOfResults(const Graph& graph, const Node& node) {
    require(std::ranges::all_of(node.inputs, [&](ValueId input) { return graph.values[input].tensor.isKnown(); }));
    const Rounding none(DType::Float32, Rounding::Kernel::Ignored);
    std::vector<Shape> shapes;
    try {
        if (node.rule->shapes) shapes = node.rule->shapes(Call(node, Descriptions(graph), none));
    } catch (const Error&) {  // a kernel has more forms than a compiled graph's op
        shapes.clear();
    }
    if (!shapes.empty()) return shapes;
    require(node.rule->run && node.role == Node::Role::Kernel);
    for (const Array& result : Call(node, BlankOperands(graph, node), none).run()) shapes.push_back(result.shape);
    // An op whose sizes depend on values, as nonzero's do, makes nothing of zeros.
    require(!shapes.empty() && elementCount(shapes[0]) > 0);
    return shapes;
}

Tensor smallResult(const Graph& graph, ValueId value) {
    const Array result = SmallOperands(graph).array(value);
    return Tensor::owning(DType::Int64, result.shape,
                          std::vector<std::int64_t>(result.values.begin(), result.values.end()));
}

}  // namespace etscope
