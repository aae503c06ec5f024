#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/analysis/replay/ops/ops.h"

namespace etscope {

Rows::Rows(const Array& source, const Shape& axes) {
    std::vector<bool> moved(source.rank(), axes.empty());
    for (const std::int64_t axis : axes) {
        if (source.rank() > 0) moved[normalAxis(axis, source.rank())] = true;
    }
    for (const bool last : {false, true}) {
        for (int axis = 0; axis < source.rank(); ++axis) {
            if (moved[axis] != last) continue;
            order_.push_back(axis);
            (last ? length_ : count_) *= source.shape[axis];
        }
    }
    moved_ = permuted(source, order_);
}

Array Rows::restore(const Array& rows) const {
    Shape inverse(order_.size());
    for (std::size_t i = 0; i < order_.size(); ++i) inverse[order_[i]] = static_cast<std::int64_t>(i);
    return permuted(rows, inverse);
}

namespace {

using Row = std::span<const double>;
using Reducer = Rounding::Sum (*)(Row, const Call&);

Array reduce(const Call& call, Reducer reducer) {
    const Rows rows(call.tensor("self"), call.integers("dim"));
    Array result({rows.count()}, true);
    for (std::int64_t row = 0; row < rows.count(); ++row) {
        const auto reduced = reducer(rows[row], call);
        result.values[row] = reduced.value;
        result.noise[row] = reduced.noise;
    }
    return result;
}

OpRule reduction(std::string_view names, std::string_view parameters, Reducer reducer) {
    return {names, parameters, [=](const Call& call) { return one(reduce(call, reducer)); }};
}

Rounding::Sum sum(Row row, const Call& call) {
    return call.rounding.sum(row);
}

Rounding::Sum mean(Row row, const Call& call) {
    const auto total = call.rounding.sum(row);
    const auto count = static_cast<double>(row.size());
    return {total.value / count, combined(total.noise, call.rounding.sigma * total.value) / count};
}

Rounding::Sum variance(Row row, const Call& call) {
    const auto centre = mean(row, call);
    std::vector<double> squares(row.size());
    std::transform(row.begin(), row.end(), squares.begin(),
                   [&](double x) { return (x - centre.value) * (x - centre.value); });
    const auto total = call.rounding.sum(squares);
    const auto count = static_cast<double>(row.size());
    const double divisor = std::max(0.0, count - call.number("correction", call.number("unbiased", 1)));
    return {total.value / divisor,
            combined(total.noise, 2 * call.rounding.sigma * total.value, 4 * count * centre.noise * centre.noise) /
                divisor};
}

Rounding::Sum product(Row row, const Call& call) {
    const double value = std::accumulate(row.begin(), row.end(), 1.0, std::multiplies());
    return {value, call.rounding.sigma * std::abs(value) * std::sqrt(static_cast<double>(row.size()))};
}

/// The first NaN, or else the first extreme. The op's name says which kind.
Row::iterator extreme(Row row, const Call& call) {
    require(!row.empty());
    const auto nan = std::find_if(row.begin(), row.end(), [](double x) { return std::isnan(x); });
    return nan != row.end()             ? nan
           : call.op().ends_with("max") ? std::max_element(row.begin(), row.end())
                                        : std::min_element(row.begin(), row.end());
}

Rounding::Sum extremeValue(Row row, const Call& call) {
    return {*extreme(row, call), 0};
}

Rounding::Sum extremeIndex(Row row, const Call& call) {
    const auto found = extreme(row, call);
    return {static_cast<double>(found - row.begin()), std::count(row.begin(), row.end(), *found) == 1 ? 0 : INFINITY};
}

Rounding::Sum anyOrAll(Row row, const Call& call) {
    const auto zeros = std::count(row.begin(), row.end(), 0.0);
    return {static_cast<double>(call.op() == "any" ? zeros < std::ssize(row) : zeros == 0), 0};
}

Results cumulativeSum(const Call& call) {
    const Rows rows(call.tensor("self"), {call.integer("dim")});
    Array result = rows.blank();
    for (std::int64_t row = 0, at = 0; row < rows.count(); ++row) {
        RunningSum running(call.rounding);
        for (const double term : rows[row]) {
            running.add(term);
            const auto total = running.result();
            result.values[at] = total.value;
            result.noise[at++] = total.noise;
        }
    }
    return one(rows.restore(result));
}

}  // namespace

OpRules reductionOps() {
    return {
        reduction("sum", "self dim keepdim dtype", sum),
        reduction("sum.out", "self dtype", sum),
        reduction("mean", "self dim keepdim dtype", mean),
        reduction("mean.dtype_out", "self dtype", mean),
        reduction("var", "self dim unbiased keepdim", variance),
        reduction("var.correction_out", "self dim correction keepdim", variance),
        reduction("prod", "self dtype", product),
        reduction("prod.int_out", "self dim keepdim dtype", product),
        reduction("amax amin max.unary_out min.unary_out max.default min.default", "self dim keepdim", extremeValue),
        reduction("argmax argmin", "self dim keepdim", extremeIndex),
        {"any all", "self dim keepdim",
         [](const Call& c) {
             // Unlike the other reductions, these take an empty list to mean no axis.
             return one(c.has("dim") && c.integers("dim").empty() ? c.tensor("self") : reduce(c, anyOrAll));
         }},
        {"max.dim_max min.dim_min max.dim min.dim", "self dim keepdim",
         [](const Call& c) {
             return Results{reduce(c, extremeValue), reduce(c, extremeIndex)};
         }},
        {"cumsum", "self dim dtype", cumulativeSum},
    };
}

}  // namespace etscope
