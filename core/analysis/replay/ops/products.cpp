#include <algorithm>
#include <array>

#include "core/analysis/replay/ops/matmul.h"
#include "core/analysis/replay/ops/ops.h"
#include "core/base/error.h"
#include "core/base/limits.h"

namespace etscope {
namespace {

/// An array of `shape` that holds the bias, ready for products of `terms` terms to be added.
Array startSums(const Array& bias, const Shape& shape, std::int64_t terms) {
    Array result = broadcastTo(bias, shape);
    if (static_cast<double>(result.count()) * static_cast<double>(terms) > limits::replayMultiplications)
        fail("it is too large to replay");
    result.noise.assign(result.values.size(), 0);
    return result;
}

/// Sums that drift do so in one direction.
Results finishSums(Array result, double drifting) {
    result.independent = drifting < static_cast<double>(result.count()) / 4;
    return one(std::move(result));
}

/// beta x bias + alpha x left x right, with any leading axes as a batch.
Results multiply(const Call& call, const Array& left, const Array& right, Array bias) {
    require(left.rank() >= 2 && left.rank() == right.rank());
    const int rank = left.rank();
    MatrixProduct product{
        nullptr, nullptr, left.shape[rank - 2], left.shape[rank - 1], right.shape[rank - 1], call.number("alpha", 1)};
    require(product.inner == right.shape[rank - 2] &&
            std::equal(left.shape.begin(), left.shape.end() - 2, right.shape.begin()));
    const double beta = call.number("beta", 1);
    for (double& value : bias.values) value = beta == 0 ? 0 : beta * value;
    Shape shape = left.shape;
    shape.back() = product.columns;
    Array result = startSums(bias, shape, product.inner);
    const std::int64_t size = product.rows * product.columns;
    double drifting = 0;
    for (std::int64_t batch = 0; batch * size < result.count(); ++batch) {
        product.left = left.values.data() + batch * product.rows * product.inner;
        product.right = right.values.data() + batch * product.inner * product.columns;
        drifting += addProduct(product, call.rounding, &result.values[batch * size], &result.noise[batch * size],
                               product.columns);
    }
    return finishSums(std::move(result), drifting);
}

Results linear(const Call& call) {
    Array input = call.tensor("input");
    const Array& weight = call.tensor("weight");
    require(weight.rank() == 2 && input.rank() >= 1 && input.shape.back() > 0);
    input.shape = {input.count() / input.shape.back(), input.shape.back()};
    return multiply(call, input, permuted(weight, {1, 0}), call.operand("bias", 0));
}

/// Lays out the input elements under each kernel position, for one to three spatial axes.
class Patches {
public:
    Patches(const Call& call, const Shape& input, const Shape& kernel, const Shape& output) {
        const int spatial = static_cast<int>(input.size()) - 2;
        const Shape stride = call.perAxis("stride", spatial, 1);
        const Shape padding = call.perAxis("padding", spatial, 0);
        const Shape dilation = call.perAxis("dilation", spatial, 1);
        const bool transposed = call.flag("transposed");
        for (int i = 0; i < spatial; ++i) {
            Axis& axis = axes_[3 - spatial + i];
            axis = {input[2 + i], kernel[2 + i], output[2 + i], {}};
            require(stride[i] > 0 && axis.kernel * axis.output <= limits::replayElements);
            for (std::int64_t k = 0; k < axis.kernel; ++k) {
                for (std::int64_t o = 0; o < axis.output; ++o) {
                    const std::int64_t scaled = o + padding[i] - k * dilation[i];
                    const std::int64_t from = !transposed               ? o * stride[i] - padding[i] + k * dilation[i]
                                              : scaled % stride[i] == 0 ? scaled / stride[i]
                                                                        : -1;
                    axis.sources.push_back(from < axis.input ? from : -1);
                }
            }
        }
    }

    std::int64_t inputSize() const { return axes_[0].input * axes_[1].input * axes_[2].input; }
    std::int64_t kernelSize() const { return axes_[0].kernel * axes_[1].kernel * axes_[2].kernel; }
    std::int64_t lineCount() const { return axes_[0].output * axes_[1].output; }
    std::int64_t lineLength() const { return axes_[2].output; }

    /// Writes one row per kernel position, covering `lines` lines of the output from `first`.
    double* gather(const double* plane, std::int64_t first, std::int64_t lines, double* out) const {
        const auto& [depth, height, width] = axes_;
        for (std::int64_t k = 0; k < kernelSize(); ++k) {
            const std::int64_t* columns = &width.sources[k % width.kernel * width.output];
            for (std::int64_t line = first; line < first + lines; ++line) {
                const std::int64_t z =
                    depth.sources[k / (width.kernel * height.kernel) * depth.output + line / height.output];
                const std::int64_t y =
                    height.sources[k / width.kernel % height.kernel * height.output + line % height.output];
                const std::int64_t row = (z * height.input + y) * width.input;
                for (std::int64_t x = 0; x < width.output; ++x)
                    *out++ = z < 0 || y < 0 || columns[x] < 0 ? 0 : plane[row + columns[x]];
            }
        }
        return out;
    }

private:
    struct Axis {
        std::int64_t input = 1;
        std::int64_t kernel = 1;
        std::int64_t output = 1;
        std::vector<std::int64_t> sources = {0};  ///< by kernel position and output position; negative in the padding
    };
    std::array<Axis, 3> axes_;
};

Results convolution(const Call& call) {
    const Array& input = call.tensor("input");
    Array weight = call.tensor("weight");
    const Shape& shape = call.shape();
    const std::int64_t groups = call.integer("groups", 1);
    require(input.rank() >= 3 && input.rank() <= 5 && weight.rank() == input.rank() &&
            std::ssize(shape) == input.rank() && groups > 0 && weight.count() > 0);
    const Patches patches(call, input.shape, weight.shape, shape);
    const std::int64_t inputs = input.shape[1] / groups;
    const std::int64_t outputs = shape[1] / groups;
    const std::int64_t terms = inputs * patches.kernelSize();
    require(inputs * groups == input.shape[1] && outputs * groups == shape[1] && weight.count() == shape[1] * terms &&
            shape[0] == input.shape[0]);
    if (call.flag("transposed")) {
        weight.shape = {groups, inputs, outputs, patches.kernelSize()};
        weight = permuted(weight, {0, 2, 1, 3});
    }
    Array bias = call.operand("bias", 0);
    bias.shape.resize(shape.size() - 1, 1);
    Array result = startSums(bias, shape, terms);
    if (result.values.empty()) return one(std::move(result));

    const std::int64_t planeSize = patches.lineCount() * patches.lineLength();
    const std::int64_t linesAtOnce = std::clamp<std::int64_t>(512 / patches.lineLength(), 1, patches.lineCount());
    Array columns(Shape{terms, linesAtOnce, patches.lineLength()});
    double drifting = 0;
    for (std::int64_t block = 0; block < shape[0] * groups; ++block) {
        for (std::int64_t line = 0; line < patches.lineCount(); line += linesAtOnce) {
            const std::int64_t lines = std::min(linesAtOnce, patches.lineCount() - line);
            double* next = columns.values.data();
            for (std::int64_t channel = 0; channel < inputs; ++channel) {
                next = patches.gather(input.values.data() + (block * inputs + channel) * patches.inputSize(), line,
                                      lines, next);
            }
            const std::int64_t at = block * outputs * planeSize + line * patches.lineLength();
            drifting += addProduct({&weight.values[block % groups * outputs * terms], columns.values.data(), outputs,
                                    terms, lines * patches.lineLength()},
                                   call.rounding, &result.values[at], &result.noise[at], planeSize);
        }
    }
    return finishSums(std::move(result), drifting);
}

}  // namespace

OpRules productOps() {
    return {
        {"convolution", "input weight bias stride padding dilation transposed output_padding groups", convolution},
        {"linear", "input weight bias", linear},
        {"mm bmm", "self mat2",
         [](const Call& c) { return multiply(c, c.tensor("self"), c.tensor("mat2"), Array(Shape{})); }},
        {"addmm", "self mat1 mat2 beta alpha",
         [](const Call& c) { return multiply(c, c.tensor("mat1"), c.tensor("mat2"), c.tensor("self")); }},
        {"baddbmm", "self batch1 batch2 beta alpha",
         [](const Call& c) { return multiply(c, c.tensor("batch1"), c.tensor("batch2"), c.tensor("self")); }},
    };
}

}  // namespace etscope
