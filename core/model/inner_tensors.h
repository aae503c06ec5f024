#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "core/model/graph.h"

namespace etscope {

/// A tensor that a backend logged inside a partition, as a value of the graph.
struct InnerTensor {
    const BackendTensor* logged = nullptr;
    ValueId value;
    Tensor tensor;  ///< with its axes in the graph's order
};

/// The backend tensors of a run that can be tied to a value for certain. docs/methods.md gives the method.
std::vector<InnerTensor> innerTensorsOf(const Graph& graph);

/// QNN may put "output_" before a node's name, and puts the output's position after it: after "@", or in 1.0 after "_".
/// No node's own name ends in "_0".
std::pair<std::string_view, std::size_t> nodeAndSlot(std::string_view name);

/// Whether QNN adds nodes with such a name, to change the layout or the dtype. It numbers those anew, so the name says
/// nothing of the model's own nodes.
bool isAddedByQnn(std::string_view node);

}  // namespace etscope
