#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/text.h"
#include "core/ops/families/windows.h"

namespace etscope {
namespace {

/// The overload `vec` and the plain one name their arguments differently.
class Resize {
public:
    explicit Resize(const Call& call)
        : planes(call, call.has("input") ? "input" : "self"),
          factors_(call.numbers("scale_factors")),
          corners_(call.flag("align_corners")) {
        if (call.has("scales_h") || call.has("scales_w"))
            factors_ = {call.number("scales_h", 0), call.number("scales_w", 0)};
        factors_.resize(planes.axes());
        if (call.flag("!sizes")) {
            require(std::ranges::any_of(factors_, [](double factor) { return factor > 0; }));
            std::ranges::fill(factors_, 0);
        }
    }

    /// Input positions per output position.
    double ratio(int axis) const {
        const auto in = static_cast<double>(planes.inputSize(axis));
        const auto out = static_cast<double>(planes.outputSize(axis));
        if (corners_) return out > 1 ? (in - 1) / (out - 1) : 0;
        return factors_[axis] > 1e-9 ? 1 / factors_[axis] : in / out;
    }

    double source(int axis, std::int64_t position, bool halfPixel) const {
        const auto at = static_cast<double>(position);
        return corners_ || !halfPixel ? at * ratio(axis) : (at + 0.5) * ratio(axis) - 0.5;
    }

    std::int64_t inside(int axis, double position) const {
        return static_cast<std::int64_t>(std::clamp(position, 0.0, static_cast<double>(planes.inputSize(axis) - 1)));
    }

    Planes planes;

private:
    std::vector<double> factors_;
    bool corners_;
};

/// PyTorch's kernel for small images, and for those with four or more channels last, ignores the scale factor along an
/// axis whose size stays or doubles. Its other kernel does not.
bool skipsFactor(const Call& call, const Planes& planes) {
    const Tensor& input = call.described(call.has("input") ? "input" : "self");
    const bool channelsLast = input.rank() > 3 && input.shape()[1] > 3 && input.strides()[1] == 1;
    constexpr int smallImageSides = 128;
    return channelsLast || (planes.axes() == 2 && planes.outputSize(0) + planes.outputSize(1) <= smallImageSides);
}

Results nearest(const Call& call) {
    const Resize resize(call);
    const Planes& planes = resize.planes;
    const bool exact = contains(call.op(), "exact") != call.flag("!other nearest");
    const bool skips = !exact && skipsFactor(call, planes) != call.flag("!other factor");
    const auto windowAt = [&](int axis, std::int64_t position) {
        const std::int64_t in = planes.inputSize(axis);
        const std::int64_t out = planes.outputSize(axis);
        if (skips && (out == in || out == 2 * in)) return Window{{position * in / out}};
        // In float32, as every kernel does: the choice of pixel depends on it.
        const float source =
            (static_cast<float>(position) + (exact ? 0.5F : 0)) * static_cast<float>(resize.ratio(axis));
        return Window{{resize.inside(axis, source)}};
    };
    Array result(planes.shape);
    planes.forEach(windowAt, [&](std::int64_t at, const double* plane, std::span<const Window> windows) {
        for (const Window& window : windows) result.values[at++] = plane[window.taps[0]];
    });
    return one(std::move(result));
}

/// The weight of a sample at this distance: a triangle, or Keys' cubic with the parameter `a`.
double filterAt(double distance, bool cubic, double a) {
    const double x = std::abs(distance);
    if (!cubic) return std::max(0.0, 1 - x);
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/// A weight comes from a float32 coordinate, whose error grows with the position.
double doubtAt(double source) {
    return 2 * unitRoundoff(DType::Float32) * (std::abs(source) + 1);
}

Results weighted(const Call& call, const Planes& planes, const Planes::WindowAt& windowAt) {
    Array result = blank(call, planes.shape);
    const bool whole = !isFloat(call.dtype());
    planes.forEach(windowAt, [&](std::int64_t at, const double* plane, std::span<const Window> windows) {
        for (const Window& window : windows) {
            double sum = 0;
            double reach = 0;
            for (std::size_t i = 0; i < window.taps.size(); ++i) {
                sum += plane[window.taps[i]] * window.weights[i];
                reach = std::max(reach, std::abs(plane[window.taps[i]]));
            }
            const double noise =
                reach *
                combined(std::sqrt(static_cast<double>(window.taps.size())) * call.rounding.sigma, window.doubt);
            // Kernels for bytes round or truncate after each axis, and clamp where a cubic overshoots. With no
            // overshoot they are at most two steps off, so the third lies just beyond the verdict's 8 sigma.
            const double bytes =
                std::ranges::any_of(window.weights, [](double weight) { return weight < 0; }) ? 1 + reach / 32 : 0.37;
            put(result, at++, whole ? std::clamp(std::nearbyint(sum), 0.0, 255.0) : sum, whole ? bytes : noise);
        }
    });
    require(!whole || call.dtype() == DType::UInt8);
    return one(std::move(result));
}

Results interpolate(const Call& call) {
    const Resize resize(call);
    const bool cubic = contains(call.op(), "cubic");
    const bool halfPixel = !call.flag("!whole pixels");
    const double a = call.flag("!other cubic") ? -0.5 : -0.75;
    const bool skips = !cubic && !call.flag("!other factor");
    return weighted(call, resize.planes, [&](int axis, std::int64_t position) {
        if (skips && resize.planes.inputSize(axis) == resize.planes.outputSize(axis)) return Window{{position}, {1.0}};
        double source = resize.source(axis, position, halfPixel);
        if (!cubic) source = std::clamp(source, 0.0, static_cast<double>(resize.planes.inputSize(axis) - 1));
        Window window{.doubt = (cubic ? 2 : 1) * doubtAt(source)};
        for (int step = cubic ? -1 : 0; step <= (cubic ? 2 : 1); ++step) {
            window.taps.push_back(resize.inside(axis, std::floor(source) + step));
            window.weights.push_back(filterAt(std::floor(source) + step - source, cubic, a));
        }
        return window;
    });
}

/// When it shrinks, the filter widens to cover all the input. It is cut off at the edges, and scaled to sum to 1.
Results antialias(const Call& call) {
    const Resize resize(call);
    const bool cubic = contains(call.op(), "cubic");
    const bool narrow = call.flag("!aliased");
    const bool skips = !call.flag("!other factor");
    return weighted(call, resize.planes, [&](int axis, std::int64_t position) {
        if (skips && resize.planes.inputSize(axis) == resize.planes.outputSize(axis)) return Window{{position}, {1.0}};
        const double width = narrow ? 1 : std::max(resize.ratio(axis), 1.0);
        const double centre = resize.ratio(axis) * (static_cast<double>(position) + 0.5);
        const double support = (cubic ? 2 : 1) * width;
        Window window{.doubt = 2 * doubtAt(centre)};
        double total = 0;
        for (std::int64_t tap = resize.inside(axis, centre - support + 0.5);
             tap <= resize.inside(axis, centre + support - 0.5); ++tap) {
            window.taps.push_back(tap);
            window.weights.push_back(filterAt((static_cast<double>(tap) + 0.5 - centre) / width, cubic, -0.5));
            total += window.weights.back();
        }
        for (double& weight : window.weights) weight /= total != 0 ? total : 1;
        return window;
    });
}

/// One axis of an image that is sampled at coordinates from -1 to 1.
struct GridAxis {
    enum Padding { Zeros, Border, Reflection };
    enum Mode { Linear, Nearest, Cubic };

    double padded(double x) const {
        if (padding == Reflection) {
            const double low = corners ? 0 : -0.5;
            const double span = corners ? size - 1 : size;
            x = span > 0 ? low + span - std::abs(std::fmod(std::abs(x - low), 2 * span) - span) : 0;
        }
        return padding == Zeros ? x : std::min(std::max(x, 0.0), size - 1);
    }

    /// A tap outside the image is negative.
    Window windowAt(double coordinate, double sigma) const {
        const double unpadded = corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
        const double x = mode == Cubic ? unpadded : padded(unpadded);
        Window window{.doubt = 2 * sigma * (std::abs(unpadded) + size)};
        const auto add = [&](double tap, double weight) {
            window.taps.push_back(tap >= 0 && tap < size ? static_cast<std::int64_t>(tap) : -1);
            window.weights.push_back(weight);
        };
        if (mode == Nearest) {
            add(std::nearbyint(x), 1);
            window.doubt = std::abs(x - std::floor(x) - 0.5) < 2 * window.doubt ? INFINITY : 0;
        } else {
            for (int step = mode == Cubic ? -1 : 0; step <= (mode == Cubic ? 2 : 1); ++step) {
                const double tap = std::floor(x) + step;
                add(mode == Cubic ? padded(tap) : tap, filterAt(tap - x, mode == Cubic, -0.75));
            }
        }
        if (!std::isfinite(coordinate)) window.doubt = INFINITY;
        return window;
    }

    double size;
    std::int64_t mode;
    std::int64_t padding;
    bool corners;
};

Results sampleGrid(const Call& call) {
    const Array& input = call.tensor("input");
    const Array& grid = call.tensor("grid");
    require(input.rank() == 4 && grid.rank() == 4 && grid.shape[0] == input.shape[0] && grid.shape[3] == 2);
    Array result = blank(call, {input.shape[0], input.shape[1], grid.shape[1], grid.shape[2]});
    if (result.values.empty()) return one(std::move(result));
    require(input.count() > 0);
    const auto axisOf = [&](int axis) {
        return GridAxis{static_cast<double>(input.shape[axis]), call.integer("interpolation_mode"),
                        call.integer("padding_mode"), call.flag("align_corners")};
    };
    const GridAxis down = axisOf(2);
    const GridAxis across = axisOf(3);
    const std::int64_t points = grid.shape[1] * grid.shape[2];
    const std::int64_t size = input.shape[2] * input.shape[3];
    for (std::int64_t point = 0; point < grid.count() / 2; ++point) {
        const Window columns = across.windowAt(grid.values[2 * point], call.rounding.sigma);
        const Window rows = down.windowAt(grid.values[2 * point + 1], call.rounding.sigma);
        const double doubt =
            rows.doubt + columns.doubt + (down.mode == GridAxis::Nearest ? 0 : 4 * call.rounding.sigma);
        for (std::int64_t plane = point / points * input.shape[1]; plane < (point / points + 1) * input.shape[1];
             ++plane) {
            double sum = 0;
            double reach = 0;
            for (std::size_t y = 0; y < rows.taps.size(); ++y) {
                for (std::size_t x = 0; x < columns.taps.size(); ++x) {
                    if (rows.taps[y] < 0 || columns.taps[x] < 0) continue;
                    const double sample = input.values[plane * size + rows.taps[y] * input.shape[3] + columns.taps[x]];
                    sum += sample * rows.weights[y] * columns.weights[x];
                    reach = std::max(reach, std::abs(sample));
                }
            }
            // A coordinate that rounds across a whole number brings in a pixel that is not among these.
            if (wantsNoise(call) && doubt > 0 && std::isfinite(doubt)) {
                const auto near = [](const Window& window) {
                    return std::ranges::any_of(window.weights,
                                               [&](double weight) { return weight > 1 - 4 * window.doubt; });
                };
                for (std::int64_t at = plane * size; at < (plane + 1) * size && (near(rows) || near(columns));
                     at += 1 + size / 64)
                    reach = std::max(reach, std::abs(input.values[at]));
            }
            put(result, plane * points + point % points, sum, std::isfinite(doubt) ? reach * doubt : doubt);
        }
    }
    return one(std::move(result));
}

constexpr std::string_view otherCorners = "it takes align_corners the other way";

OpRule resizeRule(std::string_view names, std::string_view parameters, Results (*run)(const Call&)) {
    OpRule rule = OpRule{names, parameters, run}
                      .mistakenFor("it takes the scale from the two sizes, not from scale_factor", slipping("!sizes"))
                      .mistakenFor("where a size stays or doubles, it treats scale_factor otherwise than PyTorch does",
                                   slipping("!other factor"));
    if (run == nearest)
        return std::move(rule).mistakenFor("it mixes up nearest and nearest-exact, which differ by half a pixel",
                                           slipping("!other nearest"));
    rule = std::move(rule).mistakenFor(otherCorners, withOpposite("align_corners"));
    if (run == antialias) return std::move(rule).mistakenFor("it does not antialias", slipping("!aliased"));
    if (contains(names, "cubic"))
        rule = std::move(rule).mistakenFor("its cubic has a = -0.5, not -0.75", slipping("!other cubic"));
    return std::move(rule).mistakenFor("it leaves out the shift of half a pixel", slipping("!whole pixels"));
}

}  // namespace

OpRules resamplingOps() {
    constexpr std::string_view listed = "input output_size align_corners scale_factors";
    constexpr std::string_view plain = "self output_size align_corners scales_h scales_w";
    return {
        resizeRule("upsample_nearest1d.vec upsample_nearest2d.vec upsample_nearest2d.vec_out upsample_nearest3d.vec "
                   "_upsample_nearest_exact2d.vec",
                   "input output_size scale_factors", nearest),
        resizeRule("upsample_nearest2d _upsample_nearest_exact2d", "self output_size scales_h scales_w", nearest),
        resizeRule("upsample_linear1d.vec upsample_bilinear2d.vec upsample_bilinear2d.vec_out upsample_trilinear3d.vec",
                   listed, interpolate),
        resizeRule("upsample_bilinear2d", plain, interpolate),
        resizeRule("upsample_bicubic2d.vec", listed, interpolate),
        resizeRule("upsample_bicubic2d", plain, interpolate),
        resizeRule("_upsample_bilinear2d_aa.vec _upsample_bicubic2d_aa.vec", listed, antialias),
        resizeRule("_upsample_bilinear2d_aa _upsample_bicubic2d_aa", plain, antialias),
        OpRule{"grid_sampler_2d grid_sampler", "input grid interpolation_mode padding_mode align_corners", sampleGrid}
            .inFamily("grid_sampler_2d")
            .mistakenFor(otherCorners, withOpposite("align_corners"))
            .mistakenFor("it pads with zeros, whatever padding_mode says",
                         withNumber("padding_mode", GridAxis::Zeros, 0))
            .mistakenFor("it repeats the border, whatever padding_mode says",
                         withNumber("padding_mode", GridAxis::Border, 0)),
    };
}

}  // namespace etscope
