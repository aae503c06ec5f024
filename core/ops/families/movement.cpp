#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/ops/families/families.h"

// Ops that pick or rearrange elements by rules that do not depend on any values.
namespace etscope {
namespace {

/// A complex tensor is a real one with a last axis of 2, so that too keeps its elements in order.
Results unchanged(const Call& call) {
    return one(call.spent("self"));
}

std::optional<Tensor> reshapedView(const Call& call) {
    const Tensor source = call.stored("self");
    if (source.isComplex() || source.count() != elementCount(call.shape())) return std::nullopt;
    return source.reshaped(call.shape());
}

Results cast(const Call& call) {
    Array result = call.tensor("self");
    if (call.flag("!rounds")) {
        require(isFloat(call.operandDtype("self")) && !isFloat(call.dtype()));
        for (double& value : result.values) value = std::nearbyint(value);
    }
    convert(result, isFloat(call.operandDtype("self")), call.dtype());
    return one(std::move(result));
}

/// A cast that loses nothing leaves a weight as it is.
std::optional<Tensor> widenedView(const Call& call) {
    const DType from = call.operandDtype("self");
    const bool exact = from == call.dtype() || (isFloat(call.dtype()) && sizeOf(call.dtype()) > sizeOf(from));
    return exact ? reshapedView(call) : std::nullopt;
}

/// Axis i of the result is axis order[i] of `self`.
Shape axisOrder(const Call& call) {
    const int rank = call.described("self").rank();
    Shape order(rank);
    std::iota(order.begin(), order.end(), 0);
    if (call.op().starts_with("permute")) {
        Shape given = call.integers("dims");
        for (std::int64_t& axis : given) axis = normalAxis(axis, rank);
        require(std::ranges::is_permutation(given, order));
        return given;
    }
    if (rank > 1) std::swap(order[call.axis("dim0", rank, 0)], order[call.axis("dim1", rank, 1)]);
    return order;
}

OpRule permutation(std::string_view names, std::string_view parameters) {
    return OpRule{names, parameters,
                  [](const Call& call) { return one(permuted(call.tensor("self"), axisOrder(call))); }}
        .with(Trait::Copies)
        .viewing([](const Call& call) { return permutedView(storedReals(call, "self"), axisOrder(call)); });
}

/// Evenly spaced positions along one axis of a row-major tensor.
struct Slice {
    Slice(const Shape& whole, int axis, std::int64_t start, std::int64_t length, std::int64_t step = 1)
        : shape(whole), strides(rowMajorStrides(whole)) {
        require(axis < std::ssize(whole) && step > 0 && start >= 0 && length >= 0 && length <= whole[axis] &&
                (length == 0 || (whole[axis] - 1 - start) / step >= length - 1) &&
                (length == 0 || start < whole[axis]));
        offset = start * strides[axis];
        shape[axis] = length;
        strides[axis] *= length > 1 ? step : 1;
    }

    Array of(const Array& source) const { return strided(source, shape, strides, offset); }

    Shape shape;
    Shape strides;
    std::int64_t offset = 0;
};

/// What a call names with `index`, or with Python's `start`, `end` and `step`, or with `start` and `length`.
Slice sliceOf(const Call& call) {
    const Shape& whole = call.described("self").shape();
    require(!whole.empty());
    const int axis = call.axis("dim", static_cast<int>(whole.size()), 0);
    const auto bound = [&](std::int64_t index) {
        return std::clamp<std::int64_t>(index < 0 ? index + whole[axis] : index, 0, whole[axis]);
    };
    if (call.op().starts_with("select")) return {whole, axis, bound(call.integer("index")), 1};
    // The length is taken from a tensor, since the end is often computed at run time.
    const Shape& part = call.has("src") ? call.described("src").shape() : call.shape();
    require(part.size() == whole.size());
    return {whole, axis, bound(call.integer("start", 0)), part[axis], call.integer("step", 1)};
}

Results slice(const Call& call) {
    // A slice of a large table, such as a mask or a cache, decodes no more than itself.
    const Slice part = sliceOf(call);
    const Tensor source = storedReals(call, "self");
    if (source.isRowMajor() && !source.quantisation())
        return one(toArray(source.restrided(part.shape, part.strides, part.offset)));
    return one(part.of(call.tensor("self")));
}

Results scatterSlice(const Call& call) {
    Array result = call.tensor("self");
    Array given = call.tensor("src");
    convert(given, isFloat(call.operandDtype("src")), call.dtype());
    const Slice part = sliceOf(call);
    require(elementCount(part.shape) == given.count());
    Shape index(part.shape.size());
    for (const double value : given.values) {
        result.values[std::inner_product(index.begin(), index.end(), part.strides.begin(), part.offset)] = value;
        advance(index, part.shape);
    }
    return one(std::move(result));
}

Results splitInto(const Call& call) {
    const Array& source = call.tensor("self");
    const int axis = call.axis("dim", source.rank(), 0);
    const Shape sizes = call.integers("split_sizes");
    require(source.rank() > 0 && (sizes.empty() || sizes.size() == call.resultCount()));
    const std::int64_t chunks = std::max<std::int64_t>(call.integer("chunks", 1), 1);
    const std::int64_t each =
        call.has("chunks") ? (source.shape[axis] + chunks - 1) / chunks : call.integer("split_size", 1);
    Results results;
    for (std::int64_t start = 0; results.size() < call.resultCount(); start += results.back().shape[axis])
        results.push_back(Slice(source.shape, axis, start,
                                sizes.empty() ? std::min(each, source.shape[axis] - start) : sizes[results.size()])
                              .of(source));
    return results;
}

Results concatenate(const Call& call) {
    Array result(call.shape());
    if (result.values.empty()) return one(std::move(result));
    const int axis = call.axis("dim", result.rank(), 0);
    require(result.rank() > 0);
    const std::int64_t rows = elementCount(std::span(result.shape).first(axis));
    const std::int64_t width = result.count() / rows;
    std::int64_t done = 0;
    for (const Array* piece : call.tensors("tensors")) {
        require(piece != nullptr);
        if (piece->values.empty()) continue;
        const std::int64_t length = piece->count() / rows;
        require(length * rows == piece->count() && done + length <= width);
        for (std::int64_t row = 0; row < rows; ++row)
            std::copy_n(&piece->values[row * length], length, &result.values[row * width + done]);
        done += length;
    }
    require(done == width);
    return one(std::move(result));
}

Results flip(const Call& call) {
    const Array& source = call.tensor("self");
    Shape strides = rowMajorStrides(source.shape);
    std::int64_t offset = 0;
    for (const std::int64_t given : source.rank() > 0 ? call.integers("dims") : Shape()) {
        const int axis = normalAxis(given, source.rank());
        offset += (source.shape[axis] - 1) * strides[axis];
        strides[axis] = -strides[axis];
    }
    return one(strided(source, source.shape, strides, offset));
}

Results roll(const Call& call) {
    Array result = call.tensor("self");
    const Shape shifts = call.integers("shifts");
    const Shape axes = call.integers("dims");
    require(shifts.size() == std::max<std::size_t>(axes.size(), 1));
    for (std::size_t i = 0; i < shifts.size() && result.count() > 1; ++i) {
        const int axis = axes.empty() ? 0 : normalAxis(axes[i], result.rank());
        const std::int64_t size = axes.empty() ? result.count() : result.shape[axis];
        const std::int64_t block = elementCount(std::span(result.shape).subspan(axis));
        const std::int64_t shift = call.flag("!backwards") ? -shifts[i] : shifts[i];
        const std::int64_t moved = (shift % size + size) % size * (block / size);
        for (auto first = result.values.begin(); first != result.values.end(); first += block)
            std::rotate(first, first + (block - moved), first + block);
    }
    return one(std::move(result));
}

Results diagonal(const Call& call) {
    const Array& source = call.tensor("self");
    const int rows = call.axis("dim1", source.rank(), 0);
    const int columns = call.axis("dim2", source.rank(), 1);
    require(rows != columns && std::ssize(call.shape()) == source.rank() - 1);
    const Shape dense = rowMajorStrides(source.shape);
    Shape strides;
    for (int axis = 0; axis < source.rank(); ++axis) {
        if (axis != rows && axis != columns) strides.push_back(dense[axis]);
    }
    strides.push_back(dense[rows] + dense[columns]);
    const std::int64_t offset = call.integer("offset", 0);
    return one(strided(source, call.shape(), strides, std::abs(offset) * dense[offset > 0 ? columns : rows]));
}

Results unfold(const Call& call) {
    const Array& source = call.tensor("self");
    Shape strides = rowMajorStrides(source.shape);
    const int axis = call.axis("dimension", source.rank());
    strides.push_back(source.rank() > 0 ? strides[axis] : 1);
    if (source.rank() > 0) strides[axis] *= call.integer("step");
    require(strides.size() == call.shape().size());
    return one(strided(source, call.shape(), strides));
}

/// Its strides are those of the input's memory, whatever the order there.
Results asStrided(const Call& call) {
    const Tensor& described = call.described("self");
    Shape order(described.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return described.strides()[axis]; });
    const Shape strides = call.integers("stride");
    require(strides.size() == call.shape().size());
    return one(strided(permuted(call.tensor("self"), order), call.shape(), strides, call.integer("storage_offset", 0)));
}

Results shufflePixels(const Call& call) {
    Array source = call.tensor("self");
    if (source.values.empty()) return one(std::move(source));
    const bool up = call.op() == "pixel_shuffle";
    const std::int64_t factor = call.integer(up ? "upscale_factor" : "downscale_factor");
    const Shape small = up ? source.shape : call.shape();
    require(small.size() >= 3 && factor > 0 && elementCount(small) == source.count() &&
            small[small.size() - 3] % (factor * factor) == 0);
    const std::int64_t channels = small[small.size() - 3] / (factor * factor);
    const std::int64_t height = small[small.size() - 2];
    const std::int64_t width = small.back();
    const std::int64_t batch = elementCount(std::span(small).first(small.size() - 3));
    const bool depthFirst = call.flag("!depth first");
    if (!up) {
        source.shape = {batch, channels, height, factor, width, factor};
        return one(permuted(source, depthFirst ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4}));
    }
    source.shape = depthFirst ? Shape{batch, factor, factor, channels, height, width}
                              : Shape{batch, channels, factor, factor, height, width};
    return one(permuted(source, depthFirst ? Shape{0, 3, 4, 1, 5, 2} : Shape{0, 1, 4, 2, 5, 3}));
}

/// Cuts an image of channels, rows and columns into square tiles, row by row.
Results cropTiles(const Call& call) {
    Array source = call.tensor("input");
    const std::int64_t size = call.integer("tile_size");
    require(source.rank() == 3 && size > 0 && source.shape[1] % size == 0 && source.shape[2] % size == 0);
    if (source.values.empty()) return one(std::move(source));
    source.shape = {source.shape[0], source.shape[1] / size, size, source.shape[2] / size, size};
    return one(permuted(source, {1, 3, 0, 2, 4}));
}

Results dropout(const Call& call) {
    require(!call.flag("train") || call.number("p") == 0);
    return one(call.tensor("input"));
}

}  // namespace

OpRules movementOps() {
    constexpr Trait same = Trait::Copies | Trait::KeepsValues;
    constexpr std::string_view depthFirst = "it orders the channels as TensorFlow does, with the block outermost";
    return {
        OpRule{"view_copy", "self size", unchanged}.with(same | Trait::Reshapes).viewing(reshapedView),
        OpRule{"executorch_prim::et_view"}.with(same | Trait::Reshapes),
        OpRule{"squeeze_copy unsqueeze_copy alias_copy detach_copy lift_fresh_copy clone view reshape _unsafe_view "
               "flatten "
               "unflatten squeeze unsqueeze alias detach contiguous et_copy::_h2d_copy et_copy::_d2h_copy",
               "self dim", unchanged}
            .with(same)
            .viewing(reshapedView),
        OpRule{"view_as_real_copy", "self", [](const Call& c) { return one(toArray(c.stored("self"))); }}.with(
            Trait::Copies),
        OpRule{"llama::fallback", "input", [](const Call& c) { return one(c.tensor("input")); }}.with(same),
        OpRule{"dropout", "input p train", dropout}.with(same),
        withNarrowIntegers({"_to_copy to type_as", "self", cast})
            .with(same | Trait::Casts | Trait::Elementwise)
            .inFamily("_to_copy")
            .viewing(widenedView)
            .mistakenFor("it rounds to the nearest integer, not towards zero", slipping("!rounds")),
        OpRule{"view_copy.dtype view_copy.dtype_out view.dtype executorch_prim::et_copy_index"}.with(Trait::Copies),
        permutation("permute_copy permute", "self dims").inFamily("permute_copy"),
        permutation("transpose_copy t_copy transpose t", "self dim0 dim1"),
        OpRule{"slice_copy slice", "self dim start end step", slice}
            .with(Trait::Copies)
            .inFamily("slice_copy")
            .mistakenFor("it ignores the step", withNumber("step", 1, 1))
            .mistakenFor("it starts from 0, whatever start says", withNumber("start", 0, 0)),
        OpRule{"narrow_copy narrow", "self dim start length", slice}.with(Trait::Copies),
        OpRule{"select_copy select", "self dim index", slice}.with(Trait::Copies).inFamily("select_copy"),
        OpRule{"slice_scatter", "self src dim start end step", scatterSlice}.mistakenFor("it ignores the step",
                                                                                         withNumber("step", 1, 1)),
        {"select_scatter", "self src dim index", scatterSlice},
        OpRule{"split_with_sizes_copy split_with_sizes", "self split_sizes dim", splitInto}
            .with(Trait::Copies)
            .inFamily("split_with_sizes_copy"),
        OpRule{"split_copy split", "self split_size dim", splitInto}.with(Trait::Copies),
        OpRule{"chunk", "self chunks dim", splitInto}.with(Trait::Copies),
        OpRule{"unbind_copy unbind", "self dim", splitInto}.with(Trait::Copies),
        OpRule{"cat stack", "tensors dim", concatenate}.with(Trait::Copies | Trait::Joins),
        OpRule{"flip", "self dims", flip}.with(Trait::Copies),
        OpRule{"roll", "self shifts dims", roll}
            .with(Trait::Copies)
            .mistakenFor("it rolls the other way", slipping("!backwards")),
        OpRule{"diagonal_copy", "self offset dim1 dim2", diagonal}.with(Trait::Copies),
        OpRule{"unfold_copy", "self dimension size step", unfold}.with(Trait::Copies),
        OpRule{"as_strided_copy", "self size stride storage_offset", asStrided}
            .with(Trait::Copies)
            .mistakenFor("it ignores storage_offset", withNumber("storage_offset", 0, 0)),
        OpRule{"pixel_shuffle", "self upscale_factor", shufflePixels}.mistakenFor(depthFirst, slipping("!depth first")),
        OpRule{"pixel_unshuffle", "self downscale_factor", shufflePixels}.mistakenFor(depthFirst,
                                                                                      slipping("!depth first")),
        OpRule{"preprocess::tile_crop", "input tile_size", cropTiles}.with(Trait::Copies),
    };
}

}  // namespace etscope
