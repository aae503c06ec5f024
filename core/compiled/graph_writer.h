#pragma once

#include <functional>
#include <map>
#include <unordered_set>

#include "core/compiled/compiled_partition.h"
#include "core/formats/executorch/delegate_blob.h"
#include "core/formats/executorch/program.h"

// What the lifting of every backend's graph shares.
namespace etscope {

/// What all compiled graphs of one method draw on.
struct LiftContext {
    const Method& plan;
    std::shared_ptr<const void> owner;                    ///< of the blobs
    std::function<Tensor(const std::string&)> namedData;  ///< gives a tensor with no data for a key that no file has

    std::map<std::string, int, std::less<>> opCounts;
    std::map<const std::uint8_t*, std::string> weightNames;
    std::size_t items = 0;

    /// Counts ops and tensors towards their limit. Throws an Error beyond it.
    void spend(std::size_t count);
};

/// A tensor of the graph that is being written. An empty name is None.
struct TensorName {
    std::string text;

    explicit operator bool() const { return !text.empty(); }
};

/// An op's argument. Unless it is named, it takes the name that the op table has for its position.
struct Operand : ExportArgument {
    // NOLINTBEGIN(*-explicit-*): a call lists these as it would in Python
    Operand() = default;
    Operand(const TensorName& tensor);
    Operand(const std::vector<TensorName>& list);
    Operand(Literal value) { literal = std::move(value); }
    Operand(std::int64_t value) : Operand(Literal(value)) {}
    Operand(int value) : Operand(std::int64_t{value}) {}
    Operand(double value) : Operand(Literal(value)) {}
    Operand(bool value) : Operand(Literal(value)) {}
    Operand(const char* value) : Operand(Literal(std::string(value))) {}
    Operand(Shape value) : Operand(Literal(std::move(value))) {}
    // NOLINTEND(*-explicit-*)

    Operand named(std::string parameter) &&;
};

/// real = (stored - zero) x scale.
struct Grid {
    double scale = 1;
    std::int64_t zero = 0;

    bool operator==(const Grid&) const = default;
};

/// Writes a CompiledPartition op by op. Each function throws an Error if what it is given does not fit together.
class GraphWriter {
public:
    explicit GraphWriter(LiftContext& context) : context_(context) {}

    CompiledPartition partition;
    std::int64_t handle = 0;  ///< for the ops that follow
    bool respells = false;    ///< for the ops that follow: see ExportNode::respelled

    const Tensor& described(const TensorName& tensor) const;
    bool isConstant(const TensorName& tensor) const { return constants_.contains(tensor.text); }
    /// The op that gives a tensor, or -1.
    int producerOf(const TensorName& tensor) const;
    /// `layout` over the bytes of a weight. It has no data if they are missing or too few.
    Tensor stored(const Tensor& layout, const BlobData& data) const;

    /// Adds the call's next input. For a number, the name is its symbol.
    TensorName addInput(int value);
    TensorName addConstant(Tensor tensor);
    /// Notes that one tensor is written over another. A constant is then a buffer, which keeps that for the next run.
    void noteOverwritten(const TensorName& before, const TensorName& after);
    TensorName add(std::string op, std::vector<Operand> operands, Tensor result);
    std::vector<TensorName> addWithResults(std::string op, std::vector<Operand> operands, std::vector<Tensor> results);
    /// An op that gives a number. Returns its symbol.
    std::string addNumber(std::string op, std::vector<Operand> operands);
    /// Gives an op that is already there one more argument, or one more result.
    void extend(int node, Operand operand);
    TensorName extendResults(int node, Tensor result);
    /// Adds the call's next output.
    void addOutput(TensorName tensor, int value);

    /// A constant is only viewed in another way, and takes no op.
    TensorName permute(const TensorName& tensor, const Shape& order);
    TensorName reshape(const TensorName& tensor, const Shape& shape);
    TensorName clamp(const TensorName& tensor, double low, double high);

    TensorName quantise(const TensorName& reals, Grid grid, DType dtype = DType::Int8);
    TensorName dequantise(const TensorName& integers, Grid grid, DType dtype = DType::Float32);
    TensorName dequantiseChannels(const Tensor& integers, const Tensor& scales, std::int64_t axis);
    /// Each row of the matrix has a row of scales, one for every `size` elements.
    TensorName dequantiseGroups(const Tensor& integers, const Tensor& scales, std::int64_t size);
    /// Rounds each row to int8 and back, with a scale and a zero point of its own.
    TensorName roundRows(const TensorName& reals, const TensorName& scales, const TensorName& zeros);
    /// Rounds each run of the last `axes` to int8 and back, with a scale and a zero point that cover its range.
    TensorName roundDynamically(const TensorName& reals, std::int64_t axes);

    /// Names the weights after the ops that use them.
    CompiledPartition finish();

private:
    TensorName addTensor(Tensor tensor);
    void nameWeights();

    LiftContext& context_;
    std::unordered_map<std::string, int> producers_;
    std::unordered_set<std::string> constants_;              ///< with all that depends on constants alone
    std::unordered_map<std::string, std::string> bufferOf_;  ///< by each tensor that one has become
    std::unordered_set<std::string> returned_;
};

/// Each lifts the blob of a delegate call, and tells the call how many of its arguments are outputs.
/// Throws an Error that gives the cause.
CompiledPartition liftXnnpack(Bytes blob, Instruction& call, LiftContext& context);
CompiledPartition liftVulkan(Bytes blob, Instruction& call, LiftContext& context);

}  // namespace etscope
