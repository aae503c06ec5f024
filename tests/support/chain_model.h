#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/analysis/graph/graph.h"
#include "core/formats/op_name.h"

namespace etscope::test {

/// The graph of a made-up residual network, each block of which is convolution, batch norm, ReLU and add.
class ChainModel {
public:
    struct Options {
        int blocks = 1;
        bool quantised = false;  ///< norms are folded away, and each result is quantised and dequantised
        bool dataflow = true;
    };

    explicit ChainModel(Options options) : options_(options) {
        graph.run = &run_;
        graph.hasDataflow = options.dataflow;
        int x = graph.addValue({Tensor(DType::Float32, {1, 8, 4, 4}), Value::Origin::Input});
        if (options.dataflow) graph.inputs = {x};
        for (int block = 0; block < options.blocks; ++block) {
            shape_ = {1, 8 << (block / 3 % 4), 4, 4};
            int y = add("aten::convolution.out", {x, weight()});
            if (!options.quantised) y = add("aten::_native_batch_norm_legit_no_training.out", {y, weight()});
            normed.push_back(y);
            y = requantised(add("aten::relu.out", {requantised(y)}));
            sums.push_back(add("aten::add.out", {y, block % 3 == 0 ? y : x}));
            x = requantised(sums.back());
        }
        graph.outputs = {x};
    }
    ChainModel(const ChainModel&) = delete;
    ChainModel& operator=(const ChainModel&) = delete;

    Graph graph;
    /// For each block, the value after its norm, folded or not, and its result.
    std::vector<int> normed;
    std::vector<int> sums;

private:
    int weight() { return graph.addValue({Tensor(DType::Float32, {shape_[1]}), Value::Origin::Constant}); }

    int add(const std::string& name, const std::vector<int>& inputs, DType dtype = DType::Float32) {
        const int step = static_cast<int>(run_.steps.size());
        run_.steps.push_back({.instruction = step});
        const int output = graph.addValue({.tensor = Tensor(dtype, shape_), .step = step});
        Node node{.name = name, .op = std::string(baseName(name)), .outputs = {output}, .step = step};
        for (const int input : options_.dataflow ? inputs : std::vector<int>())
            node.arguments.push_back({.values = {input}});
        graph.steps.push_back(
            {options_.dataflow ? inputs : std::vector<int>(), {output}, graph.addNode(std::move(node))});
        return output;
    }

    int requantised(int value) {
        if (!options_.quantised) return value;
        return add("quantized_decomposed::dequantize_per_tensor.out",
                   {add("quantized_decomposed::quantize_per_tensor.out", {value}, DType::Int8)});
    }

    Options options_;
    Run run_;
    Shape shape_;
};

/// How many blocks have both their normed value and their result matched with those of the same block.
inline int blocksMatched(const ChainModel& reference, const ChainModel& target, const std::vector<int>& counterparts) {
    int matched = 0;
    for (std::size_t i = 0; i < target.sums.size(); ++i)
        matched +=
            counterparts[target.normed[i]] == reference.normed[i] && counterparts[target.sums[i]] == reference.sums[i];
    return matched;
}

}  // namespace etscope::test
