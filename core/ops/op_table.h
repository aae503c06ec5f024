#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "core/ops/array.h"

// All that etscope knows of each op. The rows are in families/. Nothing else tests an op's name.
namespace etscope {

class Call;

/// An op's results in order. It may leave out trailing ones that it does not compute.
using Results = std::vector<Array>;
using Evaluate = std::function<Results(const Call&)>;

// In a namespace of its own, so that its operator does not hide those of Qt's flags.
namespace traits {

enum class Trait : std::uint32_t {
    Random = 1U << 0U,  ///< it has no single right result
    Copies = 1U << 1U,  ///< it only moves or converts data
    KeepsValues =
        1U << 2U,         ///< if its result has as many elements as its first input, they are the same, up to rounding
    Reshapes = 1U << 3U,  ///< where sizes are fixed, a program has no instruction for it
    Casts = 1U << 4U,
    Quantises = 1U << 5U,
    Dequantises = 1U << 6U,
    ChoosesScale = 1U << 7U,
    BatchNorm = 1U << 8U,
    Product = 1U << 9U,       ///< a convolution or a product of matrices
    Clamps = 1U << 10U,       ///< an activation that backends fuse into the op before it
    Fills = 1U << 11U,        ///< an infinity in its result was put there on purpose
    NoOutput = 1U << 12U,     ///< what it logs means nothing; its result is the argument that it writes
    Elementwise = 1U << 13U,  ///< each element of its result comes from the same place in its inputs
    MakesNan = 1U << 14U,     ///< a careless kernel can give a NaN for finite inputs
    Joins = 1U << 15U,        ///< its result is its inputs, side by side
    Softmax = 1U << 16U,      ///< only the largest values of each row count
    KeepsNan = 1U << 17U,     ///< every kernel hands on a NaN that it reads
    Picks = 1U << 18U,        ///< each element of its result is one of its input's
};

constexpr Trait operator|(Trait a, Trait b) {
    return static_cast<Trait>(static_cast<std::uint32_t>(a) | static_cast<std::uint32_t>(b));
}

}  // namespace traits

using traits::Trait;

/// A near relative that real kernels compute by mistake.
struct Variant {
    std::string_view clause;  ///< "it uses the tanh form of GELU"
    Evaluate run;             ///< throws an Error where it does not apply
};

struct OpRule {
    /// Separated by spaces: base names, or names with an overload. One without a namespace is ATen's.
    std::string_view names;
    std::string_view parameters;  ///< as in PyTorch's schema, in order, separated by spaces
    Evaluate run;                 ///< empty if it cannot be replayed
    Trait traits{};
    std::string_view family;  ///< shared by the ops that lowering turns into each other
    /// The parameters whose tensors it changes in place. Their new values follow its other results.
    std::string_view writes;
    std::vector<Variant> variants;
    /// Its multiply-adds, from shapes alone. If empty, it takes one step for each element.
    std::function<double(const Call&)> macs;
    /// Its one result as a view of a stored tensor, where that is possible. This keeps weights in their own dtype.
    std::function<std::optional<Tensor>(const Call&)> view;

    /// The shapes of its results, from those of its arguments. The last one stands for any further results. Empty if
    /// that is not known. families/shapes.cpp has these, for the ops that a compiled graph can hold, and for kernels
    /// that take their shape from their result.
    std::function<std::vector<Shape>(const Call&)> shapes;

    /// Whether the op has any of these traits.
    bool is(Trait any) const { return (static_cast<std::uint32_t>(traits) & static_cast<std::uint32_t>(any)) != 0; }

    // For writing rows.
    OpRule with(Trait more) &&;
    OpRule inFamily(std::string_view name) &&;
    OpRule writing(std::string_view parameter) &&;
    OpRule mistakenFor(std::string_view clause, Evaluate variant) &&;
    OpRule costing(std::function<double(const Call&)> count) &&;
    OpRule viewing(std::function<std::optional<Tensor>(const Call&)> make) &&;
};

/// The row for an operator's name, as a dump, a program or a record spells it. An unknown op has an empty row.
const OpRule& ruleOf(std::string_view name);
/// Whether an op with that second tensor only scales and shifts each channel: a batch norm, or the convolution of one
/// tap that XNNPACK makes of it.
bool actsAsBatchNorm(const OpRule& rule, const Tensor& second);
/// The names of the ops that can be replayed.
std::vector<std::string_view> knownOps();

}  // namespace etscope
