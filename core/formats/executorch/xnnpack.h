#pragma once

#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "core/formats/executorch/delegate_blob.h"
#include "core/tensor/tensor.h"

namespace etscope {

/// A tensor of the graph that ExecuTorch hands to XNNPACK.
struct XnnpackValue {
    enum class Scaling : std::uint8_t { None, ByTensor, ByChannel, ByGroup, ByRow };

    std::optional<DType> dtype;  ///< none for a code that is not known
    bool fourBits = false;
    Shape shape;                   ///< in the order of memory, with the upper bound for a size that each run chooses
    std::optional<BlobData> data;  ///< of a constant
    std::optional<std::uint32_t> argument;  ///< its place among those of the delegate call
    bool isOutput = false;

    Scaling scaling = Scaling::None;
    std::vector<double> scales;
    std::optional<BlobData> storedScales;  ///< in their place: float32, or for groups bfloat16
    std::int64_t zeroPoint = 0;
    std::int64_t axis = 0;
    std::int64_t span = 0;  ///< the elements of a group, or the axes of a row
};

struct XnnpackNode {
    int code = 0;
    std::string_view kind;  ///< empty if the code is not known
    /// What its events may be called, in lower case and without spaces: the usual name, then those of the operators
    /// that XNNPACK may run in its place. Separated by spaces.
    std::string_view events;
    std::int64_t handle = 0;                     ///< the debug handle of the op that it came from
    std::optional<std::array<double, 2>> clamp;  ///< the limits of its result
    std::map<std::string_view, Shape> fields;

    /// Each throws an Error if its kind has no such field.
    const Shape& list(std::string_view field) const;
    std::int64_t word(std::string_view field) const { return list(field)[0]; }
    double real(std::string_view field) const;
    /// The ids of the values that it reads, or of those that it writes.
    Shape inputs() const;
    Shape outputs() const;
};

struct XnnpackGraph {
    /// Stands for an operand that is left out.
    static constexpr std::int64_t noValue = UINT32_MAX;
    /// The magic of its blob's header.
    static constexpr std::string_view magic = "XH00";
    /// A value with one of these is an argument of the call.
    static constexpr std::uint32_t inputFlag = 1;
    static constexpr std::uint32_t outputFlag = 2;
    /// The runtime refuses a graph with more arguments.
    static constexpr std::size_t mostArguments = 4096;

    std::map<std::int64_t, XnnpackValue> values;  ///< by id
    std::vector<XnnpackNode> nodes;               ///< in order
};

/// Reads an XNNPACK delegate's blob, which the result views. Throws an Error that gives the cause.
XnnpackGraph readXnnpackGraph(Bytes blob);

}  // namespace etscope
