#include <algorithm>
#include <array>
#include <cmath>

#include "core/analysis/replay/ops/ops.h"

namespace etscope {
namespace {

/// The input positions along one axis that one output position draws on.
struct Window {
    std::vector<std::int64_t> taps;
    std::vector<double> weights;  ///< of an interpolation
    double extent = 0;            ///< of an average, with the padding
};

/// The last two axes of an input and its result.
class Planes {
public:
    Planes(const Call& call, const char* name) : input(call.tensor(name)), shape(call.shape()) {
        require(input.rank() >= 2 && std::ssize(shape) == input.rank() && input.count() > 0 &&
                std::equal(shape.begin(), shape.end() - 2, input.shape.begin()));
    }

    std::int64_t inputSize(int axis) const { return input.shape[input.rank() - 2 + axis]; }
    std::int64_t outputSize(int axis) const { return shape[input.rank() - 2 + axis]; }

    /// Calls `visit(result position, input plane, rows, columns)` with the windows that `windowAt(axis, position)`
    /// gives.
    template <typename WindowAt, typename Visit>
    void forEach(WindowAt windowAt, Visit visit) const {
        std::array<std::vector<Window>, 2> windows;
        for (const int axis : {0, 1}) {
            for (std::int64_t position = 0; position < outputSize(axis); ++position)
                windows[axis].push_back(windowAt(axis, position));
        }
        std::int64_t at = 0;
        for (std::int64_t first = 0; first < input.count(); first += inputSize(0) * inputSize(1)) {
            for (const Window& rows : windows[0]) {
                for (const Window& columns : windows[1]) visit(at++, &input.values[first], rows, columns);
            }
        }
    }

    const Array& input;
    const Shape& shape;
};

auto slidingWindows(const Call& call, const Planes& planes) {
    const Shape kernel = call.perAxis("kernel_size", 2, 1);
    const Shape stride = call.integers("stride").empty() ? kernel : call.perAxis("stride", 2, 1);
    const Shape padding = call.perAxis("padding", 2, 0);
    const Shape dilation = call.perAxis("dilation", 2, 1);
    for (const int axis : {0, 1}) require(kernel[axis] <= 4 * planes.inputSize(axis) + 64);
    return [=, &planes](int axis, std::int64_t position) {
        Window window;
        for (std::int64_t k = 0; k < kernel[axis]; ++k) {
            const std::int64_t tap = position * stride[axis] - padding[axis] + k * dilation[axis];
            window.extent += tap < planes.inputSize(axis) + padding[axis] ? 1 : 0;
            if (tap >= 0 && tap < planes.inputSize(axis)) window.taps.push_back(tap);
        }
        return window;
    };
}

Results maxPool(const Call& call) {
    const Planes planes(call, "self");
    Results results = {Array(planes.shape), Array(planes.shape, true)};
    planes.forEach(slidingWindows(call, planes),
                   [&](std::int64_t at, const double* plane, const Window& rows, const Window& columns) {
                       double best = -INFINITY;
                       bool tied = true;
                       for (const std::int64_t row : rows.taps) {
                           for (const std::int64_t column : columns.taps) {
                               const std::int64_t index = row * planes.inputSize(1) + column;
                               tied = tied || plane[index] == best;
                               if (!(plane[index] > best) && !std::isnan(plane[index])) continue;
                               best = plane[index];
                               tied = std::isnan(best);
                               results[1].values[at] = static_cast<double>(index);
                           }
                       }
                       results[0].values[at] = best;
                       results[1].noise[at] = tied ? INFINITY : 0;
                   });
    return results;
}

template <typename WindowAt>
Results average(const Call& call, const Planes& planes, WindowAt windowAt, bool countPadding, double fixedDivisor) {
    Array result(planes.shape, true);
    std::vector<double> terms;
    planes.forEach(windowAt, [&](std::int64_t at, const double* plane, const Window& rows, const Window& columns) {
        terms.clear();
        for (const std::int64_t row : rows.taps) {
            for (const std::int64_t column : columns.taps) terms.push_back(plane[row * planes.inputSize(1) + column]);
        }
        const double divisor = fixedDivisor != 0 ? fixedDivisor
                               : countPadding    ? rows.extent * columns.extent
                                                 : static_cast<double>(terms.size());
        const auto sum = call.rounding.sum(terms);
        result.values[at] = sum.value / divisor;
        result.noise[at] = sum.noise / std::abs(divisor);
    });
    return one(std::move(result));
}

Results averagePool(const Call& call) {
    const Planes planes(call, "self");
    return average(call, planes, slidingWindows(call, planes), call.flag("count_include_pad", true),
                   call.number("divisor_override", 0));
}

Results adaptiveAveragePool(const Call& call) {
    const Planes planes(call, "self");
    return average(
        call, planes,
        [&](int axis, std::int64_t position) {
            const std::int64_t in = planes.inputSize(axis);
            const std::int64_t out = planes.outputSize(axis);
            Window window;
            for (std::int64_t tap = position * in / out; tap < ((position + 1) * in + out - 1) / out; ++tap)
                window.taps.push_back(tap);
            return window;
        },
        false, 0);
}

/// Input positions per output position.
double resizeRatio(const Call& call, const Planes& planes, int axis) {
    const std::vector<double> factors = call.numbers("scale_factors");
    if (factors.size() == 2 && factors[axis] > 1e-9) return 1 / factors[axis];
    return static_cast<double>(planes.inputSize(axis)) / static_cast<double>(planes.outputSize(axis));
}

Results nearest(const Call& call) {
    const Planes planes(call, "input");
    Array result(planes.shape);
    const auto windowAt = [&](int axis, std::int64_t position) {
        // In float32, as every kernel does: the choice of pixel depends on it.
        const float source =
            std::floor(static_cast<float>(position) * static_cast<float>(resizeRatio(call, planes, axis)));
        return Window{{std::min(static_cast<std::int64_t>(source), planes.inputSize(axis) - 1)}};
    };
    planes.forEach(windowAt, [&](std::int64_t at, const double* plane, const Window& rows, const Window& columns) {
        result.values[at] = plane[rows.taps[0] * planes.inputSize(1) + columns.taps[0]];
    });
    return one(std::move(result));
}

Results bilinear(const Call& call) {
    const Planes planes(call, "input");
    const bool corners = call.flag("align_corners");
    Array result(planes.shape, true);
    const auto windowAt = [&](int axis, std::int64_t position) {
        const auto last = static_cast<double>(planes.inputSize(axis) - 1);
        const auto at = static_cast<double>(position);
        const double source =
            std::clamp(corners ? at * last / std::max(1.0, static_cast<double>(planes.outputSize(axis) - 1))
                               : (at + 0.5) * resizeRatio(call, planes, axis) - 0.5,
                       0.0, last);
        const auto low = static_cast<std::int64_t>(source);
        const double fraction = source - std::floor(source);
        return Window{{low, std::min(low + 1, planes.inputSize(axis) - 1)}, {1 - fraction, fraction}, source};
    };
    planes.forEach(windowAt, [&](std::int64_t at, const double* plane, const Window& rows, const Window& columns) {
        double reach = 0;
        for (const int y : {0, 1}) {
            for (const int x : {0, 1}) {
                const double corner = plane[rows.taps[y] * planes.inputSize(1) + columns.taps[x]];
                result.values[at] += corner * rows.weights[y] * columns.weights[x];
                reach = std::max(reach, std::abs(corner));
            }
        }
        // The weights come from a float32 coordinate, whose error grows with the position.
        result.noise[at] = reach * combined(2 * call.rounding.sigma,
                                            unitRoundoff(DType::Float32) * 2 * (rows.extent + columns.extent));
    });
    return one(std::move(result));
}

}  // namespace

OpRules poolingOps() {
    return {
        {"max_pool2d max_pool2d_with_indices", "self kernel_size stride padding dilation ceil_mode", maxPool},
        {"avg_pool2d", "self kernel_size stride padding ceil_mode count_include_pad divisor_override", averagePool},
        {"_adaptive_avg_pool2d", "self output_size", adaptiveAveragePool},
        {"upsample_nearest2d.vec_out upsample_nearest2d.vec", "input output_size scale_factors", nearest},
        {"upsample_bilinear2d.vec_out upsample_bilinear2d.vec", "input output_size align_corners scale_factors",
         bilinear},
    };
}

}  // namespace etscope
