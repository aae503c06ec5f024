#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/analysis/replay/ops/ops.h"

namespace etscope {
namespace {

Results unchanged(const Call& call) {
    return one(call.tensor("self"));
}

Results permute(const Call& call) {
    const Array& source = call.tensor("self");
    Shape order(source.rank());
    std::iota(order.begin(), order.end(), 0);
    if (call.op() == "permute_copy") {
        Shape given = call.integers("dims");
        for (std::int64_t& axis : given) axis = normalAxis(axis, source.rank());
        require(std::is_permutation(given.begin(), given.end(), order.begin(), order.end()));
        order = given;
    } else if (source.rank() > 1) {
        std::swap(order[call.axis("dim0", source.rank(), 0)], order[call.axis("dim1", source.rank(), 1)]);
    }
    return one(permuted(source, order));
}

Array part(const Array& source, int axis, std::int64_t start, std::int64_t length, std::int64_t step = 1) {
    require(axis < source.rank() && step > 0 && start >= 0 &&
            (length == 0 || start + (length - 1) * step < source.shape[axis]));
    Shape shape = source.shape;
    Shape strides = rowMajorStrides(shape);
    const std::int64_t offset = start * strides[axis];
    shape[axis] = length;
    strides[axis] *= step;
    return strided(source, shape, strides, offset);
}

/// A Python slice bound.
std::int64_t bound(std::int64_t index, std::int64_t size) {
    return std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size);
}

Results slice(const Call& call) {
    const Array& source = call.tensor("self");
    const int axis = call.axis("dim", source.rank(), 0);
    require(source.rank() > 0 && std::ssize(call.shape()) == source.rank());
    return one(part(source, axis, bound(call.integer("start", 0), source.shape[axis]), call.shape()[axis],
                    call.integer("step", 1)));
}

Results select(const Call& call) {
    const Array& source = call.tensor("self");
    const int axis = call.axis("dim", source.rank());
    require(source.rank() > 0);
    return one(part(source, axis, bound(call.integer("index"), source.shape[axis]), 1));
}

Results splitInto(const Call& call) {
    const Array& source = call.tensor("self");
    const int axis = call.axis("dim", source.rank(), 0);
    const Shape sizes = call.integers("split_sizes");
    require(source.rank() > 0 && (sizes.empty() || sizes.size() == call.resultCount()));
    Results results;
    for (std::int64_t start = 0; results.size() < call.resultCount(); start += results.back().shape[axis]) {
        results.push_back(part(source, axis, start,
                               sizes.empty() ? std::min(call.integer("split_size", 1), source.shape[axis] - start)
                                             : sizes[results.size()]));
    }
    return results;
}

Results concatenate(const Call& call) {
    Array result(call.shape());
    const int axis = call.axis("dim", result.rank(), 0);
    require(result.rank() > 0);
    const std::int64_t rows = elementCount(std::span(result.shape).first(axis));
    std::int64_t done = 0;
    for (const Array* piece : call.tensors("tensors")) {
        require(piece != nullptr);
        if (piece->values.empty()) continue;
        require(rows > 0 && piece->count() % rows == 0 && done * rows + piece->count() <= result.count());
        const std::int64_t length = piece->count() / rows;
        for (std::int64_t row = 0; row < rows; ++row)
            std::copy_n(&piece->values[row * length], length, &result.values[row * (result.count() / rows) + done]);
        done += length;
    }
    require(done * rows == result.count());
    return one(std::move(result));
}

/// Fills the result from `sourceOf(axis, index)`, the source's index along each axis. Outside it, `fill` is used.
template <typename SourceOf>
Results remap(const Call& call, const Array& source, SourceOf sourceOf, double fill = 0) {
    Array result(call.shape());
    require(result.rank() == source.rank());
    const Shape strides = rowMajorStrides(source.shape);
    Shape index(result.shape.size());
    for (double& value : result.values) {
        std::int64_t at = 0;
        for (int axis = 0; axis < source.rank() && at >= 0; ++axis) {
            const std::int64_t from = sourceOf(axis, index[axis]);
            at = from < 0 || from >= source.shape[axis] ? -1 : at + from * strides[axis];
        }
        value = at < 0 ? fill : source.values[at];
        advance(index, result.shape);
    }
    return one(std::move(result));
}

Results pad(const Call& call) {
    const Array& source = call.tensor("self");
    const bool reflect = call.op().starts_with("reflection");
    const bool replicate = call.op().starts_with("replication");
    const Shape amounts = call.integers(reflect || replicate ? "padding" : "pad");
    return remap(
        call, source,
        [&](int axis, std::int64_t index) {
            const std::size_t entry =
                2 * static_cast<std::size_t>(source.rank() - 1 - axis);  // listed from the last axis
            const std::int64_t from = index - (entry < amounts.size() ? amounts[entry] : 0);
            const std::int64_t last = source.shape[axis] - 1;
            return reflect     ? last - std::abs(last - std::abs(from))
                   : replicate ? std::min(std::max<std::int64_t>(from, 0), last)
                               : from;
        },
        call.number("value", 0));
}

Results repeat(const Call& call) {
    Array source = call.tensor("self");
    require(std::ssize(call.shape()) >= source.rank() && source.count() > 0);
    source.shape.insert(source.shape.begin(), call.shape().size() - source.rank(), 1);
    return remap(call, source, [&](int axis, std::int64_t index) { return index % source.shape[axis]; });
}

Results flip(const Call& call) {
    const Array& source = call.tensor("self");
    std::vector<bool> flipped(std::max(source.rank(), 1));
    for (const std::int64_t axis : call.integers("dims")) flipped[normalAxis(axis, source.rank())] = true;
    return remap(call, source,
                 [&](int axis, std::int64_t index) { return flipped[axis] ? source.shape[axis] - 1 - index : index; });
}

Results pixelShuffle(const Call& call) {
    Array source = call.tensor("self");
    const std::int64_t factor = call.integer("upscale_factor");
    require(source.rank() >= 3 && factor > 0 && source.count() > 0 &&
            source.shape[source.rank() - 3] % (factor * factor) == 0);
    const std::int64_t height = source.shape[source.rank() - 2];
    const std::int64_t width = source.shape.back();
    source.shape = {source.count() / (factor * factor * height * width), factor, factor, height, width};
    return one(permuted(source, {0, 3, 1, 4, 2}));
}

Results triangle(const Call& call) {
    Array result = call.tensor("self");
    require(result.rank() >= 2);
    const std::int64_t diagonal = call.integer("diagonal", 0);
    const bool lower = call.op() == "tril";
    for (std::int64_t at = 0; at < result.count(); ++at) {
        const std::int64_t above =
            at % result.shape.back() - at / result.shape.back() % result.shape[result.rank() - 2];
        if (lower ? above > diagonal : above < diagonal) result.values[at] = 0;
    }
    return one(std::move(result));
}

OpRule filled(std::string_view names, std::string_view parameters, std::string_view with, double fallback = 0) {
    return {names, parameters,
            [=](const Call& call) { return one(broadcastTo(call.operand(with, fallback), call.shape())); }};
}

Results range(const Call& call) {
    Array result(call.shape(), true);
    const double start = call.number("start", 0);
    const double step = call.number("step", 1);
    for (std::int64_t i = 0; i < result.count(); ++i) {
        result.values[i] = start + static_cast<double>(i) * step;
        result.noise[i] = call.rounding.sigma * combined(start, static_cast<double>(i) * step);
    }
    return one(std::move(result));
}

}  // namespace

OpRules movementOps() {
    return {
        {"view_copy squeeze_copy unsqueeze_copy alias_copy detach_copy lift_fresh_copy clone _to_copy", "self",
         unchanged},
        {"permute_copy", "self dims", permute},
        {"transpose_copy t_copy", "self dim0 dim1", permute},
        {"slice_copy", "self dim start end step", slice},
        {"narrow_copy", "self dim start length", slice},
        {"select_copy", "self dim index", select},
        {"split_with_sizes_copy", "self split_sizes dim", splitInto},
        {"split_copy", "self split_size dim", splitInto},
        {"unbind_copy", "self dim", splitInto},
        {"cat stack", "tensors dim", concatenate},
        {"constant_pad_nd", "self pad value", pad},
        {"reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d", "self padding", pad},
        {"repeat", "self repeats", repeat},
        {"flip", "self dims", flip},
        {"pixel_shuffle", "self upscale_factor", pixelShuffle},
        {"tril triu", "self diagonal", triangle},
        filled("expand_copy", "self", "self"),
        filled("copy", "self src", "src"),
        filled("fill", "self value", "value"),
        filled("full", "size fill_value", "fill_value"),
        filled("full_like", "self fill_value", "fill_value"),
        filled("scalar_tensor", "s", "s"),
        filled("zeros", "size", "fill_value", 0),
        filled("ones", "size", "fill_value", 1),
        {"arange", "start end step", range},
        {"arange.out", "end", range},
    };
}

}  // namespace etscope
