#include "core/compiled/xnnpack_values.h"

#include <algorithm>
#include <numeric>

#include "core/base/error.h"
#include "core/compiled/xnnpack_layouts.h"
#include "core/ops/families/families.h"

namespace etscope {
namespace {

using Scaling = XnnpackValue::Scaling;

Shape picked(const Shape& items, const Shape& places) {
    Shape result;
    for (const std::int64_t place : places) {
        require(place >= 0 && place < std::ssize(items));
        result.push_back(items[place]);
    }
    return result;
}

Shape inverseOf(const Shape& axes) {
    Shape inverse(axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) inverse[axes[i]] = static_cast<std::int64_t>(i);
    return inverse;
}

Grid gridOf(const XnnpackValue& value) {
    require(value.scaling == Scaling::ByTensor);
    return {value.scales[0], value.zeroPoint};
}

}  // namespace

XnnpackValues::XnnpackValues(const XnnpackGraph& graph, Instruction& call, const Method& plan, GraphWriter& writer)
    : graph_(graph), plan_(plan), writer_(writer), arguments_(call.inputs) {
    arguments_.insert(arguments_.end(), call.outputs.begin(), call.outputs.end());
    inputCount_ = arguments_.size();
    std::set<std::int64_t> given;
    for (const auto& [id, value] : graph.values) {
        if (!value.argument) continue;
        if (*value.argument >= arguments_.size()) fail("its XNNPACK graph takes more arguments than the call has");
        if (value.isOutput) inputCount_ = std::min<std::size_t>(inputCount_, *value.argument);
        if (orderOfArgument(*value.argument) == Order::ChannelsLast && value.shape.size() == imageRank)
            given.insert(id);
    }
    if (inputCount_ == arguments_.size()) fail("its XNNPACK graph has no output");
    call.setOutputCount(arguments_.size() - inputCount_);
    channelsLast_ = channelsLastValues(graph, given);
    for (const XnnpackNode& node : graph.nodes) std::ranges::copy(node.inputs(), std::inserter(read_, read_.end()));
    takeInputs();
}

/// The runtime hands XNNPACK a tensor's memory, with the sizes in that order.
XnnpackValues::Order XnnpackValues::orderOfArgument(std::uint32_t argument) const {
    constexpr std::array<std::uint8_t, imageRank> channelsLast = {0, 2, 3, 1};
    const Tensor& planned = plan_.values[arguments_[argument]].tensor;
    if (planned.strides() == rowMajorStrides(planned.shape())) return Order::Memory;
    if (planned.rank() == imageRank && planned.strides() == stridesForOrder(planned.shape(), channelsLast))
        return Order::ChannelsLast;
    if (!planned.isRowMajor()) fail("an argument is neither contiguous nor channels-last");
    return Order::Memory;
}

void XnnpackValues::takeInputs() {
    std::vector<TensorName> inputs;
    for (const int value : std::span(arguments_).first(inputCount_)) inputs.push_back(writer_.addInput(value));
    for (const auto& [id, value] : graph_.values) {
        if (!value.argument || value.isOutput) continue;
        if (*value.argument >= inputCount_) fail("its XNNPACK graph has an input among its outputs");
        const Order order = orderOfArgument(*value.argument);
        const TensorName& input = inputs[*value.argument];
        const Tensor& planned = writer_.described(input);
        if (!planned.isKnown() || planned.dtype() != value.dtype)
            fail("its XNNPACK graph reads {} in another dtype", planned.describe());
        lifted_[id] = {input, {}, order};
        // The runtime takes the sizes from the tensor, whatever the graph has.
        const bool same = picked(planned.shape(), inverseOf(axesOf(order, planned.rank()))) == value.shape;
        if (!same && planned.rank() > 0) writer_.partition.fixedSizes = false;
    }
}

const XnnpackValue& XnnpackValues::operator[](std::int64_t id) const {
    const auto found = graph_.values.find(id);
    if (found == graph_.values.end()) fail("its XNNPACK graph lacks the value {}", id);
    if (!found->second.dtype) fail("a tensor of its XNNPACK graph has a dtype that is not known");
    return found->second;
}

Shape XnnpackValues::axesOf(Order order, std::size_t rank) {
    if (order == Order::ChannelsLast) return {0, 3, 1, 2};
    Shape axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
}

XnnpackValues::Lifted& XnnpackValues::lifted(std::int64_t id) {
    if (const auto found = lifted_.find(id); found != lifted_.end()) return found->second;
    if (unknown_ < 0) fail("its XNNPACK graph reads the value {}, which nothing writes", id);
    const Order order = orderOf(id);
    const bool isRounded = (*this)[id].scaling == Scaling::ByTensor;
    const Tensor reals = resultFor(id, order);
    const Tensor result(isRounded ? *(*this)[id].dtype : reals.dtype(), reals.shape());
    return lifted_[id] = {writer_.extendResults(unknown_, result), {}, order};
}

TensorName XnnpackValues::realsOf(std::int64_t id) {
    Lifted& own = lifted(id);
    if ((*this)[id].scaling != Scaling::ByTensor) return own.stored;
    if (!own.reals) own.reals = writer_.dequantise(own.stored, gridOf((*this)[id]));
    return own.reals;
}

Tensor XnnpackValues::scalesOf(const XnnpackValue& value, DType dtype, const Shape& shape) const {
    if (value.storedScales) return writer_.stored({dtype, shape}, *value.storedScales);
    require(elementCount(shape) == std::ssize(value.scales));
    return Tensor::owning(DType::Float64, shape, value.scales);
}

TensorName XnnpackValues::constant(const XnnpackValue& value, const Shape& axes) {
    // An operand of lower rank is broadcast along the first axes in memory.
    require(value.shape.size() <= axes.size());
    const std::size_t added = axes.size() - value.shape.size();
    Shape shape = value.shape;
    shape.insert(shape.begin(), added, 1);
    Tensor layout(*value.dtype, shape);
    if (value.fourBits) {
        // Each row starts in a byte of its own.
        require(!shape.empty());
        Shape padded = shape;
        padded.back() += padded.back() % 2;
        layout = Tensor(DType::Int8, shape, rowMajorStrides(padded)).packed(Nibbles::LowFirst);
    }
    const Tensor stored = *permutedView(writer_.stored(layout, *value.data), axes);
    if (value.scaling == Scaling::None) return writer_.addConstant(stored);
    if (value.scaling == Scaling::ByGroup) {
        require(stored.rank() == 2 && axes[0] == 0 && value.span > 0 && shape[1] % value.span == 0);
        const Tensor scales = scalesOf(value, DType::BFloat16, {shape[0], shape[1] / value.span});
        return writer_.dequantiseGroups(stored, scales, value.span);
    }
    const bool byChannel = value.scaling == Scaling::ByChannel;
    require(!byChannel || (value.axis >= 0 && value.axis < std::ssize(value.shape)));
    const Tensor scales =
        byChannel ? scalesOf(value, DType::Float32, {value.shape[value.axis]}) : Tensor::scalar(gridOf(value).scale);
    if (stored.dtype() == DType::Int32 && stored.rank() == 1) {
        // A bias of 32 bits is no quantiser that anyone tunes, so it takes no op.
        if (!stored.hasData() || !scales.hasData()) return writer_.addConstant({DType::Float32, stored.shape()});
        std::vector<float> reals(stored.count());
        for (std::int64_t i = 0; i < stored.count(); ++i)
            reals[i] = static_cast<float>(stored.at(i) * scales.at(byChannel ? i : 0));
        TensorName bias = writer_.addConstant(Tensor::owning(DType::Float32, stored.shape(), std::move(reals)));
        for (const double scale : scales.values())
            writer_.partition.steps[bias.text] = std::max(writer_.partition.steps[bias.text], scale);
        return bias;
    }
    if (!byChannel) return writer_.dequantise(writer_.addConstant(stored), gridOf(value));
    return writer_.dequantiseChannels(stored, scales, inverseOf(axes)[value.axis + added]);
}

TensorName XnnpackValues::readTurned(std::int64_t id, const Shape& axes) {
    if ((*this)[id].data) return constant((*this)[id], axes);
    TensorName reals = realsOf(id);
    Shape shape = writer_.described(reals).shape();
    if (shape.size() < axes.size()) {
        if (elementCount(shape) == 1) return reals;
        shape.insert(shape.begin(), axes.size() - shape.size(), 1);
        reals = writer_.reshape(reals, shape);
    }
    return writer_.permute(reals, picked(inverseOf(axesOf(lifted(id).order, shape.size())), axes));
}

TensorName XnnpackValues::read(std::int64_t id, Order order) {
    if (id == XnnpackGraph::noValue) return {};
    return readTurned(id, axesOf(order, (*this)[id].shape.size()));
}

Tensor XnnpackValues::resultFor(std::int64_t id, Order order) const {
    const XnnpackValue& value = (*this)[id];
    return {value.scaling == Scaling::None ? *value.dtype : DType::Float32,
            picked(value.shape, axesOf(order, value.shape.size()))};
}

TensorName XnnpackValues::write(std::int64_t id, const TensorName& reals, Order order) {
    const XnnpackValue& value = (*this)[id];
    Lifted result{reals, {}, order};
    if (value.scaling == Scaling::ByRow) {
        // The last three axes of an image are the same in either order, and its last one alone is not.
        const bool keepsOrder = order == Order::Memory || value.span >= static_cast<int>(imageRank) - 1;
        const TensorName rows = keepsOrder ? reals : writer_.permute(reals, inverseOf(axesOf(order, imageRank)));
        result = {writer_.roundDynamically(rows, value.span), {}, keepsOrder ? order : Order::Memory};
    } else if (value.scaling != Scaling::None) {
        result.stored = writer_.quantise(reals, gridOf(value), *value.dtype);
    }
    lifted_[id] = result;
    return result.stored;
}

TensorName XnnpackValues::transpose(std::int64_t from, std::int64_t to, const Shape& axes) {
    const Order order = orderOf(to);
    const Shape wanted = picked(axes, axesOf(order, axes.size()));
    require(std::ranges::is_permutation(wanted, axesOf(Order::Memory, (*this)[from].shape.size())));
    const XnnpackValue& source = (*this)[from];
    const XnnpackValue& result = (*this)[to];
    const bool sameGrid =
        source.scaling == result.scaling && source.scales == result.scales && source.zeroPoint == result.zeroPoint;
    if (!source.data && sameGrid && wanted == axesOf(lifted(from).order, wanted.size())) {
        lifted_[to] = {lifted(from).stored, lifted(from).reals, order};
        return {};
    }
    const TensorName turned = readTurned(from, wanted);
    write(to, turned, order);
    return turned;
}

void XnnpackValues::offer(std::int64_t id) {
    const XnnpackValue& value = (*this)[id];
    const Lifted& own = lifted(id);
    // The runtime keeps the scales of a dynamic quantiser to itself.
    const bool isPlain = value.scaling == Scaling::None || value.scaling == Scaling::ByTensor;
    if (value.argument || !isPlain) return;
    writer_.partition.innerValues.push_back({id, own.stored.text, *value.dtype, own.order == Order::ChannelsLast});
}

int XnnpackValues::addUnknown(std::string op) {
    unknown_ = static_cast<int>(writer_.partition.graph.nodes.size());
    writer_.addWithResults(std::move(op), {}, {});
    for (const auto& [id, own] : lifted_) {
        if (!(*this)[id].isOutput && read_.insert(id).second)
            writer_.extend(unknown_, Operand(own.stored).named("input"));
    }
    return unknown_;
}

void XnnpackValues::finish() {
    std::map<std::uint32_t, std::int64_t> outputs;
    for (const auto& [id, value] : graph_.values) {
        if (value.isOutput) outputs[*value.argument] = id;
    }
    if (outputs.size() != arguments_.size() - inputCount_) fail("its XNNPACK graph leaves an output unwritten");
    for (const auto& [argument, id] : outputs) {
        const Lifted& own = lifted(id);
        const std::size_t rank = writer_.described(own.stored).rank();
        const Shape axes = picked(inverseOf(axesOf(own.order, rank)), axesOf(orderOfArgument(argument), rank));
        writer_.addOutput(writer_.permute(own.stored, axes), arguments_[argument]);
    }
}

}  // namespace etscope
