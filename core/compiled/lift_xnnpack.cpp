// Says each kind of XNNPACK's nodes in ATen's ops.
#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/compiled/xnnpack_values.h"
#include "core/ops/call.h"

namespace etscope {
namespace {

using Order = XnnpackValues::Order;

constexpr std::int64_t transposedWeightFlag = 0x1;
constexpr std::int64_t alignedCornersFlag = 0x8;
constexpr std::int64_t keptAxesFlag = 0x40;

/// These have ATen's name, and no argument but their tensors.
constexpr std::string_view unaryKinds =
    "sigmoid floor sqrt ceil hardswish neg abs rsqrt log gelu tanh exp sin cos clone";
constexpr std::string_view binaryKinds = "add sub mul div minimum maximum";

/// Lifts one node.
class XnnpackNodeLifter {
public:
    XnnpackNodeLifter(const XnnpackNode& node, XnnpackValues& values, GraphWriter& writer)
        : node_(node),
          values_(values),
          writer_(writer),
          output_(node.word("output")),
          order_(values.orderOf(output_)) {}

    BackendNode lift() {
        BackendNode lifted{.events = node_.events};
        writer_.respells = true;
        if (node_.kind == "transpose") {
            lifted.op = ownOp(values_.transpose(node_.word("input"), output_, node_.list("order")), "permute");
            values_.offer(output_);
            return lifted;
        }
        TensorName result = compute();
        lifted.op = writer_.producerOf(result);
        if (node_.clamp && node_.kind != "clamp") {
            writer_.respells = true;
            result = writer_.clamp(result, (*node_.clamp)[0], (*node_.clamp)[1]);
            lifted.clamp = writer_.producerOf(result);
        }
        const TensorName stored = values_.write(output_, result, order_);
        if (node_.kind == "convert" && stored.text != result.text) lifted.op = quantiserOf(stored);
        values_.offer(output_);
        return lifted;
    }

private:
    /// The op that gives a result, if it is of that kind.
    int ownOp(const TensorName& result, std::string_view kind) const {
        const int op = writer_.producerOf(result);
        return op >= 0 && writer_.partition.graph.nodes[op].name.starts_with(kind) ? op : -1;
    }

    /// A value that is rounded at run time is real numbers again, and its quantiser lies one op back.
    int quantiserOf(const TensorName& stored) const {
        const int op = writer_.producerOf(stored);
        return ruleOf(writer_.partition.graph.nodes[op].op).is(Trait::Dequantises) ? op - 1 : op;
    }

    TensorName operand(std::string_view field) { return values_.read(node_.word(field), order_); }
    TensorName inMemoryOrder(std::string_view field) { return values_.read(node_.word(field), Order::Memory); }
    Shape pair(std::string_view first, std::string_view second) const {
        return {node_.word(first), node_.word(second)};
    }
    bool hasFlag(std::int64_t flag) const { return (node_.word("flags") & flag) != 0; }
    Tensor result() const { return values_.resultFor(output_, order_); }
    TensorName add(std::string_view op, std::vector<Operand> operands) {
        return writer_.add(fmt::format("aten::{}", op), std::move(operands), result());
    }

    TensorName compute() {
        const std::string_view kind = node_.kind;
        if (isOneOf(kind, "convolution depthwise deconvolution")) return convolve();
        if (isOneOf(kind, "average_pool max_pool argmax_pool global_pool resize")) return pool();
        if (isOneOf(kind, "cat slice pad")) return move();
        if (isOneOf(kind, "fully_connected batch_product attention softmax reshape")) return alongLastAxes();
        return pointwise();
    }

    TensorName pointwise() {
        const std::string_view kind = node_.kind;
        const TensorName input = operand("input");
        if (kind == "convert") {
            const XnnpackValue& from = values_[node_.word("input")];
            const bool scaled =
                from.scaling != XnnpackValue::Scaling::None || values_[output_].scaling != XnnpackValue::Scaling::None;
            const bool narrows = result().dtype() != DType::Float32;
            return scaled && !narrows ? input : add("_to_copy.default", {input});
        }
        if (kind == "clamp") {
            const std::array<double, 2> limits = node_.clamp.value_or(std::array<double, 2>{-INFINITY, INFINITY});
            return writer_.clamp(input, limits[0], limits[1]);
        }
        if (kind == "prelu") {
            const TensorName slopes = operand("other");
            const std::int64_t count = writer_.described(slopes).count();
            return add("prelu.default", {input, order_ == Order::Memory ? slopes : writer_.reshape(slopes, {count})});
        }
        writer_.respells = false;
        if (kind == "gelu") return add("gelu.default", {input, "none"});
        if (kind == "tanh_gelu") return add("gelu.default", {input, "tanh"});
        if (kind == "square") return add("pow.Tensor_Scalar", {input, 2});
        if (isOneOf(kind, "leaky_relu elu")) return add(fmt::format("{}.default", kind), {input, node_.real("alpha")});
        if (isOneOf(kind, unaryKinds)) return add(fmt::format("{}.default", kind), {input});
        require(isOneOf(kind, binaryKinds));
        const std::string_view overload = isOneOf(kind, "minimum maximum") ? "default" : "Tensor";
        return add(fmt::format("{}.{}", kind, overload), {input, operand("other")});
    }

    /// PyTorch pads both ends of an axis alike.
    void addPaddingAfter(std::vector<Operand>& operands) const {
        const Shape after = pair("bottom", "right");
        if (after != pair("top", "left")) operands.push_back(Operand(after).named("padding_after"));
    }

    /// The filter as PyTorch has it: outputs, inputs, height and width. A transposed convolution swaps the first two.
    TensorName filter() {
        const std::int64_t id = node_.word("weight");
        if (node_.kind == "convolution") return values_.readTurned(id, {0, 3, 1, 2});
        const std::int64_t groups = node_.word("groups");
        if (node_.kind == "depthwise" || groups == 1) return values_.readTurned(id, {3, 0, 1, 2});
        const TensorName stored = values_.readTurned(id, {0, 3, 1, 2});
        const std::int64_t inputs = node_.word("group_inputs");
        const std::int64_t outputs = node_.word("group_outputs");
        const std::int64_t taps = elementCount(pair("height", "width"));
        const TensorName turned =
            writer_.permute(writer_.reshape(stored, {groups, outputs, inputs, taps}), {0, 2, 1, 3});
        return writer_.reshape(
            turned, {elementCount(Shape{groups, inputs}), outputs, node_.word("height"), node_.word("width")});
    }

    TensorName convolve() {
        order_ = Order::ChannelsLast;
        std::vector<Operand> operands = {operand("input"),
                                         filter(),
                                         inMemoryOrder("bias"),
                                         pair("stride_y", "stride_x"),
                                         pair("top", "left"),
                                         pair("dilation_y", "dilation_x"),
                                         node_.kind == "deconvolution",
                                         pair("extra_y", "extra_x"),
                                         node_.word("groups")};
        addPaddingAfter(operands);
        return add("convolution.default", std::move(operands));
    }

    TensorName pool() {
        const TensorName input = values_.read(node_.word("input"), Order::ChannelsLast);
        if (node_.kind == "global_pool") {
            order_ = hasFlag(keptAxesFlag) ? Order::ChannelsLast : Order::Memory;
            return add("mean.dim", {input, Shape{2, 3}, hasFlag(keptAxesFlag)});
        }
        order_ = Order::ChannelsLast;
        const Shape window = pair("height", "width");
        if (node_.kind == "resize") return add("upsample_bilinear2d.vec", {input, window, hasFlag(alignedCornersFlag)});
        if (node_.kind == "argmax_pool") return maximumWithIndex(input);
        std::vector<Operand> operands = {input, window, pair("stride_y", "stride_x"), pair("top", "left")};
        const bool averages = node_.kind == "average_pool";
        operands.push_back(averages ? Operand(false).named("count_include_pad")
                                    : Operand(pair("dilation_y", "dilation_x")));
        addPaddingAfter(operands);
        return add(averages ? "avg_pool2d.default" : "max_pool2d.default", std::move(operands));
    }

    /// The exporter makes this node only for the maximum along the whole height or the whole width.
    TensorName maximumWithIndex(const TensorName& input) {
        const Shape& shape = writer_.described(input).shape();
        const Shape window = pair("height", "width");
        require(shape.size() == 4 && (window == Shape{shape[2], 1} || window == Shape{1, shape[3]}));
        const int axis = window == Shape{shape[2], 1} ? 2 : 3;
        const std::vector<TensorName> both =
            writer_.addWithResults("aten::max.dim", {input, axis, true}, {result(), {DType::Int64, result().shape()}});
        values_.write(node_.word("indices"), both[1], order_);
        return both[0];
    }

    TensorName move() {
        const Shape axes = XnnpackValues::axesOf(order_, result().rank());
        if (node_.kind == "cat") {
            std::vector<TensorName> pieces;
            for (const std::int64_t id : node_.inputs()) pieces.push_back(values_.read(id, order_));
            return add("cat.default",
                       {pieces, std::int64_t{std::ranges::find(axes, node_.word("axis")) - axes.begin()}});
        }
        if (node_.kind == "slice") return slice(axes);
        const Shape& before = node_.list("before");
        const Shape& after = node_.list("after");
        require(before.size() == axes.size() && after.size() == axes.size());
        Shape amounts;
        for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis)
            amounts.insert(amounts.end(), {before[*axis], after[*axis]});
        return add("constant_pad_nd.default", {operand("input"), amounts, node_.real("fill")});
    }

    /// One op for each axis that is cut.
    TensorName slice(const Shape& axes) {
        const Shape& starts = node_.list("starts");
        const Shape& sizes = node_.list("sizes");
        const TensorName input = operand("input");
        Shape shape = writer_.described(input).shape();
        require(starts.size() == axes.size() && sizes.size() == axes.size() && shape.size() == axes.size());
        TensorName part = input;
        for (int axis = 0; axis < std::ssize(axes); ++axis) {
            const std::int64_t start = starts[axes[axis]];
            // A size of 0 stands for the rest of the axis.
            const std::int64_t size = sizes[axes[axis]] == 0 ? shape[axis] - start : sizes[axes[axis]];
            const bool isLastChance = axis + 1 == std::ssize(axes) && part.text == input.text;
            if (start == 0 && size == shape[axis] && !isLastChance) continue;
            shape[axis] = size;
            part = writer_.add("aten::slice_copy.Tensor", {part, axis, start, start + size}, {result().dtype(), shape});
        }
        return part;
    }

    TensorName alongLastAxes() {
        order_ = Order::Memory;
        const TensorName input = operand("input");
        if (node_.kind == "softmax") return add("_softmax.default", {input, -1});
        if (node_.kind == "reshape") {
            Shape sizes = node_.list("shape");
            std::ranges::replace(sizes, 0, -1);
            return add("view_copy.default", {input, sizes});
        }
        if (node_.kind == "attention") {
            const Tensor query(result().dtype(), writer_.described(input).shape());
            const TensorName scaled = writer_.add("aten::mul.Tensor", {input, operand("scale")}, query);
            return add("scaled_dot_product_attention.default",
                       {scaled, operand("key"), operand("value"), operand("mask"), Operand(1.0).named("scale")});
        }
        if (node_.kind == "batch_product") {
            Shape axes = XnnpackValues::axesOf(Order::Memory, values_[node_.word("other")].shape.size());
            require(axes.size() >= 2);
            if (hasFlag(transposedWeightFlag)) std::swap(axes.back(), axes[axes.size() - 2]);
            return add(axes.size() == 3 ? "bmm.default" : "matmul.default",
                       {input, values_.readTurned(node_.word("other"), axes)});
        }
        const TensorName weight = operand("weight");
        const TensorName bias = operand("bias");
        if (!hasFlag(transposedWeightFlag)) return add("linear.default", {input, weight, bias});
        return bias ? add("addmm.default", {bias, input, weight}) : add("mm.default", {input, weight});
    }

    const XnnpackNode& node_;
    XnnpackValues& values_;
    GraphWriter& writer_;
    std::int64_t output_;
    Order order_;  ///< of the result
};

}  // namespace

CompiledPartition liftXnnpack(Bytes blob, Instruction& call, LiftContext& context) {
    const XnnpackGraph graph = readXnnpackGraph(blob);
    context.spend(graph.nodes.size() + graph.values.size());
    GraphWriter writer(context);
    XnnpackValues values(graph, call, context.plan, writer);
    for (const XnnpackNode& node : graph.nodes) {
        writer.handle = node.handle;
        const BackendNode lifted =
            node.kind.empty() ? BackendNode{.op = values.addUnknown(fmt::format("xnnpack::kind_{}", node.code))}
                              : XnnpackNodeLifter(node, values, writer).lift();
        writer.partition.backendNodes.push_back(lifted);
    }
    values.finish();
    return writer.finish();
}

}  // namespace etscope
