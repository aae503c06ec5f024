#include "core/ops/families/convolution.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/base/limits.h"
#include "core/base/parallel.h"
#include "core/ops/families/families.h"
#include "core/ops/families/matmul.h"

namespace etscope {
namespace {

/// The input elements that one kernel position meets as it moves over the output.
class Patches {
public:
    Patches(const Convolution& how, const Shape& input, const Shape& kernel, const Shape& output) {
        const int spatial = static_cast<int>(input.size()) - 2;
        for (int i = 0; i < spatial; ++i) {
            Axis& axis = axes_[3 - spatial + i];
            axis = {input[2 + i], kernel[2 + i], output[2 + i], {}};
            const std::int64_t stride = how.stride[i];
            require(stride > 0 && axis.kernel <= limits::replayElements / std::max<std::int64_t>(axis.output, 1));
            for (std::int64_t k = 0; k < axis.kernel; ++k) {
                const std::int64_t shift = k * how.dilation[i] - how.padding[i];
                for (std::int64_t o = 0; o < axis.output; ++o) {
                    std::int64_t from = !how.transposed             ? o * stride + shift
                                        : (o - shift) % stride == 0 ? (o - shift) / stride
                                                                    : -1;
                    if (how.repeatsEdges) from = std::min(std::max<std::int64_t>(from, 0), axis.input - 1);
                    axis.sources.push_back(from >= 0 && from < axis.input ? from : -1);
                }
            }
        }
        const auto& [depth, height, width] = axes_;
        require(elementCount(Shape{depth.kernel, height.kernel, width.kernel}) <= limits::replayElements);
        for (std::int64_t z = 0; z < depth.kernel; ++z) {
            for (std::int64_t y = 0; y < height.kernel; ++y) {
                for (std::int64_t x = 0; x < width.kernel; ++x)
                    taps_.push_back({z * depth.output, y * height.output, x * width.output});
            }
        }
        adjacent_ = how.stride.back() == 1 && !how.repeatsEdges;
    }

    std::int64_t inputSize() const { return axes_[0].input * axes_[1].input * axes_[2].input; }
    std::int64_t outputSize() const { return axes_[0].output * axes_[1].output * axes_[2].output; }
    std::int64_t kernelSize() const { return std::ssize(taps_); }

    /// Writes the input elements that one tap meets, for consecutive positions of the output from `first` on.
    void gather(const double* plane, std::int64_t tap, std::int64_t first, std::span<double> values) const {
        const auto& [depth, height, width] = axes_;
        const std::int64_t* slices = depth.sources.data() + taps_[tap][0];
        const std::int64_t* lines = height.sources.data() + taps_[tap][1];
        const std::int64_t* columns = width.sources.data() + taps_[tap][2];
        // Division is much quicker in 32 bits.
        const std::uint32_t line = static_cast<std::uint32_t>(first) / static_cast<std::uint32_t>(width.output);
        std::int64_t x = first - line * width.output;
        std::int64_t z = line / static_cast<std::uint32_t>(height.output);
        std::int64_t y = line - z * height.output;
        double* out = values.data();
        for (std::int64_t left = std::ssize(values); left > 0; x = 0) {
            const std::int64_t count = std::min(left, width.output - x);
            if (slices[z] < 0 || lines[y] < 0) {
                std::fill_n(out, count, 0.0);
            } else {
                gatherLine(plane + (slices[z] * height.input + lines[y]) * width.input, columns + x, count, out);
            }
            out += count;
            left -= count;
            if (++y == height.output) {
                y = 0;
                ++z;
            }
        }
    }

    /// Adds `factor` times what gather() gives for the whole output, unless it is transposed or repeats its edges.
    void addTap(const double* plane, std::int64_t tap, double factor, double* sums) const {
        const auto& [depth, height, width] = axes_;
        const std::int64_t* columns = width.sources.data() + taps_[tap][2];
        std::int64_t first = 0;
        std::int64_t end = width.output;
        while (first < end && columns[first] < 0) ++first;
        while (first < end && columns[end - 1] < 0) --end;
        if (first == end) return;
        const std::int64_t count = end - first;
        const std::int64_t step = count > 1 ? columns[first + 1] - columns[first] : 1;
        for (std::int64_t z = 0; z < depth.output; ++z) {
            const std::int64_t slice = depth.sources[taps_[tap][0] + z];
            for (std::int64_t y = 0; y < height.output && slice >= 0; ++y) {
                const std::int64_t line = height.sources[taps_[tap][1] + y];
                if (line < 0) continue;
                const double* __restrict from = plane + (slice * height.input + line) * width.input + columns[first];
                double* __restrict to = sums + (z * height.output + y) * width.output + first;
                for (std::int64_t i = 0; i < count; ++i) to[i] += factor * from[i * step];
            }
        }
    }

private:
    void gatherLine(const double* line, const std::int64_t* columns, std::int64_t count, double* out) const {
        if (!adjacent_) {
            for (std::int64_t i = 0; i < count; ++i) out[i] = columns[i] < 0 ? 0 : line[columns[i]];
            return;
        }
        std::int64_t low = 0;
        while (low < count && columns[low] < 0) out[low++] = 0;
        while (count > low && columns[count - 1] < 0) out[--count] = 0;
        if (low < count) std::copy_n(line + columns[low], count - low, out + low);
    }

    struct Axis {
        std::int64_t input = 1;
        std::int64_t kernel = 1;
        std::int64_t output = 1;
        std::vector<std::int64_t> sources = {0};  ///< by kernel position and output position; negative in the padding
    };
    std::array<Axis, 3> axes_;
    std::vector<std::array<std::int64_t, 3>> taps_;  ///< where each kernel position starts in the sources
    bool adjacent_ = false;
};

/// The filters as they lie in memory, if each has its input channels innermost, as a compiled graph keeps them.
std::optional<Tensor> withChannelsLast(const Tensor& weight) {
    Shape shape = weight.shape();
    Shape strides = weight.strides();
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    std::rotate(strides.begin() + 1, strides.begin() + 2, strides.end());
    const Quantisation* grid = weight.quantisation().get();
    const bool scalesWholeFilters = !grid || grid->scales.size() == 1 || grid->period * shape[0] == weight.count();
    const Tensor turned = weight.restrided(shape, strides).withQuantisation(weight.quantisation());
    return !weight.isRowMajor() && turned.isRowMajor() && scalesWholeFilters ? std::optional(turned) : std::nullopt;
}

/// A depthwise convolution is a product of one row for each channel, which is quicker to sum tap by tap.
void addDepthwise(const Patches& patches, const Array& input, const Tensor& weight, Array& result) {
    constexpr std::int64_t workOfTask = 1 << 18;
    const std::vector<double> taps = weight.values();
    const std::int64_t channels = input.shape[1];
    const std::int64_t planes = input.shape[0] * channels;
    const std::int64_t share = std::max<std::int64_t>(1, workOfTask / (patches.outputSize() * patches.kernelSize()));
    parallelFor((planes + share - 1) / share, [&](std::int64_t task) {
        for (std::int64_t plane = task * share; plane < std::min(planes, (task + 1) * share); ++plane) {
            for (std::int64_t tap = 0; tap < patches.kernelSize(); ++tap)
                patches.addTap(&input.values[plane * patches.inputSize()], tap,
                               taps[plane % channels * patches.kernelSize() + tap],
                               &result.values[plane * patches.outputSize()]);
        }
    });
}

bool isTransposed(const Call& call) {
    return call.flag("transposed") || call.op().starts_with("conv_transpose");
}

Results convolution(const Call& call) {
    Tensor weight = storedReals(call, "weight");
    const int spatial = weight.rank() - 2;
    require(spatial >= 1 && spatial <= 3);
    const std::string_view mode = call.text("padding");
    Convolution how = Convolution::of(mode.empty() ? call : call.with("padding", std::int64_t{0}), spatial);
    for (int i = 0; i < spatial && mode == "same"; ++i)
        how.padding[i] = how.dilation[i] * (std::min(weight.shape()[2 + i], limits::replayElements) - 1) / 2;
    how.groups = call.integer("groups", 1);
    how.transposed = isTransposed(call);
    how.repeatsEdges = call.flag("!edges");
    Array flipped;
    if (call.flag("!flipped")) {
        flipped = toArray(weight);
        const std::int64_t size = elementCount(std::span(flipped.shape).subspan(2));
        require(size > 1);
        for (auto at = flipped.values.begin(); at != flipped.values.end(); at += size) std::reverse(at, at + size);
        weight = viewOf(flipped);
    }
    if (call.tensor("input").rank() == weight.rank())
        return one(how.apply(call.tensor("input"), weight, call.operand("bias", 0), call.shape(), call.rounding));
    Array input = call.tensor("input");
    Shape shape = call.shape();
    input.shape.insert(input.shape.begin(), 1);
    shape.insert(shape.begin(), 1);
    return one(how.apply(input, weight, call.operand("bias", 0), shape, call.rounding));
}

/// Each weight meets each position of the result, or of the input if it is transposed.
double convolutionMacs(const Call& call) {
    const Tensor& weight = call.described("weight");
    require(weight.rank() >= 3 && weight.count() > 0);
    const std::int64_t elements = isTransposed(call) ? call.described("input").count() : elementCount(call.shape());
    return static_cast<double>(elements) * static_cast<double>(weight.count()) / static_cast<double>(weight.shape()[0]);
}

/// The op with a list of integers changed.
Evaluate withList(std::string_view name, void (*change)(Shape&)) {
    return [=](const Call& call) {
        const Shape before = call.integers(name);
        Shape after = before;
        change(after);
        require(after != before);
        return call.with(name, after).run();
    };
}

OpRule convolutionRule(std::string_view names, std::string_view parameters) {
    const auto reverse = [](Shape& list) { std::ranges::reverse(list); };
    return OpRule{names, parameters, convolution}
        .with(Trait::Product)
        .costing(convolutionMacs)
        .mistakenFor("it ignores the dilation", withList("dilation", [](Shape& list) { std::ranges::fill(list, 1); }))
        .mistakenFor("it pads only after the input, not before it",
                     withList("padding", [](Shape& list) { std::ranges::fill(list, 0); }))
        .mistakenFor("it swaps the padding of the height and the width", withList("padding", reverse))
        .mistakenFor("it swaps the strides of the height and the width", withList("stride", reverse))
        .mistakenFor("it swaps the dilations of the height and the width", withList("dilation", reverse))
        .mistakenFor(
            "it pads with the edge's values instead of zeros",
            [](const Call& call) {
                require(!isTransposed(call) &&
                        std::ranges::any_of(call.integers("padding"), [](std::int64_t each) { return each > 0; }));
                return call.with("!edges", true).run();
            })
        .mistakenFor("it applies the kernel flipped", slipping("!flipped"));
}

Array withFirstAxesSwapped(const Array& source) {
    Shape order(source.rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[0], order[1]);
    return permuted(source, order);
}

/// A convolution in which the batch takes the place of the channels, and the stride that of the dilation.
Array weightGradient(Convolution how, const Array& wide, const Array& narrow, Shape shape, const Rounding& rounding) {
    require(wide.shape[1] % how.groups == 0);
    Array input = wide;
    input.shape = {wide.shape[0], how.groups, wide.shape[1] / how.groups,
                   elementCount(std::span(wide.shape).subspan(2))};
    input = permuted(input, {2, 1, 0, 3});
    input.shape = wide.shape;
    input.shape[0] = wide.shape[1] / how.groups;
    input.shape[1] = how.groups * wide.shape[0];
    std::swap(how.stride, how.dilation);
    std::swap(shape[0], shape[1]);
    how.transposed = false;
    const Array kernel = withFirstAxesSwapped(narrow);
    return withFirstAxesSwapped(how.apply(input, viewOf(kernel), Array(Shape{}), shape, rounding));
}

Results convolutionGradients(const Call& call) {
    const Array& gradient = call.tensor("grad_output");
    const Array& input = call.tensor("input");
    const Array& weight = call.tensor("weight");
    const Shape wanted = call.integers("output_mask");
    require(weight.rank() >= 3 && input.rank() == weight.rank() && gradient.rank() == weight.rank() &&
            wanted.size() == 3);
    Convolution how = Convolution::of(call, weight.rank() - 2);
    how.groups = call.integer("groups");
    require(how.groups > 0);
    const bool transposed = call.flag("transposed");
    how.transposed = !transposed;
    Results results;
    for (std::size_t i = 0; i < std::min(call.resultCount(), wanted.size()); ++i) {
        if (wanted[i] == 0) {
            results.push_back(Array(call.shape(i), /*inexact=*/true));
            std::ranges::fill(results.back().noise, INFINITY);
        } else if (i == 0) {
            results.push_back(how.apply(gradient, viewOf(weight), Array(Shape{}), input.shape, call.rounding));
        } else if (i == 1) {
            results.push_back(weightGradient(how, transposed ? gradient : input, transposed ? input : gradient,
                                             weight.shape, call.rounding));
        } else {
            Shape others(gradient.rank() - 1);
            std::iota(others.begin() + 1, others.end(), 2);
            const Rows channels(gradient, others);
            Array& bias = results.emplace_back(blank(call, {channels.count()}));
            for (std::int64_t channel = 0; channel < channels.count(); ++channel) {
                const Rounding::Sum sum = call.rounding.sum(channels[channel]);
                put(bias, channel, sum.value, sum.noise);
            }
        }
    }
    return results;
}

}  // namespace

Convolution Convolution::of(const Call& call, int spatial) {
    return {call.perAxis("stride", spatial, 1), call.perAxis("padding", spatial, 0),
            call.perAxis("dilation", spatial, 1)};
}

Array Convolution::apply(const Array& input, const Tensor& weight, Array bias, const Shape& shape,
                         const Rounding& rounding) const {
    require(input.rank() >= 3 && input.rank() <= 5 && weight.rank() == input.rank() &&
            std::ssize(shape) == input.rank() && std::ssize(stride) == input.rank() - 2 && groups > 0 &&
            shape[0] == input.shape[0]);
    bias.shape = {bias.count()};
    bias.shape.resize(shape.size() - 1, 1);
    Array result = broadcastTo(bias, shape);
    if (result.values.empty() || input.values.empty()) return result;
    const Patches patches(*this, input.shape, weight.shape(), shape);
    const std::int64_t inputs = input.shape[1] / groups;
    const std::int64_t outputs = shape[1] / groups;
    const std::int64_t terms = inputs * patches.kernelSize();
    require(inputs * groups == input.shape[1] && outputs * groups == shape[1] && terms <= limits::replayElements &&
            weight.count() == shape[1] * terms);
    const bool isDepthwise = inputs == 1 && outputs == 1 && terms > 0 && !transposed && !repeatsEdges;
    const bool isAffordable =
        static_cast<double>(result.count()) * static_cast<double>(terms) <= limits::replayMultiplications;
    if (isDepthwise && isAffordable && rounding.kernel == Rounding::Kernel::Ignored) {
        addDepthwise(patches, input, weight, result);
        return result;
    }
    Array turned;
    if (transposed)
        turned = permuted(toArray(weight.reshaped({groups, inputs, outputs, patches.kernelSize()})), {0, 2, 1, 3});
    const std::optional<Tensor> byTap = transposed ? std::nullopt : withChannelsLast(weight);
    const Tensor filters = transposed ? viewOf(turned) : byTap ? *byTap : weight.reshaped({weight.count()});

    const auto readFilter = [&](std::int64_t block, std::int64_t row, std::int64_t first, std::span<double> out) {
        filters.read(((groups == 1 ? 0 : block % groups * outputs) + row) * terms + first, out);
    };
    const auto readPatch = [&](std::int64_t block, std::int64_t term, std::int64_t first, std::span<double> out) {
        const auto period = static_cast<std::uint32_t>(byTap ? inputs : patches.kernelSize());
        const std::uint32_t outer = static_cast<std::uint32_t>(term) / period;
        const std::uint32_t inner = static_cast<std::uint32_t>(term) - outer * period;
        const double* plane = input.values.data() + (block * inputs + (byTap ? inner : outer)) * patches.inputSize();
        patches.gather(plane, byTap ? outer : inner, first, out);
    };
    addProduct({shape[0] * groups, outputs, terms, patches.outputSize(), readFilter, readPatch}, rounding, result);
    return result;
}

OpRules convolutionOps() {
    return {
        convolutionRule("convolution", "input weight bias stride padding dilation transposed output_padding groups"),
        convolutionRule("conv1d conv2d conv3d", "input weight bias stride padding dilation groups")
            .inFamily("convolution"),
        convolutionRule("conv_transpose1d conv_transpose2d conv_transpose3d",
                        "input weight bias stride padding output_padding groups dilation")
            .inFamily("convolution"),
        OpRule{
            "convolution_backward",
            "grad_output input weight bias_sizes stride padding dilation transposed output_padding groups output_mask",
            convolutionGradients}
            .costing([](const Call& call) {
                const Tensor& weight = call.described("weight");
                const Shape wanted = call.integers("output_mask");
                require(weight.rank() >= 3 && weight.count() > 0 && wanted.size() == 3);
                return static_cast<double>(call.described(call.flag("transposed") ? "input" : "grad_output").count()) *
                       static_cast<double>(weight.count()) / static_cast<double>(weight.shape()[0]) *
                       static_cast<double>(wanted[0] + wanted[1]);
            }),
    };
}

}  // namespace etscope
