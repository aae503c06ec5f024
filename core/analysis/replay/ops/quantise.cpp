#include <algorithm>
#include <cmath>

#include "core/analysis/replay/ops/ops.h"

namespace etscope {
namespace {

/// The scale and the zero point of each element.
std::pair<Array, Array> parameters(const Call& call, const Shape& shape) {
    const bool perTensor = call.op().ends_with("per_tensor");
    const auto spread = [&](Array values) {
        Shape layout(shape.size(), 1);
        if (values.count() > 1 && call.op().ends_with("per_channel")) {
            require(!shape.empty());
            layout[call.axis("axis", static_cast<int>(shape.size()))] = values.count();
        } else if (values.count() > 1 && !shape.empty()) {
            std::copy(shape.begin(), shape.end() - 1, layout.begin());
        }
        require(elementCount(layout) == values.count());
        values.shape = layout;
        return broadcastTo(values, shape);
    };
    return {spread(call.operand(perTensor ? "scale" : "scales")),
            spread(call.operand(perTensor ? "zero_point" : "zero_points", 0))};
}

Results quantise(const Call& call) {
    const Array& input = call.tensor("input");
    const auto [scales, zeros] = parameters(call, input.shape);
    const double low = call.number("quant_min");
    const double high = call.number("quant_max");
    const double unit = Rounding(coarserOf(DType::Float32, *call.dtypeOf("input"))).unit;
    Array result(input.shape, true);
    for (std::int64_t i = 0; i < input.count(); ++i) {
        const double steps = input.values[i] / scales.values[i];
        result.values[i] = std::min(std::max(std::nearbyint(steps) + zeros.values[i], low), high);
        // Near a tie, the kernel's own rounding decides between two neighbours.
        const bool nearTie =
            std::abs(steps - std::floor(steps) - 0.5) <= unit * (std::abs(steps) + std::abs(zeros.values[i]));
        result.noise[i] = nearTie ? 1 : 0;
    }
    return one(std::move(result));
}

Results dequantise(const Call& call) {
    const Array& input = call.tensor("input");
    const auto [scales, zeros] = parameters(call, input.shape);
    Array result(input.shape, true);
    for (std::int64_t i = 0; i < input.count(); ++i) {
        result.values[i] = (input.values[i] - zeros.values[i]) * scales.values[i];
        result.noise[i] = call.rounding.sigma * std::abs(result.values[i]);
    }
    return one(std::move(result));
}

Results chooseParameters(const Call& call) {
    const Array& input = call.tensor("input");
    require(input.count() > 0);
    const auto [lowest, highest] = std::minmax_element(input.values.begin(), input.values.end());
    const double low = call.number("quant_min");
    const double high = call.number("quant_max");
    const double scale = (std::max(*highest, 0.0) - std::min(*lowest, 0.0)) / (high - low);
    // Kernels differ in the floor that they put under a very small scale.
    const bool floored = scale < std::max(call.number("eps", 0), 1e-4);
    Results results(2, Array({1}, true));
    results[0].values[0] = std::max(scale, call.number("eps", 0));
    results[0].noise[0] = floored ? INFINITY : 2 * Rounding(DType::Float32).sigma * scale;
    results[1].values[0] =
        std::min(std::max(low - std::nearbyint(std::min(*lowest, 0.0) / results[0].values[0]), low), high);
    results[1].noise[0] = floored ? INFINITY : 0.5;
    return results;
}

}  // namespace

OpRules quantisationOps() {
    constexpr std::string_view perTensor = "input scale zero_point quant_min quant_max";
    constexpr std::string_view perChannel = "input scales zero_points axis quant_min quant_max";
    constexpr std::string_view perToken = "input scales zero_points quant_min quant_max";
    return {
        {"quantize_per_tensor", perTensor, quantise},
        {"dequantize_per_tensor", perTensor, dequantise},
        {"quantize_per_channel", perChannel, quantise},
        {"dequantize_per_channel", perChannel, dequantise},
        {"quantize_per_token", perToken, quantise},
        {"dequantize_per_token", perToken, dequantise},
        {"choose_qparams", "input quant_min quant_max eps", chooseParameters},
    };
}

}  // namespace etscope
