#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "core/base/ids.h"
#include "core/formats/executorch/literal.h"
#include "core/ops/array.h"
#include "core/ops/op_table.h"
#include "core/ops/rounding.h"

namespace etscope {

/// One argument of an op.
struct Argument {
    std::string name;  ///< empty where the arguments are all there, in the order of the signature
    Literal literal;
    std::vector<ValueId> values;  ///< one tensor, or a list, which may hold None
    bool isList = false;
    int scalar = -1;  ///< for a literal that each run computes: its place in Graph::scalars
};

/// An op with its arguments, wherever it runs.
struct Operation {
    std::string name;  ///< "aten::add.out"
    std::string op;    ///< its base name
    const OpRule* rule = &ruleOf({});
    std::vector<Argument> arguments;
    std::vector<ValueId> outputs;

    bool is(Trait any) const { return rule->is(any); }
    /// The argument for a parameter of its rule, or null if it was left out.
    const Argument* argument(std::string_view parameter) const;
};

/// Where a Call gets its tensors.
class Operands {
public:
    virtual ~Operands() = default;

    /// Its dtype and shape, and what was logged or stored for it, if anything.
    virtual const Tensor& described(ValueId value) const = 0;
    virtual const Literal& literal(const Argument& argument) const = 0;
    /// These two throw an Error if the value is not known.
    virtual const Array& array(ValueId value) const = 0;
    virtual Tensor stored(ValueId value) const = 0;
    /// A value's elements, for the op at hand to keep. They are a copy, unless nothing else will read the value.
    virtual Array spent(ValueId value) const { return array(value); }
};

/// What an op sees of one node: its arguments by name, and the shapes and dtypes of its results.
/// Each accessor throws an Error that says why the op cannot be replayed.
class Call {
public:
    /// `asLogged` if the results that were logged came from these very inputs.
    Call(const Operation& node, const Operands& operands, const Rounding& allowed, bool asLogged = false);

    Rounding rounding;

    /// What the op's own rule gives.
    Results run() const { return node_.rule->run(*this); }
    /// This call with another value for one argument, in place of a scalar or a tensor.
    Call with(std::string_view name, Literal value) const;
    /// This call with other elements for a tensor. `replacement` must outlive the call.
    Call with(ValueId value, const Array& replacement) const;
    Call with(const Rounding& allowed) const;

    std::string_view op() const { return node_.op; }
    /// Whether an argument is given, and is not None.
    bool has(std::string_view name) const;
    const Array& tensor(std::string_view name) const;
    /// A tensor argument for the op to change and hand on, which often saves a copy. The op must not read it again.
    Array spent(std::string_view name) const;
    /// A tensor argument as it is stored, to be read in blocks: a weight may be too large to decode whole.
    Tensor stored(std::string_view name) const;
    /// The dtype, shape and strides of a tensor argument. It may have no data.
    const Tensor& described(std::string_view name) const;
    /// The shapes of a list of tensors, or with no name, of every tensor among the arguments.
    std::vector<Shape> shapesOf(std::string_view name = {}) const;
    /// A tensor, or a scalar as a 0-dim one.
    Array operand(std::string_view name) const;
    Array operand(std::string_view name, double fallback) const;
    /// An argument that is a list of tensors. Null stands for None.
    std::vector<const Array*> tensors(std::string_view name) const;
    /// The dtype of a tensor argument; none for a scalar.
    std::optional<DType> dtypeOf(std::string_view name) const;
    /// For a scalar, the dtype that PyTorch gives to a Python number of its kind.
    DType operandDtype(std::string_view name) const;
    /// The length of a list of tensors, counting each None.
    std::size_t lengthOf(std::string_view name) const;
    std::vector<DType> dtypesOf(std::string_view name) const;
    double number(std::string_view name, std::optional<double> fallback = {}) const;
    std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
    bool flag(std::string_view name, bool fallback = false) const { return number(name, fallback) != 0; }
    std::string_view text(std::string_view name) const;
    /// Empty for None. A lone integer is a list of one.
    Shape integers(std::string_view name) const;
    /// A list with one entry for each of `count` axes; a shorter one is repeated.
    Shape perAxis(std::string_view name, int count, std::int64_t fallback) const;
    std::vector<double> numbers(std::string_view name) const;
    /// An axis of a tensor of `rank`, counted from the front.
    int axis(std::string_view name, int rank, std::optional<std::int64_t> fallback = {}) const;

    std::size_t resultCount() const { return node_.outputs.size(); }
    const Shape& shape(std::size_t result = 0) const;
    DType dtype(std::size_t result = 0) const;
    /// What the kernel itself gave for a result, if it was given these very inputs and that was logged; else null.
    const Tensor* logged(std::size_t result) const;

private:
    const Literal& literal(std::string_view name) const;

    ValueId valueOf(std::string_view name) const;
    const Array& arrayOf(ValueId value) const;

    const Operation& node_;
    const Operands& operands_;
    bool asLogged_;
    std::vector<std::pair<std::string_view, Literal>> changed_;
    std::pair<ValueId, const Array*> replaced_;
};

int normalAxis(std::int64_t axis, int rank);
/// Throws an Error unless the arguments fit together.
void require(bool condition);

/// One result, without the copy that a braced list would make.
inline Results one(Array result) {
    Results results;
    results.push_back(std::move(result));
    return results;
}

}  // namespace etscope
