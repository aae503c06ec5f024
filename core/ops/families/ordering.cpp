#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/ops/families/pointwise.h"

// Extremes, sorting and searching. Where values are tied, any of their indices is right.
namespace etscope {
namespace {

bool isTied(double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b));
}

/// A NaN is larger than any number.
bool sortsBefore(double a, double b) {
    return a < b || (!std::isnan(a) && std::isnan(b));
}

/// A NaN is both the largest and the smallest.
bool isMoreExtreme(double a, double b, bool largest) {
    return !std::isnan(b) && (std::isnan(a) || (largest ? a > b : a < b));
}

/// The extreme of each row, and its index. The op's name says which kind.
Results extremes(const Call& call) {
    const Rows rows(call.tensor("self"), call.integers("dim"));
    const bool largest = call.op().ends_with("max");
    const bool skipsNan = call.flag("!skips NaN");
    const bool fromZero = call.flag("!from zero");
    Results results = {Array(Shape{rows.count()}), Array(Shape{rows.count()}, /*inexact=*/true)};
    for (std::int64_t row = 0; row < rows.count(); ++row) {
        const std::span x = rows[row];
        require(!x.empty());
        std::size_t best = 0;
        for (std::size_t i = 1; i < x.size(); ++i) {
            if (skipsNan ? std::isnan(x[best]) || (!std::isnan(x[i]) && isMoreExtreme(x[i], x[best], largest))
                         : isMoreExtreme(x[i], x[best], largest))
                best = i;
        }
        results[0].values[row] = fromZero && isMoreExtreme(0, x[best], largest) ? 0 : x[best];
        const bool alone = std::ranges::count_if(x, [&](double each) { return isTied(each, x[best]); }) == 1;
        put(results[1], row, static_cast<double>(best), alone ? 0 : INFINITY);
    }
    if (call.op().starts_with("arg")) results.erase(results.begin());
    return results;
}

Results runningExtremes(const Call& call) {
    const Rows rows(call.tensor("self"), {call.integer("dim")});
    const bool largest = call.op().ends_with("max");
    Array values(rows.shape());
    Array indices(rows.shape(), /*inexact=*/true);
    for (std::int64_t row = 0, at = 0; row < rows.count(); ++row) {
        const std::span x = rows[row];
        bool tied = false;
        for (std::size_t i = 0, best = 0; i < x.size(); ++i, ++at) {
            const bool same = i > 0 && isTied(x[i], x[best]);
            if (same || isMoreExtreme(x[i], x[best], largest)) {
                best = i;
                tied = same;
            }
            values.values[at] = x[best];
            put(indices, at, static_cast<double>(best), tied ? INFINITY : 0);
        }
    }
    return {rows.restore(std::move(values)), rows.restore(std::move(indices))};
}

Results firstInOrder(const Call& call, const Rows& rows, std::int64_t count, bool descending) {
    require(count >= 0 && count <= rows.length());
    // Unsorted results may come in any order, so they are put in the one that the kernel gave.
    const bool sorted = call.flag("sorted", true) || count < 2;
    const Tensor* logged = call.logged(0);
    if (!sorted && !logged) fail("the order of its results is not defined");
    const Array given = sorted ? Array(Shape{}) : toArray(*logged);
    const Rows givenRows(given, {sorted ? 0 : call.integer("dim", -1)});
    require(sorted || (givenRows.count() == rows.count() && givenRows.length() == count));

    const auto orderOf = [&](std::span<const double> x) {
        Shape order(x.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
            return descending ? sortsBefore(x[b], x[a]) : sortsBefore(x[a], x[b]);
        });
        return order;
    };
    Array values(rows.shape(count));
    Array indices(rows.shape(count), /*inexact=*/true);
    for (std::int64_t row = 0; row < rows.count(); ++row) {
        const std::span x = rows[row];
        const Shape order = orderOf(x);
        const Shape places = sorted ? Shape() : orderOf(givenRows[row]);
        for (std::int64_t i = 0; i < count; ++i) {
            const double value = x[order[i]];
            const bool tied =
                (i > 0 && isTied(value, x[order[i - 1]])) || (i + 1 < rows.length() && isTied(value, x[order[i + 1]]));
            const std::int64_t at = row * count + (sorted ? i : places[i]);
            values.values[at] = value;
            put(indices, at, static_cast<double>(order[i]), tied && !call.flag("stable") ? INFINITY : 0);
        }
    }
    return {rows.restore(std::move(values)), rows.restore(std::move(indices))};
}

Results topK(const Call& call) {
    return firstInOrder(call, Rows(call.tensor("self"), {call.integer("dim", -1)}), call.integer("k"),
                        call.flag("largest", true));
}

Results sortRows(const Call& call) {
    const Rows rows(call.tensor("self"), {call.integer("dim", -1)});
    return firstInOrder(call, rows, rows.length(), call.flag("descending"));
}

Results bucketise(const Call& call) {
    const DType common = commonDtype(call, "self", "boundaries");
    const std::vector<double> bounds = valuesAs(call, "boundaries", common).values;
    if (!std::ranges::is_sorted(bounds, sortsBefore)) fail("its boundaries are not sorted, so its result is undefined");
    const auto search = [&, right = call.flag("right")](double x) {
        const auto found =
            right ? std::ranges::upper_bound(bounds, x, sortsBefore) : std::ranges::lower_bound(bounds, x, sortsBefore);
        return static_cast<double>(found - bounds.begin());
    };
    return mapElements(call, search, valuesAs(call, "self", common));
}

OpRule extremeRule(std::string_view names) {
    OpRule rule = OpRule{names, "self dim keepdim", extremes}.mistakenFor(
        "it passes over a NaN instead of returning it", slipping("!skips NaN"));
    if (contains(names, "arg")) return rule;
    return withNarrowIntegers(std::move(rule))
        .mistakenFor("it starts from zero, not from the first element", slipping("!from zero"));
}

}  // namespace

OpRules orderingOps() {
    return {
        extremeRule(
            "amax amin max.unary_out min.unary_out max.default min.default max.dim_max min.dim_min max.dim min.dim"),
        extremeRule("argmax argmin"),
        {"cummax cummin", "self dim", runningExtremes},
        OpRule{"topk", "self k dim largest sorted", topK}.mistakenFor("it takes the values from the other end",
                                                                      withOpposite("largest", true)),
        OpRule{"sort", "self dim descending", sortRows}.mistakenFor("it sorts the other way",
                                                                    withOpposite("descending")),
        OpRule{"sort.values_stable", "self stable dim descending", sortRows},
        OpRule{"bucketize", "self boundaries out_int32 right", bucketise}.mistakenFor(
            "it puts a value that equals a boundary on the other side of it", withOpposite("right")),
    };
}

}  // namespace etscope
