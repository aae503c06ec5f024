#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/ops/families/families.h"

namespace etscope {
namespace {

using Row = std::span<const double>;
using Reducer = std::function<Rounding::Sum(Row)>;

/// A reduction converts its input to the result's dtype before it starts. Returns nothing if that changes no value.
std::optional<Array> convertedInput(const Call& call) {
    const DType from = call.described("self").dtype();
    const DType to = call.dtype();
    if (from == to || (isFloat(from) && isFloat(to) && sizeOf(to) > sizeOf(from))) return std::nullopt;
    Array input = call.tensor("self");
    convert(input, isFloat(from), to);
    for (double& value : input.values) value = roundTo(to, value);
    return input;
}

Array reduce(const Call& call, const Reducer& reducer, bool converts = true) {
    const std::optional<Array> converted = converts ? convertedInput(call) : std::nullopt;
    const Rows rows(converted ? *converted : call.tensor("self"), call.integers("dim"));
    Array result = blank(call, {rows.count()});
    for (std::int64_t row = 0; row < rows.count(); ++row) {
        const Rounding::Sum reduced = reducer(rows[row]);
        put(result, row, reduced.value, reduced.noise);
    }
    return result;
}

Results sums(const Call& call) {
    return one(reduce(call, [&](Row row) { return call.rounding.sum(row); }));
}

Rounding::Sum meanOf(Row row, const Rounding& rounding) {
    const Rounding::Sum total = rounding.sum(row);
    const auto count = static_cast<double>(row.size());
    return {total.value / count, combined(total.noise, rounding.sigma * total.value) / count};
}

Results means(const Call& call) {
    return one(reduce(call, [&](Row row) { return meanOf(row, call.rounding); }));
}

/// The variance or its root, and then the mean, as the op's name says.
Results variances(const Call& call) {
    const double correction = call.number("correction", call.number("unbiased", 1));
    const bool root = call.op().starts_with("std");
    Results results = one(reduce(call, [&](Row row) {
        const Rounding::Sum centre = meanOf(row, call.rounding);
        RunningSum running(call.rounding);
        for (const double x : row) running.add((x - centre.value) * (x - centre.value));
        const Rounding::Sum total = running.result();
        const auto count = static_cast<double>(row.size());
        const double divisor = std::max(0.0, count - correction);
        // An online variance inherits the error of each running mean, in proportion to the deviation.
        const double ofMean = centre.noise * (4 * count * centre.noise + 2 * std::sqrt(total.value));
        const Rounding::Sum variance{total.value / divisor,
                                     combined(total.noise, 2 * call.rounding.sigma * total.value, ofMean) / divisor};
        if (!root) return variance;
        return Rounding::Sum{std::sqrt(variance.value),
                             std::sqrt(variance.value + 2 * variance.noise) - std::sqrt(variance.value)};
    }));
    if (call.op().ends_with("mean")) results.push_back(std::move(means(call)[0]));
    return results;
}

OpRule varianceRule(std::string_view names, std::string_view parameters) {
    const auto corrected = [](double correction) {
        return [=](const Call& call) {
            require(call.number("correction", call.number("unbiased", 1)) != correction);
            return call.with("correction", correction).run();
        };
    };
    return OpRule{names, parameters, variances}
        .with(Trait::MakesNan)
        .mistakenFor("it gives the biased variance, divided by n", corrected(0))
        .mistakenFor("it gives the unbiased variance, divided by n - 1", corrected(1));
}

/// Integers wrap. Where a factor or the result has more digits than float64 holds, no value can be given.
Rounding::Sum wrappedProduct(Row row, DType dtype) {
    constexpr double mostExact = 0x1p53;
    constexpr std::uint64_t lowHalf = 0xffffffff;
    std::uint64_t product = 1;
    for (const double factor : row) {
        if (!(std::abs(factor) < mostExact)) return {0, INFINITY};
        product *= static_cast<std::uint64_t>(static_cast<std::int64_t>(factor));
    }
    if (sizeOf(dtype) < sizeof(product)) return {wrapped(static_cast<double>(product & lowHalf), dtype), 0};
    const auto value = static_cast<double>(static_cast<std::int64_t>(product));
    return std::abs(value) < mostExact ? Rounding::Sum{value, 0} : Rounding::Sum{0, INFINITY};
}

Results productsOfRows(const Call& call) {
    const DType dtype = call.dtype();
    return one(reduce(call, [&](Row row) {
        if (!isFloat(dtype) && dtype != DType::Bool) return wrappedProduct(row, dtype);
        double value = 1;
        double smallest = 1;
        double largest = 1;
        for (const double factor : row) {
            value *= factor;
            if (!isFloat(dtype) && std::abs(value) < 0x1p53) value = wrapped(value, dtype);
            smallest = value == 0 ? smallest : std::min(smallest, std::abs(value));
            largest = std::max(largest, std::abs(value));
        }
        // A partial product outside the dtype's range spoils the rest, and which ones occur depends on the order.
        if (isFloat(dtype) && largest > infoOf(dtype).largest && std::abs(value) <= infoOf(dtype).largest)
            return Rounding::Sum{value, INFINITY};
        const double relative = call.rounding.sigma + call.rounding.tiny / smallest;
        return Rounding::Sum{value, relative * std::abs(value) * std::sqrt(static_cast<double>(row.size()))};
    }));
}

Results anyOrAll(const Call& call) {
    const bool any = call.op() == "any";
    // Unlike the other reductions, these take an empty list to mean no axis.
    if (call.has("dim") && call.integers("dim").empty()) {
        Array truths = call.tensor("self");
        convert(truths, /*fromFloat=*/false, DType::Bool);
        return one(std::move(truths));
    }
    const auto reducer = [=](Row row) {
        const auto zeros = std::ranges::count(row, 0.0);
        return Rounding::Sum{static_cast<double>(any ? zeros < std::ssize(row) : zeros == 0), 0};
    };
    return one(reduce(call, reducer, /*converts=*/false));
}

Results logSumExp(const Call& call) {
    return one(reduce(call, [&](Row row) {
        const double largest = row.empty() ? 0 : *std::ranges::max_element(row);
        const double top = std::isinf(largest) ? 0 : largest;
        RunningSum running(call.rounding);
        for (const double x : row) running.add(std::exp(x - top));
        const Rounding::Sum total = running.result();
        return Rounding::Sum{
            top + std::log(total.value),
            combined(total.noise / total.value, call.rounding.sigma * (2 + std::abs(top) + std::log(total.value)))};
    }));
}

/// The p-norm of a row.
Rounding::Sum lengthOf(Row row, double p, const Rounding& rounding) {
    if (p == 0)
        return rounding.sum(std::vector<double>(std::ranges::count_if(row, [](double x) { return x != 0; }), 1));
    if (std::isinf(p)) {
        double extreme = p > 0 ? 0 : INFINITY;
        for (const double x : row)
            extreme = std::isnan(x) || (p > 0 ? std::abs(x) > extreme : std::abs(x) < extreme) ? std::abs(x) : extreme;
        return {extreme, 0};
    }
    RunningSum running(rounding);
    for (const double x : row) running.add(p == 2 ? x * x : std::pow(std::abs(x), p));
    const Rounding::Sum total = running.result();
    const double length = std::pow(total.value, 1 / p);
    if (total.value == 0 || std::isinf(total.value)) return {length, 0};
    // The exponent 1/p is rounded too.
    return {length,
            length * combined(total.noise / total.value / p, rounding.sigma * (2 + std::abs(std::log(length))))};
}

/// The most terms, over all pairs of points, for which distances are replayed.
constexpr double mostDistanceTerms = 1e10;

class Distances {
public:
    Distances(const Call& call, std::int64_t size)
        : rounding_(call.rounding), p_(call.number("p", 2)), differences_(size) {}

    Rounding::Sum between(const double* a, const double* b, bool byProducts) {
        double squares = 0;
        for (std::size_t k = 0; k < differences_.size(); ++k) {
            differences_[k] = a[k] - b[k];
            squares += a[k] * a[k] + b[k] * b[k];
        }
        Rounding::Sum distance = lengthOf(differences_, p_, rounding_);
        if (byProducts && p_ == 2) {
            // As |a|^2 + |b|^2 - 2ab, which cancels for near points.
            const double ofSquare = 2 * rounding_.sigma * squares * std::sqrt(static_cast<double>(differences_.size()));
            distance.noise += std::sqrt(distance.value * distance.value + ofSquare) - distance.value;
        }
        return distance;
    }

private:
    const Rounding& rounding_;
    double p_;
    std::vector<double> differences_;
};

Results crossDistances(const Call& call) {
    Array result = blank(call, call.shape());
    require(result.rank() >= 2 && call.described("x1").rank() >= 2);
    const std::int64_t size = call.described("x1").shape().back();
    const std::int64_t columns = result.shape.back();
    const std::int64_t rows = result.shape[result.rank() - 2];
    const auto points = [&](const char* name, std::int64_t count) {
        Shape shape(result.shape.begin(), result.shape.end() - 2);
        shape.insert(shape.end(), {count, size});
        return broadcastTo(call.tensor(name), shape);
    };
    const Array a = points("x1", rows);
    const Array b = points("x2", columns);
    require(static_cast<double>(result.count()) * static_cast<double>(size) < mostDistanceTerms);
    const std::int64_t mode = call.integer("compute_mode", 0);
    constexpr int mostPointsByDifferences = 25;
    const bool byProducts = mode == 1 || (mode == 0 && std::max(rows, columns) > mostPointsByDifferences);
    Distances distances(call, size);
    for (std::int64_t at = 0; at < result.count(); ++at) {
        const Rounding::Sum distance =
            distances.between(a.values.data() + at / columns * size,
                              b.values.data() + (at / columns / rows * columns + at % columns) * size, byProducts);
        put(result, at, distance.value, distance.noise);
    }
    return one(std::move(result));
}

Results pairDistances(const Call& call) {
    const Array& points = call.tensor("self");
    constexpr int tooManyPoints = 1 << 20;
    require(points.rank() == 2 && points.shape[0] < tooManyPoints);
    const std::int64_t count = points.shape[0];
    const std::int64_t size = points.shape[1];
    Array result = blank(call, {count * (count - 1) / 2});
    require(static_cast<double>(result.count()) * static_cast<double>(size) < mostDistanceTerms);
    Distances distances(call, size);
    for (std::int64_t i = 0, at = 0; i < count; ++i) {
        for (std::int64_t j = i + 1; j < count; ++j) {
            const Rounding::Sum distance = distances.between(points.values.data() + i * size,
                                                             points.values.data() + j * size, /*byProducts=*/false);
            put(result, at++, distance.value, distance.noise);
        }
    }
    return one(std::move(result));
}

Results cumulativeSum(const Call& call) {
    const std::optional<Array> converted = convertedInput(call);
    const Rows rows(converted ? *converted : call.tensor("self"), {call.integer("dim")});
    const bool exclusive = call.flag("!exclusive");
    Array result = blank(call, rows.shape());
    for (std::int64_t row = 0, at = 0; row < rows.count(); ++row) {
        RunningSum running(call.rounding);
        for (const double term : rows[row]) {
            if (!exclusive) running.add(term);
            const Rounding::Sum total = running.result();
            put(result, at++, total.value, total.noise);
            if (exclusive) running.add(term);
        }
    }
    return one(rows.restore(std::move(result)));
}

}  // namespace

OpRules reductionOps() {
    constexpr std::string_view euclidean = "it ignores p, and gives the Euclidean distance";
    return {
        withNarrowIntegers({"sum", "self dim keepdim dtype", sums}),
        withNarrowIntegers({"sum.out", "self dtype", sums}),
        {"mean", "self dim keepdim dtype", means},
        {"mean.dtype_out", "self dtype", means},
        varianceRule("var std var_mean", "self dim unbiased keepdim"),
        varianceRule("var.correction_out std.correction_out var_mean.correction_out", "self dim correction keepdim"),
        withNarrowIntegers({"prod", "self dtype", productsOfRows}),
        withNarrowIntegers({"prod.int_out", "self dim keepdim dtype", productsOfRows}),
        {"any all", "self dim keepdim", anyOrAll},
        OpRule{"logsumexp", "self dim keepdim", logSumExp}.with(Trait::MakesNan),
        {"linalg_vector_norm", "self ord dim keepdim dtype",
         [](const Call& c) {
             return one(reduce(c, [&, p = c.number("ord", 2)](Row row) { return lengthOf(row, p, c.rounding); }));
         }},
        OpRule{"_cdist_forward", "x1 x2 p compute_mode", crossDistances}
            .with(Trait::MakesNan)
            .mistakenFor(euclidean, withNumber("p", 2, 2)),
        OpRule{"_pdist_forward", "self p", pairDistances}
            .with(Trait::MakesNan)
            .mistakenFor(euclidean, withNumber("p", 2, 2)),
        withNarrowIntegers({"cumsum", "self dim dtype", cumulativeSum})
            .mistakenFor("it leaves each element out of its own sum", slipping("!exclusive")),
    };
}

}  // namespace etscope
