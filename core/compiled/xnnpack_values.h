#pragma once

#include <set>

#include "core/compiled/graph_writer.h"
#include "core/formats/executorch/xnnpack.h"

namespace etscope {

/// The values of an XNNPACK graph as ops want them: in real numbers, and with an image's axes as N, C, H, W.
/// Each function throws an Error if the graph does not fit together.
class XnnpackValues {
public:
    enum class Order : std::uint8_t {
        Memory,        ///< the axes are as XNNPACK has them
        ChannelsLast,  ///< XNNPACK has N, H, W, C, and the lifted tensor N, C, H, W
    };

    /// Takes the inputs of the call, and sets its number of outputs.
    XnnpackValues(const XnnpackGraph& graph, Instruction& call, const Method& plan, GraphWriter& writer);

    const XnnpackValue& operator[](std::int64_t id) const;
    /// The order in which a value is best lifted.
    Order orderOf(std::int64_t id) const { return channelsLast_.contains(id) ? Order::ChannelsLast : Order::Memory; }
    /// For each axis of the lifted tensor, XNNPACK's.
    static Shape axesOf(Order order, std::size_t rank);

    /// The real numbers that a value stands for; None for one that is left out.
    TensorName read(std::int64_t id, Order order);
    /// The real numbers that a value stands for, with axis i of the result being XNNPACK's axis `axes[i]`.
    TensorName readTurned(std::int64_t id, const Shape& axes);
    /// What an op must give for that value: real numbers, in that order.
    Tensor resultFor(std::int64_t id, Order order) const;
    /// Rounds `reals` as the value's type asks, and returns what the value then holds.
    TensorName write(std::int64_t id, const TensorName& reals, Order order);
    /// A transpose. Returns the op's result, or None if it only changes the order in memory.
    TensorName transpose(std::int64_t from, std::int64_t to, const Shape& axes);
    /// Lists a value that was just written as one that the graph could return, if it could.
    void offer(std::int64_t id);
    /// Adds a node whose operands cannot be read. It gives the values that turn out to have no other source.
    int addUnknown(std::string op);
    /// Gives the call its outputs.
    void finish();

private:
    struct Lifted {
        TensorName stored;
        TensorName reals;  ///< once they have been asked for
        Order order = Order::Memory;
    };

    Lifted& lifted(std::int64_t id);
    TensorName realsOf(std::int64_t id);
    TensorName constant(const XnnpackValue& value, const Shape& axes);
    Tensor scalesOf(const XnnpackValue& value, DType dtype, const Shape& shape) const;
    Order orderOfArgument(std::uint32_t argument) const;
    void takeInputs();

    const XnnpackGraph& graph_;
    const Method& plan_;
    GraphWriter& writer_;
    std::vector<int> arguments_;
    std::size_t inputCount_ = 0;
    std::set<std::int64_t> channelsLast_;
    std::set<std::int64_t> read_;  ///< by a node whose operands are known
    std::map<std::int64_t, Lifted> lifted_;
    int unknown_ = -1;  ///< the latest node whose operands cannot be read
};

}  // namespace etscope
