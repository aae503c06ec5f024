#include <algorithm>
#include <cmath>

#include "core/ops/families/convolution.h"
#include "core/ops/families/matmul.h"
#include "core/ops/families/pointwise.h"
#include "core/ops/families/windows.h"

// The integer kernels that ExecuTorch builds on CMSIS-NN. Their sums are exact in float64.
namespace etscope {
namespace {

Rounding exactSums() {
    return Rounding(DType::Int32, Rounding::Kernel::Ignored);
}

/// Multiplies by multiplier x 2^(shift - 31) in fixed point, which rounds twice.
struct Rescale {
    /// NaN where the kernel's 32 bits would overflow.
    double operator()(double x) const {
        const double widened = shift > 0 ? x * std::exp2(shift) : x;
        if (!(std::abs(widened) < 0x1p31 && std::abs(multiplier) <= 0x1p31 && shift > -62)) return NAN;
        const std::int64_t high =
            (static_cast<std::int64_t>(widened) * static_cast<std::int64_t>(multiplier) + (1 << 30)) >> 31;
        if (shift >= 0) return static_cast<double>(high);
        const int right = -static_cast<int>(shift);
        const std::int64_t size = (std::abs(high) + (std::int64_t{1} << right >> 1)) >> right;
        return static_cast<double>(high < 0 ? -size : size);
    }

    double multiplier;
    double shift;
};

/// The last step of a kernel: it adds the result's zero point, and clamps.
class Finish {
public:
    explicit Finish(const Call& call, std::string_view zeroPoint = {})
        : zero_(zeroPoint.empty() ? 0 : call.number(zeroPoint)),
          high_(call.number("activation_max", sizeOf(call.dtype()) == 1 ? 127 : 32767)),
          low_(call.number("activation_min", sizeOf(call.dtype()) == 1 ? -128 : -32768)) {}

    double operator()(double steps) const { return std::min(std::max(steps + zero_, low_), high_); }

private:
    double zero_;
    double high_;
    double low_;
};

Rescale outputRescale(const Call& call) {
    return {call.number("output_multiplier"), call.number("output_shift")};
}

Array offsetBy(Array array, double offset) {
    for (double& value : array.values) value += offset;
    return array;
}

Array centred(const Call& call, const std::string& name) {
    return offsetBy(call.tensor(name), -call.number(name + "_zero_point"));
}

Results integerAdd(const Call& call) {
    const Rescale left{call.number("self_multiplier"), call.number("self_shift")};
    const Rescale right{call.number("other_multiplier"), call.number("other_shift")};
    const auto add = [=, out = outputRescale(call), finish = Finish(call, "output_zero_point")](double a, double b) {
        return finish(out(left(a * 0x1p20) + right(b * 0x1p20)));
    };
    return mapElements(call, add, centred(call, "self"), centred(call, "other"));
}

Results integerMultiply(const Call& call) {
    const auto times = [out = outputRescale(call), finish = Finish(call, "output_zero_point")](double a, double b) {
        return finish(out(a * b));
    };
    return mapElements(call, times, centred(call, "self"), centred(call, "other"));
}

/// Rounds results that a kernel works out in floats, and which may therefore fall on either side of a tie.
Results roundedSteps(Array steps, const Finish& finish) {
    constexpr double relativeDoubt = 1e-6;
    steps.noise.resize(steps.values.size());
    for (std::int64_t at = 0; at < steps.count(); ++at) {
        const double x = steps.values[at];
        const bool nearTie = std::abs(x - std::floor(x) - 0.5) <= relativeDoubt * (std::abs(x) + 128);
        put(steps, at, finish(std::nearbyint(x)), nearTie ? 1 : 0);
    }
    return one(std::move(steps));
}

Results integerDivide(const Call& call) {
    const auto divide = [scale = call.number("output_scale")](double a, double b) {
        return b == 0 ? 0 : a / b * scale;
    };
    return roundedSteps(std::move(mapElements(call, divide, centred(call, "self"), centred(call, "other"))[0]),
                        Finish(call, "output_zero_point"));
}

Results tableLookUp(const Call& call) {
    const Array& table = call.tensor("lut");
    require(table.count() == 256 && call.dtypeOf("input") == DType::Int8);
    return mapElements(
        call, [&](double q) { return q >= -128 && q <= 127 ? table.values[static_cast<int>(q) + 128] : NAN; },
        call.tensor("input"));
}

Results integerLinear(const Call& call) {
    // For cores with Helium, the bias and the input's offset are folded into the kernel's sums.
    const bool folded = call.has("kernel_sum");
    const Array input = offsetBy(call.tensor("input"), folded ? 0 : call.number("input_offset"));
    const Array weights = offsetBy(call.tensor("weights"), call.number("filter_offset"));
    const Shape multipliers = call.integers("requantize_multipliers");
    const Shape shifts = call.integers("requantize_shifts");
    require(!multipliers.empty() && !shifts.empty());
    Array result = broadcastTo(call.operand(folded ? "kernel_sum" : "bias", 0), call.shape());
    addLinear(input, viewOf(weights), 1, exactSums(), result);
    const Rescale rescale{static_cast<double>(multipliers[0]), static_cast<double>(shifts[0])};
    const Finish finish(call, "output_offset");
    for (double& value : result.values) value = finish(rescale(value));
    return one(std::move(result));
}

Results integerBatchProduct(const Call& call) {
    // Despite their names, these zero points are offsets.
    const Array left = offsetBy(call.tensor("lhs"), call.number("lhs_zero_point"));
    const Array right = offsetBy(call.tensor("rhs_transposed"), call.number("rhs_zero_point"));
    require(left.rank() == 3 && right.rank() == 3 && left.shape[0] == right.shape[0] &&
            left.shape[2] == right.shape[2]);
    const std::int64_t rows = left.shape[1];
    const std::int64_t columns = right.shape[1];
    const auto readLeft = [&, read = rowsOf(left)](std::int64_t batch, std::int64_t row, std::int64_t first,
                                                   std::span<double> out) { read(0, batch * rows + row, first, out); };
    const auto readRight = [&, read = columnsOf(right)](std::int64_t batch, std::int64_t row, std::int64_t first,
                                                        std::span<double> out) {
        read(0, row, batch * columns + first, out);
    };
    Array result(Shape{left.shape[0], rows, columns});
    addProduct({left.shape[0], rows, left.shape[2], columns, readLeft, readRight}, exactSums(), result);
    const Rescale rescale = outputRescale(call);
    const Finish finish(call, "output_zero_point");
    for (double& value : result.values) value = finish(rescale(value));
    return one(std::move(result));
}

/// The input and the result's shape as [N, C, H, W], also for the twins that have their channels last.
struct Image {
    explicit Image(const Call& call)
        : input(call.tensor("input")), shape(call.shape()), channelsLast(call.op().ends_with("nhwc")) {
        require(input.rank() == 4 && shape.size() == 4);
        if (!channelsLast) return;
        input = permuted(input, {0, 3, 1, 2});
        shape = {shape[0], shape[3], shape[1], shape[2]};
    }

    Array restored(Array result) const { return channelsLast ? permuted(result, {0, 2, 3, 1}) : std::move(result); }

    Array input;
    Shape shape;
    bool channelsLast;
};

Results integerConvolution(const Call& call) {
    const Image image(call);
    const Array& stored = call.tensor("weight");
    const Array& multipliers = call.tensor("requantize_multipliers");
    const Array& shifts = call.tensor("requantize_shifts");
    require(stored.rank() == 4 && stored.count() > 0 && multipliers.count() == image.shape[1] &&
            shifts.count() == image.shape[1]);
    const bool depthwise = call.op().starts_with("quantized_depthwise");
    Convolution how = Convolution::of(call, 2);
    how.transposed = call.op().starts_with("quantized_transpose");
    how.groups = image.input.shape[1] / (depthwise ? 1 : stored.shape[3]);
    const Array weight = permuted(stored, depthwise || how.transposed ? Shape{3, 0, 1, 2} : Shape{0, 3, 1, 2});
    Array result = how.apply(offsetBy(image.input, call.number("input_offset")), viewOf(weight),
                             call.operand("bias", 0), image.shape, exactSums());
    const Finish finish(call, "output_offset");
    const std::int64_t size = image.shape[2] * image.shape[3];
    for (std::int64_t first = 0; first < result.count(); first += size) {
        const std::int64_t channel = first / size % image.shape[1];
        const Rescale rescale{multipliers.values[channel], shifts.values[channel]};
        for (double& value : std::span(result.values).subspan(first, size)) value = finish(rescale(value));
    }
    return one(image.restored(std::move(result)));
}

Results integerAveragePool(const Call& call) {
    const Image image(call);
    const Planes planes(image.input, image.shape, 2);
    return roundedSteps(
        image.restored(averagesOf(planes, slidingWindows(call, planes), exactSums(), /*countPadding=*/false)),
        Finish(call));
}

Results integerMaxPool(const Call& call) {
    const Image image(call);
    const Planes planes(image.input, image.shape, 2);
    Array result = std::move(maximaOf(planes, slidingWindows(call, planes), /*withIndices=*/false)[0]);
    std::ranges::transform(result.values, result.values.begin(), Finish(call));
    return one(image.restored(std::move(result)));
}

Results integerSoftmax(const Call& call) {
    Array input = call.tensor("input");
    const double scale = call.number("input_multiplier") * std::exp2(call.number("input_shift") - 57);
    for (double& value : input.values) value *= scale;
    const Rows rows(input, {call.integer("dim")});
    Array result(rows.shape(), /*inexact=*/true);
    for (std::int64_t row = 0; row < rows.count(); ++row)
        softmaxRow(rows[row], /*logarithm=*/false, exactSums(), result.values.data() + row * rows.length(), nullptr);
    // The kernel's exponential is in fixed point, so it can be a step away.
    const Finish finish(call, "output_zero_point");
    for (std::int64_t at = 0; at < result.count(); ++at)
        put(result, at, finish(std::nearbyint(256 * result.values[at])), 0.5);
    return one(rows.restore(std::move(result)));
}

Results integerTranspose(const Call& call) {
    const Array& input = call.tensor("input");
    Shape order = call.integers("perm");
    for (std::int64_t& axis : order) axis = normalAxis(axis, input.rank());
    require(std::ssize(order) == input.rank());
    return one(permuted(input, order));
}

/// Its lists have four entries, aligned to the last axis, in the order of memory.
Results integerPad(const Call& call) {
    const Tensor& described = call.described("input");
    Shape before = call.integers("pre_pad");
    require(before.size() == 4 && described.rank() <= 4);
    if (described.rank() == 4 && !described.isRowMajor()) before = {before[0], before[3], before[1], before[2]};
    const auto sourceOf = [&](int axis, std::int64_t index) { return index - before[4 - described.rank() + axis]; };
    return one(remapped(call.tensor("input"), call.shape(), sourceOf, call.number("pad_value")));
}

/// Each element of the result meets all the weights of its channel.
double integerConvolutionMacs(const Call& call) {
    const Tensor& weight = call.described("weight");
    require(weight.rank() == 4 && weight.count() > 0);
    const bool transposed = call.op().starts_with("quantized_transpose");
    const std::int64_t channels = weight.shape()[transposed || call.op().starts_with("quantized_depthwise") ? 3 : 0];
    return static_cast<double>(transposed ? call.described("input").count() : elementCount(call.shape())) *
           static_cast<double>(weight.count()) / static_cast<double>(channels);
}

OpRule integerProductRule(std::string_view names, std::string_view parameters, Evaluate run, std::string_view left) {
    return OpRule{names, parameters, std::move(run)}.with(Trait::Product).costing([=](const Call& call) {
        require(call.described(left).rank() > 0);
        return static_cast<double>(elementCount(call.shape())) *
               static_cast<double>(call.described(left).shape().back());
    });
}

OpRule integerConvolutionRule(std::string_view names, std::string_view parameters) {
    return OpRule{names, parameters, integerConvolution}
        .with(Trait::Product)
        .inFamily("convolution")
        .costing(integerConvolutionMacs)
        .mistakenFor("it ignores the input's zero point", withNumber("input_offset", 0, 0));
}

}  // namespace

OpRules cortexMOps() {
    constexpr Trait each = Trait::Elementwise;
    return {
        OpRule{"cortex_m::quantized_add",
               "self self_zero_point self_multiplier self_shift other other_zero_point other_multiplier other_shift "
               "output_zero_point output_multiplier output_shift activation_min activation_max",
               integerAdd}
            .with(each)
            .inFamily("add"),
        OpRule{"cortex_m::quantized_mul",
               "self self_zero_point other other_zero_point output_zero_point output_multiplier output_shift",
               integerMultiply}
            .with(each)
            .inFamily("mul"),
        OpRule{"cortex_m::quantized_div", "self self_zero_point other other_zero_point output_zero_point output_scale",
               integerDivide}
            .with(each)
            .inFamily("div"),
        OpRule{"cortex_m::quantized_activation", "input lut", tableLookUp}.with(each),
        OpRule{"cortex_m::minimum", "self other", mapping([](double a, double b) { return std::min(a, b); })}.with(
            each),
        OpRule{"cortex_m::maximum", "self other", mapping([](double a, double b) { return std::max(a, b); })}.with(
            each),
        integerProductRule(
            "cortex_m::quantized_linear",
            "input weights bias kernel_sum input_offset filter_offset output_offset requantize_multipliers "
            "requantize_shifts activation_max activation_min",
            integerLinear, "input")
            .inFamily("addmm"),
        integerProductRule(
            "cortex_m::quantized_batch_matmul",
            "lhs lhs_zero_point rhs_transposed rhs_zero_point output_zero_point output_multiplier output_shift",
            integerBatchProduct, "lhs")
            .inFamily("bmm"),
        integerConvolutionRule(
            "cortex_m::quantized_conv2d cortex_m::quantized_conv2d_nhwc",
            "input weight bias stride padding dilation input_offset output_offset requantize_multipliers "
            "requantize_shifts activation_min activation_max"),
        integerConvolutionRule("cortex_m::quantized_depthwise_conv2d cortex_m::quantized_depthwise_conv2d_nhwc",
                               "input weight bias stride padding dilation depth_multiplier input_offset output_offset "
                               "requantize_multipliers requantize_shifts activation_min activation_max"),
        integerConvolutionRule("cortex_m::quantized_transpose_conv2d cortex_m::quantized_transpose_conv2d_nhwc",
                               "input weight bias stride padding output_padding dilation input_offset output_offset "
                               "requantize_multipliers requantize_shifts activation_min activation_max"),
        OpRule{"cortex_m::quantized_avg_pool2d cortex_m::quantized_avg_pool2d_nhwc", "input kernel_size stride padding",
               integerAveragePool}
            .inFamily("avg_pool2d"),
        OpRule{"cortex_m::quantized_max_pool2d cortex_m::quantized_max_pool2d_nhwc",
               "input kernel_size stride padding dilation ceil_mode input_zero_point output_zero_point activation_min "
               "activation_max",
               integerMaxPool}
            .inFamily("max_pool2d"),
        OpRule{"cortex_m::softmax", "input dim input_zero_point output_zero_point input_multiplier input_shift",
               integerSoftmax}
            .inFamily("_softmax"),
        OpRule{"cortex_m::transpose", "input perm", integerTranspose}.with(Trait::Copies).inFamily("permute_copy"),
        OpRule{"cortex_m::pad", "input pre_pad post_pad pad_value", integerPad}
            .with(Trait::Copies)
            .inFamily("constant_pad_nd"),
    };
}

}  // namespace etscope
