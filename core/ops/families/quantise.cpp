#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/parallel.h"
#include "core/ops/families/families.h"

namespace etscope {
namespace {

/// The sizes of the blocks that each have one scale. The op's name says how to find them.
Shape blockOf(const Call& call, const Shape& shape) {
    const std::string_view op = call.op();
    const int rank = static_cast<int>(shape.size());
    Shape block = shape;
    if (op.ends_with("affine")) {
        block = call.integers("block_size");
        require(block.size() == shape.size());
        // A block that spans an axis of dynamic length names its length in the example.
        for (int axis = 0; axis < rank; ++axis) block[axis] = std::min(block[axis], shape[axis]);
    } else if (op.ends_with("per_channel")) {
        require(rank > 0);
        block[call.axis("axis", rank)] = 1;
    } else if (rank > 0 && (op.find("per_token") != std::string_view::npos || op.ends_with("group"))) {
        std::fill(block.begin(), block.end() - 1, 1);
        block.back() = std::min(block.back(), call.integer("group_size", block.back()));
    }
    for (int axis = 0; axis < rank; ++axis) require(block[axis] > 0 && shape[axis] % block[axis] == 0);
    return block;
}

/// A tensor's axes, each split into the blocks and the positions within one. Those of size 1 are left out.
struct BlockTiling {
    BlockTiling(const Shape& shape, const Shape& block) {
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            add(shape[axis] / block[axis], /*inside=*/false);
            add(block[axis], /*inside=*/true);
        }
    }

    void add(std::int64_t size, bool inside) {
        if (size == 1) return;
        if (!sizes.empty() && isInside.back() == inside) {
            sizes.back() *= size;
        } else {
            sizes.push_back(size);
            isInside.push_back(inside);
        }
        blocks *= inside ? 1 : size;
    }

    Shape sizes;
    std::vector<bool> isInside;
    std::int64_t blocks = 1;
};

std::shared_ptr<const Quantisation> parametersOf(const Call& call) {
    const Shape& shape = call.described("input").shape();
    if (elementCount(shape) == 0) return nullptr;
    const bool plural = call.has("scales");
    Array scales = call.operand(plural ? "scales" : "scale");
    Array zeros = call.operand(plural ? "zero_points" : "zero_point", 0);
    if (zeros.count() <= 1) zeros.values.assign(scales.values.size(), zeros.values.empty() ? 0 : zeros.values[0]);
    require(zeros.count() == scales.count());
    if (scales.count() == 1) return std::make_shared<Quantisation>(Quantisation{scales.values, zeros.values});
    const BlockTiling tiling(shape, blockOf(call, shape));
    require(tiling.blocks == scales.count());
    const std::int64_t period = tiling.isInside.back() ? tiling.sizes.back() : 1;
    if (std::ranges::count(tiling.isInside, false) > 1) {
        // Blocks that span several rows: each run of elements gets a copy of its block's pair.
        Shape sizes = tiling.sizes;
        if (tiling.isInside.back()) sizes.pop_back();
        scales.shape = sizes;
        for (std::size_t axis = 0; axis < sizes.size(); ++axis)
            scales.shape[axis] = tiling.isInside[axis] ? 1 : sizes[axis];
        zeros.shape = scales.shape;
        scales = broadcastTo(scales, sizes);
        zeros = broadcastTo(zeros, sizes);
    }
    return std::make_shared<Quantisation>(Quantisation{std::move(scales.values), std::move(zeros.values), period});
}

/// The limits that a call gives, or else those of an integer dtype.
std::pair<double, double> limitsOf(const Call& call, DType dtype) {
    const double range = std::ldexp(1.0, static_cast<int>(8 * sizeOf(dtype)));
    const double lowest = infoOf(dtype).isSigned ? -range / 2 : 0;
    return {call.number("quant_min", lowest), call.number("quant_max", lowest + range - 1)};
}

enum class Slip { None, Truncates, Floors, Wraps };

Results quantise(const Call& call) {
    const Array& input = call.tensor("input");
    Array result = blank(call, input.shape);
    const auto parameters = parametersOf(call);
    if (!parameters) return one(std::move(result));
    require(!isFloat(call.dtype()));
    const auto slip = static_cast<Slip>(call.integer("!slip", 0));
    const auto limits = slip == Slip::Wraps ? std::pair(-0x1p40, 0x1p40) : limitsOf(call, call.dtype());
    const double unit = Rounding(coarserOf(DType::Float32, *call.dtypeOf("input"))).unit;
    const std::int64_t groups = std::ssize(parameters->scales);
    constexpr std::int64_t share = 1 << 17;
    parallelFor((input.count() + share - 1) / share, [&](std::int64_t task) {
        const double* in = input.values.data();
        double* out = result.values.data();
        const double low = limits.first;
        const double high = limits.second;
        const std::int64_t last = std::min(input.count(), (task + 1) * share);
        for (std::int64_t first = task * share, end = 0; first < last; first = end) {
            const std::int64_t run = first / parameters->period;
            end = groups == 1 ? last : std::min(last, (run + 1) * parameters->period);
            const double inverse = 1 / parameters->scales[run % groups];
            const double zero = parameters->zeroPoints[run % groups];
            for (std::int64_t i = first; i < end; ++i) {
                const double steps = in[i] * inverse;
                const double whole = slip == Slip::Truncates ? std::trunc(steps)
                                     : slip == Slip::Floors  ? std::floor(steps)
                                                             : nearestWhole(steps);
                out[i] = std::min(std::max(whole + zero, low), high);
            }
            // Near a tie, the kernel's own rounding decides between two neighbours.
            for (std::int64_t i = first; i < end && !result.noise.empty(); ++i) {
                const double steps = in[i] * inverse;
                const double edge =
                    std::abs(steps - nearestWhole(steps)) - (slip == Slip::Truncates || slip == Slip::Floors ? 0 : 0.5);
                const double doubt = unit * (std::abs(steps) + std::abs(zero));
                result.noise[i] =
                    std::abs(edge) <= doubt && steps + zero > low - doubt && steps + zero < high + doubt ? 1 : 0;
            }
        }
    });
    return one(std::move(result));
}

std::optional<Tensor> dequantisedView(const Call& call) {
    return call.stored("input").withQuantisation(parametersOf(call));
}

Results dequantise(const Call& call) {
    Array result = toArray(*dequantisedView(call));
    if (!wantsNoise(call)) return one(std::move(result));
    // A scale is at best a float32, whatever the result's dtype.
    const double sigma = std::max(call.rounding.sigma, Rounding(DType::Float32).sigma);
    result.noise.resize(result.values.size());
    std::ranges::transform(result.values, result.noise.begin(), [=](double value) { return sigma * std::abs(value); });
    return one(std::move(result));
}

/// The scale and the zero point that cover each block's range, widened to include 0.
Results chooseParameters(const Call& call) {
    Array input = call.tensor("input");
    require(input.count() > 0);
    const std::string_view op = call.op();
    const bool affine = op.ends_with("affine");
    std::string_view mapping = op.ends_with("asymmetric") || op == "choose_qparams" ? "ASYMMETRIC" : "SYMMETRIC";
    if (affine) mapping = call.text("mapping_type");
    const auto [low, high] = limitsOf(call, dtypeFromCode(call.integer("target_dtype", -1)).value_or(DType::Int8));
    const DType dtype = *call.dtypeOf("input");
    const double epsilon =
        call.number("eps", affine ? std::ldexp(1.0, infoOf(dtype).minExponent) : 2 * unitRoundoff(DType::Float32));
    const double sigma = Rounding(coarserOf(DType::Float32, dtype)).sigma;

    const BlockTiling tiling(input.shape, blockOf(call, input.shape));
    input.shape = tiling.sizes;
    input.shape.push_back(1);
    Shape inside = {input.rank() - 1};
    for (std::size_t axis = 0; axis < tiling.sizes.size(); ++axis) {
        if (tiling.isInside[axis]) inside.push_back(static_cast<std::int64_t>(axis));
    }
    const Rows blocks(input, inside);
    Results results(2, blank(call, {blocks.count()}));
    for (std::int64_t i = 0; i < blocks.count(); ++i) {
        const auto [smallest, largest] = std::ranges::minmax(blocks[i]);
        const double bottom = std::min(smallest, 0.0);
        const double top = std::max(largest, 0.0);
        const double wanted = mapping == "ASYMMETRIC"  ? (top - bottom) / (high - low)
                              : mapping == "SYMMETRIC" ? std::max(-bottom, top) / ((high - low) / 2)
                                                       : std::fmax(bottom / low, top / high);
        const double scale = std::max(wanted, epsilon);
        // ExecuTorch's kernels and PyTorch's put different floors under a very small scale.
        constexpr double verySmallScale = 1e-4;
        const bool floored = !affine && wanted < std::max(epsilon, verySmallScale);
        put(results[0], i, scale, floored ? INFINITY : 2 * sigma * scale);
        const double steps = bottom / scale;
        const bool nearTie = std::abs(steps - std::floor(steps) - 0.5) <= 4 * sigma * (std::abs(steps) + std::abs(low));
        if (mapping == "ASYMMETRIC") {
            const double tieNoise = nearTie ? 1 : 0;
            put(results[1], i, std::min(std::max(low - std::nearbyint(steps), low), high),
                floored ? INFINITY : tieNoise);
        } else {
            put(results[1], i, affine ? std::trunc((high + low + 1) / 2) : 0, 0);
        }
    }
    return results;
}

Results quantisedSum(const Call& call) {
    const Array& a = call.tensor("a");
    const Array& b = call.tensor("b");
    require(a.shape == b.shape);
    const double scale = call.number("out_scale");
    const double zero = call.number("out_zero_point");
    const std::pair limits(call.number("out_quant_min"), call.number("out_quant_max"));
    const std::pair scales(call.number("a_scale"), call.number("b_scale"));
    const std::pair zeros(call.number("a_zero_point"), call.number("b_zero_point"));
    const double unit = Rounding(DType::Float32).unit;
    Array result = blank(call, a.shape);
    for (std::int64_t i = 0; i < a.count(); ++i) {
        const double x = (a.values[i] - zeros.first) * scales.first / scale;
        const double y = (b.values[i] - zeros.second) * scales.second / scale;
        const bool nearTie =
            std::abs(x + y - std::floor(x + y) - 0.5) <= unit * (std::abs(x) + std::abs(y) + std::abs(zero));
        put(result, i, std::min(std::max(std::nearbyint(x + y) + zero, limits.first), limits.second), nearTie ? 1 : 0);
    }
    return one(std::move(result));
}

OpRule quantiser(std::string_view names, std::string_view parameters) {
    const auto slipped = [](Slip slip) { return withNumber("!slip", static_cast<double>(slip), 0); };
    return OpRule{names, parameters, quantise}
        .with(Trait::Quantises | Trait::KeepsValues | Trait::Elementwise)
        .mistakenFor("it rounds towards zero, not to the nearest step", slipped(Slip::Truncates))
        .mistakenFor("it rounds down, not to the nearest step", slipped(Slip::Floors))
        .mistakenFor("it wraps around where it should clamp", slipped(Slip::Wraps));
}

OpRule dequantiser(std::string_view names, std::string_view parameters) {
    return OpRule{names, parameters, dequantise}
        .with(Trait::Dequantises | Trait::KeepsValues | Trait::Elementwise)
        .viewing(dequantisedView);
}

}  // namespace

OpRules quantisationOps() {
    constexpr std::string_view perTensor = "input scale zero_point quant_min quant_max";
    constexpr std::string_view perChannel = "input scales zero_points axis quant_min quant_max";
    constexpr std::string_view perToken = "input scales zero_points quant_min quant_max";
    constexpr std::string_view perGroup = "input scales zero_points quant_min quant_max dtype group_size";
    return {
        quantiser("quantize_per_tensor", perTensor),
        dequantiser("dequantize_per_tensor", perTensor),
        quantiser("quantize_per_channel", perChannel),
        dequantiser("dequantize_per_channel", perChannel),
        quantiser("quantize_per_token", perToken),
        dequantiser("dequantize_per_token", perToken),
        quantiser("quantize_per_channel_group", perGroup),
        dequantiser("dequantize_per_channel_group", perGroup),
        quantiser("quantize_affine", "input block_size scale zero_point output_dtype quant_min quant_max"),
        dequantiser("dequantize_affine", "input block_size scale zero_point"),
        OpRule{"choose_qparams choose_qparams_symmetric", "input quant_min quant_max eps", chooseParameters}.with(
            Trait::ChoosesScale),
        OpRule{"choose_qparams_per_token_asymmetric", "input dtype", chooseParameters}.with(Trait::ChoosesScale),
        OpRule{"choose_qparams_per_token", "input dtype",
               [](const Call& c) {
                   // Its floor is under the largest value, not under the scale.
                   return chooseParameters(c.with("quant_min", -127.0).with("eps", 1e-5 / 127));
               }}
            .with(Trait::ChoosesScale),
        OpRule{"choose_qparams_affine", "input mapping_type block_size target_dtype quant_min quant_max eps",
               chooseParameters}
            .with(Trait::ChoosesScale),
        OpRule{
            "quantized_decomposed::add",
            "a a_scale a_zero_point a_quant_min a_quant_max b b_scale b_zero_point b_quant_min b_quant_max out_scale "
            "out_zero_point out_quant_min out_quant_max",
            quantisedSum}
            .with(Trait::Elementwise),
    };
}

}  // namespace etscope
