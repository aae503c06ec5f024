#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "core/analysis/graph/graph.h"
#include "core/analysis/replay/array.h"
#include "core/analysis/replay/rounding.h"

namespace etscope {

class Call;

/// An op's results in order. It may leave out trailing ones that it does not compute.
using Results = std::vector<Array>;

/// One row of the table of ops that replay knows.
struct OpRule {
    std::string_view names;       ///< base names, or names with an overload, separated by spaces
    std::string_view parameters;  ///< as in PyTorch's schema, in order, separated by spaces
    std::function<Results(const Call&)> run;
};

/// The rule for an operator's full name, or null.
const OpRule* findRule(std::string_view name);
std::vector<std::string_view> knownOps();
/// A node's argument for a parameter of its rule, or null if it was left out.
const Argument* findArgument(const Node& node, const OpRule& rule, std::string_view parameter);

/// What an op sees of one node: its arguments by name, and the shapes and dtypes of its results.
/// Each accessor throws an Error that says why the op cannot be replayed.
class Call {
public:
    using Lookup = std::function<const Array&(int value)>;

    Call(const Graph& graph, const Node& node, const OpRule& rule, Lookup lookup, DType precision, bool asLogged);

    const Rounding rounding;

    std::string_view op() const { return node_.op; }
    /// False for None.
    bool has(std::string_view name) const;
    const Array& tensor(std::string_view name) const;
    /// A tensor, or a scalar as a 0-dim one.
    Array operand(std::string_view name) const;
    Array operand(std::string_view name, double fallback) const;
    /// Null stands for None.
    std::vector<const Array*> tensors(std::string_view name) const;
    /// The dtype of a tensor argument; none for a scalar.
    std::optional<DType> dtypeOf(std::string_view name) const;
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

    const Graph& graph_;
    const Node& node_;
    const OpRule& rule_;
    Lookup lookup_;
    bool asLogged_;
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
