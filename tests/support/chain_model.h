#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/model/graph.h"

namespace etscope::test {

/// The graph of a made-up residual network, each block of which is convolution, batch norm, ReLU and add.
class ChainModel {
public:
    struct Options {
        int blocks = 1;
        bool quantised = false;  ///< norms are folded away, and each result is quantised and dequantised
        bool dataflow = true;
    };

    explicit ChainModel(Options options) : options_(options), graph(build(options), nullptr, &run_) {}
    ChainModel(const ChainModel&) = delete;
    ChainModel& operator=(const ChainModel&) = delete;

    /// For each block, the value after its norm, folded or not, and its result.
    std::vector<ValueId> normed;
    std::vector<ValueId> sums;

private:
    std::shared_ptr<const Dataflow> build(Options options) {
        flow_->hasEdges = options.dataflow;
        ValueId x = flow_->addValue({Tensor(DType::Float32, {1, 8, 4, 4}), Value::Origin::Input});
        if (options.dataflow) flow_->inputs = {x};
        for (int block = 0; block < options.blocks; ++block) {
            shape_ = {1, 8 << (block / 3 % 4), 4, 4};
            ValueId y = add("aten::convolution.out", {x, weight()});
            if (!options.quantised) y = add("aten::_native_batch_norm_legit_no_training.out", {y, weight()});
            normed.push_back(y);
            y = requantised(add("aten::relu.out", {requantised(y)}));
            sums.push_back(add("aten::add.out", {y, block % 3 == 0 ? y : x}));
            x = requantised(sums.back());
        }
        flow_->outputs = {x};
        return flow_;
    }

    ValueId weight() { return flow_->addValue({Tensor(DType::Float32, {shape_[1]}), Value::Origin::Constant}); }

    ValueId add(const std::string& name, const std::vector<ValueId>& inputs, DType dtype = DType::Float32) {
        const int step = static_cast<int>(run_.steps.size());
        run_.steps.push_back({.instruction = step});
        const ValueId output = flow_->addValue({.tensor = Tensor(dtype, shape_), .step = step});
        Node node(Node::Role::Kernel, name, step);
        node.outputs = {output};
        for (const ValueId input : options_.dataflow ? inputs : std::vector<ValueId>())
            node.arguments.push_back({.values = {input}});
        flow_->steps.push_back(
            {options_.dataflow ? inputs : std::vector<ValueId>(), {output}, flow_->addNode(std::move(node))});
        return output;
    }

    ValueId requantised(ValueId value) {
        if (!options_.quantised) return value;
        return add("quantized_decomposed::dequantize_per_tensor.out",
                   {add("quantized_decomposed::quantize_per_tensor.out", {value}, DType::Int8)});
    }

    Options options_;
    Run run_;
    Shape shape_;
    std::shared_ptr<Dataflow> flow_ = std::make_shared<Dataflow>();

public:
    Graph graph;
};

/// How many blocks have both their normed value and their result matched with those of the same block.
inline int blocksMatched(const ChainModel& reference, const ChainModel& target,
                         const std::vector<ValueId>& counterparts) {
    int matched = 0;
    for (std::size_t i = 0; i < target.sums.size(); ++i)
        matched +=
            counterparts[target.normed[i]] == reference.normed[i] && counterparts[target.sums[i]] == reference.sums[i];
    return matched;
}

}  // namespace etscope::test
