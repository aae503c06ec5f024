#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/base/bytes.h"
#include "core/formats/executorch/source.h"
#include "core/formats/executorch/tensor_data.h"
#include "core/tensor/tensor.h"

namespace etscope {

/// One entry of a method's table of values. Instructions refer to these by index: the value id.
struct ProgramValue {
    enum class Kind : std::uint8_t {
        None,
        Int,
        Bool,
        Double,
        String,
        Tensor,
        IntList,
        DoubleList,
        BoolList,
        TensorList
    };
    enum class Storage : std::uint8_t {
        Unplanned,  ///< supplied at run time
        Planned,    ///< in an arena
        Constant,
        External,  ///< a constant in a .ptd, under `text`
    };
    enum class Sizes : std::uint8_t { Fixed, UpperBound, Unbounded };

    Kind kind = Kind::None;
    Storage storage = Storage::Unplanned;
    Sizes sizes = Sizes::Fixed;
    double real = 0;
    std::int64_t integer = 0;   ///< of an Int or a Bool
    std::string text;           ///< a String, or a tensor's name
    std::vector<int> ids;       ///< of an IntList or a TensorList; -1 is None
    std::vector<double> items;  ///< of a DoubleList or a BoolList
    Tensor tensor;              ///< has data if it is a constant, or state with an initial value
    std::uint32_t arena = 0;
    std::uint64_t offset = 0;

    bool isConstant() const { return storage == Storage::Constant || storage == Storage::External; }
    std::pair<std::uint32_t, std::uint64_t> address() const { return {arena, offset}; }
};

enum class OpKind : std::uint8_t { Kernel, Delegate, Move, Jump, Free };

struct Instruction {
    OpKind kind = OpKind::Kernel;
    std::string name;                ///< "aten::add.out", or a backend's id
    std::vector<int> inputs;         ///< value ids, in the order of the signature, without the out arguments
    std::vector<int> outputs;        ///< value ids, with lists expanded
    bool inPlace = false;            ///< it also overwrites its first input
    bool returnsList = false;        ///< its outputs are one list, which the runtime logs as one value
    int delegate = -1;               ///< index into Method::delegates
    std::uint64_t scratchBytes = 0;  ///< that are planned for a delegate call to work in
    Source source;                   ///< only if the program was exported with stack traces

    /// A delegate's arguments are its inputs, then its outputs, with no mark between them.
    void setOutputCount(std::size_t count);
};

struct Delegate {
    std::string backend;
    Bytes blob;                                                     ///< empty if it lies beyond the end of the file
    std::vector<std::pair<std::string, std::string>> compileSpecs;  ///< the values are raw bytes
};

struct Method {
    std::string name;
    std::vector<ProgramValue> values;
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<Instruction> instructions;
    std::vector<Delegate> delegates;
    std::vector<std::int64_t> arenaBytes;  ///< indexed by ProgramValue::arena

    std::uint64_t plannedBytes() const;
    /// Whether it has branches or loops, so that only a dump says which instructions ran.
    bool hasControlFlow() const;
    /// The ids of its delegates' backends, each once, in the order of their first use.
    std::vector<std::string> backends() const;
    /// `ids` with each list replaced by its items.
    std::vector<int> expanded(const std::vector<int>& ids) const;
};

/// Where the header of a program with segments has its fields.
struct ProgramHeader {
    static constexpr std::string_view magic = "eh00";
    static constexpr std::size_t magicAt = 8;
    static constexpr std::size_t lengthAt = 12;
    static constexpr std::size_t tablesSizeAt = 16;
    static constexpr std::size_t segmentsAt = 24;
    static constexpr std::size_t segmentsSizeAt = 32;
    /// Its length counts from the magic. Before ExecuTorch 1.0 it lacks the last field.
    static constexpr std::uint32_t shortest = 24;
    static constexpr std::uint32_t longest = 32;
};

struct Program {
    static constexpr std::uint32_t stateArena = 2;

    std::shared_ptr<const void> owner;  ///< of the delegates' blobs
    Bytes bytes;                        ///< the whole .pte
    Bytes tables;                       ///< its start, up to the segments
    std::vector<Method> methods;
    NamedTensors named;            ///< the bytes that compiled graphs ask for by key; none if the file ends before them
    bool inlineConstants = false;  ///< it has the form of before ExecuTorch 0.7, with no segment for its constants
    int missingConstants = 0;      ///< whose bytes lie beyond the end of the file

    /// Whether it was exported with share_mutable_buffers, so that its methods have their buffers in one arena.
    bool sharesState() const;
};

bool looksLikeProgram(Bytes bytes);
/// Reads a .pte of any release; every value id in the result is valid. How many of a delegate's arguments are outputs
/// is inferred. Constants view `bytes`, which `owner` keeps alive. Throws an Error that gives the cause.
Program readProgram(Bytes bytes, const std::shared_ptr<const void>& owner);

}  // namespace etscope
