#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/ops/call.h"

// The families of ops. To add an op, add a row to its family's table and a case to tests/tools/op_cases.py.
// An op gives the noise of its own steps only: that of rounding the result to its dtype is added for it.
namespace etscope {

using OpRules = std::vector<OpRule>;

std::vector<OpRules> allFamilies();

OpRules productOps();
OpRules convolutionOps();
OpRules attentionOps();
OpRules elementwiseOps();
OpRules activationOps();
OpRules normOps();
OpRules poolingOps();
OpRules resamplingOps();
OpRules reductionOps();
OpRules orderingOps();
OpRules indexingOps();
OpRules movementOps();
OpRules fillingOps();
OpRules signalOps();
OpRules quantisationOps();
OpRules packedOps();
OpRules cortexMOps();
OpRules vulkanOps();

/// Gives a row its way to work out the shapes of its results, if there is one.
void addShapes(OpRule& rule);

inline bool wantsNoise(const Call& call) {
    return call.rounding.kernel != Rounding::Kernel::Ignored;
}

/// Zeros, with room for their noise if that is wanted.
inline Array blank(const Call& call, Shape shape) {
    return Array(std::move(shape), wantsNoise(call));
}

inline void put(Array& result, std::int64_t at, double value, double noise) {
    result.values[at] = value;
    if (!result.noise.empty()) result.noise[at] = noise;
}

/// Marks an element as having no single right value.
void leaveOpen(Array& result, std::int64_t at);

/// Axis i of the result is axis order[i] of the tensor. Nothing if its scales cannot follow.
std::optional<Tensor> permutedView(const Tensor& tensor, const Shape& order);
/// The tensor repeated to fill a shape, without a copy. It must not be quantised.
Tensor broadcastView(const Tensor& tensor, const Shape& shape);
/// As Call::stored(), for ops that take no complex numbers.
Tensor storedReals(const Call& call, std::string_view name);

/// A whole number brought into the range of an integer dtype, modulo its size.
double wrapped(double value, DType dtype);
/// Converts to an integer dtype or to bool as PyTorch does. Where C++ leaves the result undefined, it is NaN.
/// Values for a float dtype are left as they are.
void convert(Array& array, bool fromFloat, DType to);

// Ways to write a variant. Each throws an Error where it would change nothing.

/// The op with `value` for an argument whose default is `fallback`.
Evaluate withNumber(std::string_view name, double value, double fallback);
/// The op with the opposite of a flag.
Evaluate withOpposite(std::string_view name, bool fallback = false);
/// The op in the mode `to`, if it is in the mode `from`. No mode is the same as "none".
Evaluate withMode(std::string_view name, std::string_view from, std::string_view to);
/// The op with a flag that is in no schema, and which its function tests with Call::flag().
Evaluate slipping(std::string_view flag);
/// Adds the variants that take integers through float32 and through int32.
OpRule withNarrowIntegers(OpRule rule);
/// Narrows the values of an integer operand under a variant of withNarrowIntegers(). Returns false if none is in force.
bool narrowsIntegers(const Call& call, Array* operand = nullptr);

/// A tensor with some axes moved last, so that it reads as rows. The tensor must outlive it.
class Rows {
public:
    /// No axes means all of them.
    Rows(const Array& source, const Shape& axes);
    Rows(const Rows&) = delete;

    std::int64_t count() const { return count_; }
    std::int64_t length() const { return length_; }
    std::span<const double> operator[](std::int64_t row) const {
        return std::span(rows_->values).subspan(row * length_, length_);
    }
    /// The shape of an array that is laid out as the rows are. With one axis moved, its length may change.
    Shape shape(std::optional<std::int64_t> length = {}) const;
    /// Moves the axes of such an array back.
    Array restore(Array rows) const;

private:
    Shape order_;
    Array moved_;
    const Array* rows_;
    std::int64_t count_ = 1;
    std::int64_t length_ = 1;
};

/// A tensor of `shape`, with `sourceOf(axis, index)` as the source's index along each axis. Outside it, `fill` is used.
Array remapped(const Array& source, const Shape& shape, const std::function<std::int64_t(int, std::int64_t)>& sourceOf,
               double fill = 0);

/// Adds each term to the element of `result` at its place, in order, with the noise of those sums.
void accumulate(Array& result, std::span<const double> places, std::span<const double> terms, const Rounding& rounding);

/// The softmax of a row, or its logarithm, with its noise unless `noise` is null.
void softmaxRow(std::span<const double> row, bool logarithm, const Rounding& rounding, double* values, double* noise);

/// The number of axes that a pool slides along: the digit in its name, as in "max_pool2d".
int axesInName(std::string_view op);

}  // namespace etscope
