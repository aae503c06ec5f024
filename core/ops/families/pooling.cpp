#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/ops/families/windows.h"

namespace etscope {
namespace {

/// The window over one more axis, of this size.
Window crossed(const Window& outer, const Window& inner, std::int64_t size) {
    Window both{{}, {}, outer.extent * inner.extent, outer.doubt + inner.doubt};
    both.taps.reserve(outer.taps.size() * inner.taps.size());
    for (const std::int64_t a : outer.taps) {
        for (const std::int64_t b : inner.taps) both.taps.push_back(a * size + b);
    }
    for (const double a : outer.weights) {
        for (const double b : inner.weights) both.weights.push_back(a * b);
    }
    return both;
}

}  // namespace

Planes::Planes(const Array& from, Shape to, int spatial) : input(from), shape(std::move(to)), axes_(spatial) {
    require(input.rank() >= spatial && std::ssize(shape) == input.rank() &&
            std::equal(shape.begin(), shape.end() - spatial, input.shape.begin()) &&
            (input.count() > 0 || elementCount(shape) == 0));
}

Planes::Planes(const Call& call, std::string_view name)
    : Planes(call.tensor(name), call.shape(), axesInName(call.op())) {}

void Planes::forEach(const WindowAt& windowAt, const Visit& visit) const {
    const std::int64_t total = elementCount(shape);
    if (total == 0) return;
    std::vector<std::vector<Window>> windows(axes_);
    std::int64_t inputs = 1;
    std::int64_t outputs = 1;
    double taps = 1;
    for (int axis = 0; axis < axes_; ++axis) {
        std::int64_t along = 0;
        for (std::int64_t position = 0; position < outputSize(axis); ++position) {
            along += std::ssize(windows[axis].emplace_back(windowAt(axis, position)).taps);
            if (along > limits::replayElements) fail("it is too large to replay");
        }
        inputs *= inputSize(axis);
        outputs *= outputSize(axis);
        taps *= static_cast<double>(along);
    }
    const std::int64_t width = outputSize(axes_ - 1);
    const std::int64_t lines = outputs / width;
    const std::int64_t planes = total / outputs;
    const double work = taps * static_cast<double>(planes);
    if (taps / static_cast<double>(lines) > limits::replayElements || work > limits::replayMultiplications)
        fail("it is too large to replay");
    constexpr double leastSharedWork = 2e5;
    constexpr int mostWindowTasks = 8;
    const std::int64_t tasks = work < leastSharedWork ? 1 : std::min<std::int64_t>(lines, mostWindowTasks);
    parallelFor(tasks, [&](std::int64_t task) {
        for (std::int64_t line = task * lines / tasks; line < (task + 1) * lines / tasks; ++line) {
            const Shape index = unravel(line, Shape(shape.end() - axes_, shape.end() - 1));
            Window outer{{0}, {1.0}};
            for (int axis = 0; axis + 1 < axes_; ++axis)
                outer = crossed(outer, windows[axis][index[axis]], inputSize(axis));
            std::vector<Window> row;
            for (const Window& inner : windows.back()) row.push_back(crossed(outer, inner, inputSize(axes_ - 1)));
            for (std::int64_t plane = 0; plane < planes; ++plane)
                visit(plane * outputs + line * width, &input.values[plane * inputs], row);
        }
    });
}

Planes::WindowAt slidingWindows(const Call& call, const Planes& planes) {
    const Shape kernel = call.perAxis("kernel_size", planes.axes(), 1);
    const Shape stride = call.integers("stride").empty() ? kernel : call.perAxis("stride", planes.axes(), 1);
    const Shape padding = call.perAxis("padding", planes.axes(), 0);
    const Shape dilation = call.perAxis("dilation", planes.axes(), 1);
    for (int axis = 0; axis < planes.axes(); ++axis) require(kernel[axis] <= 4 * planes.inputSize(axis) + 64);
    return [=, &planes, overhangs = call.flag("!overhang")](int axis, std::int64_t position) {
        Window window{.extent = 0};
        for (std::int64_t k = 0; k < kernel[axis]; ++k) {
            const std::int64_t tap = position * stride[axis] - padding[axis] + k * dilation[axis];
            window.extent += overhangs || tap < planes.inputSize(axis) + padding[axis] ? 1 : 0;
            if (tap >= 0 && tap < planes.inputSize(axis)) window.taps.push_back(tap);
        }
        return window;
    };
}

Results maximaOf(const Planes& planes, const Planes::WindowAt& windowAt, bool withIndices) {
    Results results = one(Array(planes.shape));
    if (withIndices) results.push_back(Array(planes.shape, /*inexact=*/true));
    planes.forEach(windowAt, [&](std::int64_t at, const double* plane, std::span<const Window> windows) {
        for (const Window& window : windows) {
            double best = -INFINITY;
            bool hasNan = false;
            for (const std::int64_t tap : window.taps) {
                best = std::max(best, plane[tap]);
                hasNan |= std::isnan(plane[tap]);
            }
            results[0].values[at] = hasNan ? NAN : best;
            if (withIndices) {
                int found = 0;
                for (const std::int64_t tap : window.taps) {
                    if ((hasNan ? std::isnan(plane[tap]) : plane[tap] == best) && ++found == 1)
                        results[1].values[at] = static_cast<double>(tap);
                }
                results[1].noise[at] = found == 1 ? 0 : INFINITY;
            }
            ++at;
        }
    });
    return results;
}

Array averagesOf(const Planes& planes, const Planes::WindowAt& windowAt, const Rounding& rounding, bool countPadding,
                 double divisor) {
    Array result(planes.shape, rounding.kernel != Rounding::Kernel::Ignored);
    planes.forEach(windowAt, [&](std::int64_t at, const double* plane, std::span<const Window> windows) {
        std::vector<double> terms;
        for (const Window& window : windows) {
            terms.resize(window.taps.size());
            std::ranges::transform(window.taps, terms.begin(), [&](std::int64_t tap) { return plane[tap]; });
            const double count = divisor != 0   ? divisor
                                 : countPadding ? window.extent
                                                : static_cast<double>(terms.size());
            const Rounding::Sum sum = rounding.sum(terms);
            put(result, at++, sum.value / count, sum.noise / std::abs(count));
        }
    });
    return result;
}

namespace {

Results maxPool(const Call& call) {
    const Planes planes(call, "self");
    return maximaOf(planes, slidingWindows(call, planes), call.resultCount() > 1);
}

enum class ZeroWindows { All, AtPadding };

/// The maxima with a 0 in every window, or in those that reach the padding.
Evaluate maxPoolWithZeros(ZeroWindows where) {
    const bool everywhere = where == ZeroWindows::All;
    return [=](const Call& call) {
        const Planes planes(call, "self");
        Results results = maxPool(call);
        planes.forEach(slidingWindows(call, planes),
                       [&](std::int64_t at, const double*, std::span<const Window> windows) {
                           for (const Window& window : windows) {
                               double& value = results[0].values[at++];
                               if (everywhere || static_cast<double>(window.taps.size()) < window.extent)
                                   value = std::max(value, 0.0);
                           }
                       });
        return results;
    };
}

/// Each gradient goes to the element that was the maximum, and they add up there.
Results maxPoolGradient(const Call& call) {
    const Array& gradient = call.tensor("grad_output");
    Array places = call.tensor("indices");
    Array result(call.shape());
    if (gradient.values.empty()) return one(std::move(result));
    require(result.rank() >= 2 && gradient.rank() == result.rank() && places.count() == gradient.count() &&
            std::equal(result.shape.begin(), result.shape.end() - 2, gradient.shape.begin()));
    const std::int64_t inputs = elementCount(std::span(result.shape).last(2));
    const std::int64_t outputs = elementCount(std::span(gradient.shape).last(2));
    for (std::int64_t at = 0; at < places.count(); ++at) {
        require(places.values[at] >= 0 && places.values[at] < static_cast<double>(inputs));
        const std::int64_t plane = at / outputs;
        places.values[at] += static_cast<double>(plane * inputs);
        if (call.flag("!overwrites")) result.values[static_cast<std::size_t>(places.values[at])] = gradient.values[at];
    }
    if (!call.flag("!overwrites")) accumulate(result, places.values, gradient.values, call.rounding);
    return one(std::move(result));
}

Results averagePool(const Call& call) {
    const Planes planes(call, "self");
    return one(averagesOf(planes, slidingWindows(call, planes), call.rounding, call.flag("count_include_pad", true),
                          call.number("divisor_override", 0)));
}

Planes::WindowAt adaptiveWindows(const Call& call, const Planes& planes) {
    return [&planes, fixed = call.flag("!fixed")](int axis, std::int64_t position) {
        const std::int64_t in = planes.inputSize(axis);
        const std::int64_t out = planes.outputSize(axis);
        const std::int64_t first = fixed ? position * (in / out) : position * in / out;
        const std::int64_t end = fixed ? first + in - (out - 1) * (in / out) : ((position + 1) * in + out - 1) / out;
        Window window;
        for (std::int64_t tap = first; tap < end; ++tap) window.taps.push_back(tap);
        return window;
    };
}

Results adaptiveAveragePool(const Call& call) {
    const Planes planes(call, "self");
    return one(averagesOf(planes, adaptiveWindows(call, planes), call.rounding, /*countPadding=*/false));
}

Results adaptiveMaxPool(const Call& call) {
    const Planes planes(call, "self");
    return maximaOf(planes, adaptiveWindows(call, planes), call.resultCount() > 1);
}

}  // namespace

OpRules poolingOps() {
    constexpr std::string_view fixedWindows = "it slides a window of one size, where the sizes should vary";
    return {
        OpRule{"max_pool1d max_pool2d max_pool3d max_pool2d_with_indices max_pool3d_with_indices",
               "self kernel_size stride padding dilation ceil_mode", maxPool}
            .with(Trait::Picks)
            .inFamily("max_pool2d")
            .mistakenFor("it pads with zeros, not with minus infinity", maxPoolWithZeros(ZeroWindows::AtPadding))
            .mistakenFor("it starts each maximum from zero", maxPoolWithZeros(ZeroWindows::All))
            .mistakenFor("it ignores the dilation",
                         [](const Call& c) {
                             require(elementCount(c.integers("dilation")) > 1);
                             return c.with("dilation", std::int64_t{1}).run();
                         }),
        OpRule{"max_pool2d_with_indices_backward",
               "grad_output self kernel_size stride padding dilation ceil_mode indices", maxPoolGradient}
            .mistakenFor("it keeps the last gradient for each element instead of adding them", slipping("!overwrites")),
        OpRule{"avg_pool1d avg_pool2d avg_pool3d",
               "self kernel_size stride padding ceil_mode count_include_pad divisor_override", averagePool}
            .mistakenFor("it does not count the padding, though count_include_pad is set",
                         withNumber("count_include_pad", 0, 1))
            .mistakenFor("it counts the padding, though count_include_pad is not set",
                         withNumber("count_include_pad", 1, 1))
            .mistakenFor("it ignores divisor_override", withNumber("divisor_override", 0, 0))
            .mistakenFor("it divides by the whole kernel where ceil_mode lets it overhang",
                         [](const Call& c) {
                             require(c.flag("ceil_mode"));
                             return c.with("!overhang", true).with("count_include_pad", true).run();
                         }),
        OpRule{"_adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
               "self output_size", adaptiveAveragePool}
            .inFamily("_adaptive_avg_pool2d")
            .mistakenFor(fixedWindows, slipping("!fixed")),
        OpRule{"adaptive_max_pool1d adaptive_max_pool2d", "self output_size", adaptiveMaxPool}.mistakenFor(
            fixedWindows, slipping("!fixed")),
    };
}

}  // namespace etscope
