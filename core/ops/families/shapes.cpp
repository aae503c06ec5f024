#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "core/ops/families/families.h"

// A compiled graph has only the upper bounds of sizes that each run chooses, and its runtime works out the rest.
namespace etscope {
namespace {

using Shapes = std::vector<Shape>;

/// The shape of the first tensor among the arguments.
Shape firstShape(const Call& call) {
    const Shapes all = call.shapesOf();
    require(!all.empty());
    return all[0];
}

/// An axis of a shape that has any.
int axisIn(const Call& call, std::string_view name, const Shape& shape) {
    require(!shape.empty());
    return call.axis(name, static_cast<int>(shape.size()), 0);
}

Shapes likeFirst(const Call& call) {
    return {firstShape(call)};
}

Shapes broadcastOfAll(const Call& call) {
    Shape shape;
    for (const Shape& each : call.shapesOf()) shape = broadcastShape(shape, each);
    return {shape};
}

/// For each of the last `spatial` axes, the number of places that a window takes.
Shape slid(const Call& call, Shape shape, const Shape& window, const Shape& strides) {
    const int spatial = static_cast<int>(window.size());
    require(std::ssize(shape) > spatial);
    const Shape before = call.perAxis("padding", spatial, 0);
    const Shape after = call.has("padding_after") ? call.perAxis("padding_after", spatial, 0) : before;
    const Shape dilation = call.perAxis("dilation", spatial, 1);
    const Shape extra = call.perAxis("output_padding", spatial, 0);
    for (int i = 0; i < spatial; ++i) {
        std::int64_t& size = shape[shape.size() - spatial + i];
        require(strides[i] > 0 && size <= INT32_MAX && window[i] <= INT32_MAX);
        const std::int64_t reach = dilation[i] * (window[i] - 1) + 1;
        if (call.flag("transposed")) {
            size = (size - 1) * strides[i] - before[i] - after[i] + reach + extra[i];
            continue;
        }
        const std::int64_t room = size + before[i] + after[i] - reach;
        const bool overhangs =
            call.flag("ceil_mode") && room % strides[i] != 0 && (room / strides[i] + 1) * strides[i] < size + before[i];
        size = room / strides[i] + (overhangs ? 2 : 1);
    }
    return shape;
}

Shapes ofConvolution(const Call& call) {
    const Shape& weight = call.described("weight").shape();
    require(weight.size() >= 3 && call.described("input").shape().size() == weight.size());
    const Shape window(weight.begin() + 2, weight.end());
    Shape shape = slid(call, firstShape(call), window, call.perAxis("stride", static_cast<int>(window.size()), 1));
    shape[1] = call.flag("transposed") ? elementCount(Shape{weight[1], call.integer("groups", 1)}) : weight[0];
    return {shape};
}

Shapes ofPool(const Call& call) {
    const int axes = axesInName(call.op());
    const Shape window = call.perAxis("kernel_size", axes, 1);
    return {slid(call, firstShape(call), window,
                 call.integers("stride").empty() ? window : call.perAxis("stride", axes, 1))};
}

Shapes ofResize(const Call& call) {
    Shape shape = firstShape(call);
    const Shape sizes = call.integers("output_size");
    const std::vector<double> factors = call.numbers("scale_factors");
    require(shape.size() == 2 + std::max(sizes.size(), factors.size()));
    for (std::size_t i = 0; i + 2 < shape.size(); ++i) {
        const double size = i < sizes.size()     ? static_cast<double>(sizes[i])
                            : i < factors.size() ? static_cast<double>(shape[2 + i]) * factors[i]
                                                 : NAN;
        require(size >= 0 && size <= INT32_MAX);
        shape[2 + i] = static_cast<std::int64_t>(size);
    }
    return {shape};
}

Shapes ofLinear(const Call& call) {
    Shape shape = firstShape(call);
    require(!shape.empty() && call.described("weight").rank() == 2);
    shape.back() = call.described("weight").shape()[0];
    return {shape};
}

/// The two matrices are the last tensors.
Shapes ofMatrixProduct(const Call& call) {
    const Shapes all = call.shapesOf();
    require(all.size() >= 2);
    const Shape& left = all[all.size() - 2];
    const Shape& right = all.back();
    require(left.size() >= 2 && right.size() >= 2);
    Shape shape = broadcastShape({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
    shape.insert(shape.end(), {left[left.size() - 2], right.back()});
    return {shape};
}

Shapes ofAttention(const Call& call) {
    Shape shape = firstShape(call);
    require(!shape.empty() && call.described("value").rank() > 0);
    shape.back() = call.described("value").shape().back();
    return {shape};
}

Shapes ofReduction(const Call& call) {
    const Shape source = firstShape(call);
    const Shape axes = call.integers("dim");
    Shape shape;
    for (int axis = 0; axis < std::ssize(source); ++axis) {
        const auto names = [&](std::int64_t given) {
            return normalAxis(given, static_cast<int>(source.size())) == axis;
        };
        const bool reduced = axes.empty() || std::ranges::any_of(axes, names);
        if (!reduced || call.flag("keepdim")) shape.push_back(reduced ? 1 : source[axis]);
    }
    return {shape};
}

Shapes ofLayerNorm(const Call& call) {
    const Shape shape = firstShape(call);
    const std::size_t axes = std::min(call.integers("normalized_shape").size(), shape.size());
    Shape statistics = shape;
    std::fill_n(statistics.rbegin(), axes, 1);
    return {shape, statistics};
}

Shapes ofGroupNorm(const Call& call) {
    const Shape shape = firstShape(call);
    require(!shape.empty());
    return {shape, {shape[0], call.integer("group")}};
}

/// One scale for each block; the blocks are whole along the last axes.
Shapes ofChosenScales(const Call& call) {
    const Shape source = firstShape(call);
    Shape block = call.integers("block_size");
    block.resize(source.size(), 1);
    Shape shape;
    for (std::size_t axis = 0; axis < source.size(); ++axis) {
        require(block[axis] > 0);
        const bool isRow = !call.has("block_size") && axis + 1 == source.size();
        shape.push_back(isRow ? 1 : std::max<std::int64_t>(source[axis] / block[axis], 1));
    }
    return {call.op() == "choose_qparams" ? Shape{1} : shape};
}

Shapes ofView(const Call& call) {
    Shape shape = call.integers("size");
    if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
        *open = 1;
        *open = elementCount(firstShape(call)) / std::max<std::int64_t>(elementCount(shape), 1);
    }
    return {shape};
}

/// The ops squeeze_copy and unsqueeze_copy share their row with every op that keeps the order of its elements.
Shapes ofSqueezing(const Call& call) {
    Shape shape = firstShape(call);
    const int rank = static_cast<int>(shape.size());
    if (call.op() == "unsqueeze_copy") {
        shape.insert(shape.begin() + call.axis("dim", rank + 1), 1);
    } else if (call.op() == "squeeze_copy" && rank > 0) {
        for (const std::int64_t given : call.integers("dim")) {
            std::int64_t& size = shape[normalAxis(given, rank)];
            size = size == 1 ? -1 : size;
        }
        std::erase(shape, -1);
    }
    return {shape};
}

Shapes ofPermutation(const Call& call) {
    const Shape source = firstShape(call);
    if (call.op() == "t_copy") return {{source.rbegin(), source.rend()}};
    require(call.integers("dims").size() == source.size());
    Shape shape;
    for (const std::int64_t axis : call.integers("dims"))
        shape.push_back(source[normalAxis(axis, static_cast<int>(source.size()))]);
    return {shape};
}

Shapes ofSlice(const Call& call) {
    Shape shape = firstShape(call);
    std::int64_t& size = shape[axisIn(call, "dim", shape)];
    const auto bound = [&](std::int64_t index) {
        return std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size);
    };
    const std::int64_t length =
        std::max<std::int64_t>(bound(call.integer("end", size)) - bound(call.integer("start", 0)), 0);
    const std::int64_t step = call.integer("step", 1);
    require(step > 0);
    size = (length + step - 1) / step;
    return {shape};
}

Shapes ofSelect(const Call& call) {
    Shape shape = firstShape(call);
    shape.erase(shape.begin() + axisIn(call, "dim", shape));
    return {shape};
}

Shapes ofSplit(const Call& call) {
    Shape shape = firstShape(call);
    Shapes shapes;
    for (const std::int64_t size : call.integers("split_sizes")) {
        shape[axisIn(call, "dim", shape)] = size;
        shapes.push_back(shape);
    }
    return shapes;
}

Shapes ofConcatenation(const Call& call) {
    Shape shape = firstShape(call);
    const int axis = axisIn(call, "dim", shape);
    shape[axis] = 0;
    for (const Shape& piece : call.shapesOf("tensors")) {
        require(piece.size() == shape.size() && shape[axis] <= INT32_MAX);
        shape[axis] += piece[axis];
    }
    return {shape};
}

Shapes ofPadding(const Call& call) {
    Shape shape = firstShape(call);
    const Shape amounts = call.integers(call.has("padding") ? "padding" : "pad");
    require(amounts.size() <= 2 * shape.size());
    for (std::size_t i = 0; i < amounts.size(); ++i) shape[shape.size() - 1 - i / 2] += amounts[i];
    return {shape};
}

Shapes ofExpansion(const Call& call) {
    const bool repeats = call.op() == "repeat";
    Shape shape = call.integers(repeats ? "repeats" : "size");
    Shape source = firstShape(call);
    require(source.size() <= shape.size());
    source.insert(source.begin(), shape.size() - source.size(), 1);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (repeats) shape[axis] = elementCount(Shape{shape[axis], source[axis]});
        if (shape[axis] == -1) shape[axis] = source[axis];
    }
    return {shape};
}

Shapes ofPixelShuffle(const Call& call) {
    Shape shape = firstShape(call);
    const std::int64_t factor = call.integer("upscale_factor");
    const std::size_t rank = shape.size();
    require(rank >= 3 && factor > 0 && factor * factor <= shape[rank - 3]);
    shape[rank - 3] /= factor * factor;
    shape[rank - 2] *= factor;
    shape[rank - 1] *= factor;
    return {shape};
}

Shapes ofPixelUnshuffle(const Call& call) {
    Shape shape = firstShape(call);
    const std::int64_t factor = call.integer("downscale_factor");
    const std::size_t rank = shape.size();
    require(rank >= 3 && factor > 0 && factor <= shape[rank - 1]);
    shape[rank - 3] = elementCount(Shape{shape[rank - 3], factor, factor});
    shape[rank - 2] /= factor;
    shape[rank - 1] /= factor;
    return {shape};
}

Shapes ofAdaptivePool(const Call& call) {
    Shape shape = firstShape(call);
    const Shape sizes = call.perAxis("output_size", axesInName(call.op()), 1);
    require(sizes.size() < shape.size());
    std::ranges::copy(sizes, shape.end() - std::ssize(sizes));
    return {shape};
}

Shapes ofGate(const Call& call) {
    Shape shape = firstShape(call);
    require(!shape.empty());
    shape[call.axis("dim", static_cast<int>(shape.size()), -1)] /= 2;
    return {shape};
}

Shapes ofNarrowing(const Call& call) {
    Shape shape = firstShape(call);
    shape[axisIn(call, "dim", shape)] = call.integer("length");
    return {shape};
}

Shapes ofUnfolding(const Call& call) {
    Shape shape = firstShape(call);
    std::int64_t& size = shape[axisIn(call, "dimension", shape)];
    require(call.integer("step") > 0);
    size = (size - call.integer("size")) / call.integer("step") + 1;
    shape.push_back(call.integer("size"));
    return {shape};
}

Shapes ofEmbedding(const Call& call) {
    Shape shape = call.described("indices").shape();
    const Shape table = firstShape(call);
    require(table.size() == 2);
    shape.push_back(table[1] * (call.op().ends_with("4bit") ? 2 : call.op().ends_with("2bit") ? 4 : 1));
    return {shape};
}

Shapes ofIndexSelect(const Call& call) {
    Shape shape = firstShape(call);
    shape[axisIn(call, "dim", shape)] = call.described("index").count();
    return {shape};
}

/// Covers only indexing with one tensor of indices, for the first axis.
Shapes ofIndexing(const Call& call) {
    const Shape source = firstShape(call);
    const Shapes indices = call.shapesOf("indices");
    // A mask takes as many rows as it has marks.
    const std::vector<DType> dtypes = call.dtypesOf("indices");
    require(!source.empty() && call.lengthOf("indices") == 1 && dtypes.size() == 1 && sizeOf(dtypes[0]) > 1);
    Shape shape = indices[0];
    shape.insert(shape.end(), source.begin() + 1, source.end());
    return {shape};
}

Shapes ofRange(const Call& call) {
    const double count = std::ceil((call.number("end") - call.number("start", 0)) / call.number("step", 1));
    require(count >= 0 && count <= INT32_MAX);
    return {{static_cast<std::int64_t>(count)}};
}

Shapes ofGridSample(const Call& call) {
    const Shape image = firstShape(call);
    const Shape& grid = call.described("grid").shape();
    require(image.size() == 4 && grid.size() == 4);
    return {{image[0], image[1], grid[1], grid[2]}};
}

Shapes ofGridPriors(const Call& call) {
    const Shape plane = firstShape(call);
    require(plane.size() >= 2);
    return {{elementCount(std::span(plane).last(2)), 2}};
}

/// The result, and then the caches that it writes.
Shapes ofCachedAttention(const Call& call) {
    return {firstShape(call), call.described("key_cache").shape(), call.described("value_cache").shape()};
}

struct ShapeRule {
    std::string_view rows;  ///< one name from each
    Shapes (*shapes)(const Call&);
};

constexpr ShapeRule shapeRules[] = {
    {"_softmax prelu rms_norm _native_batch_norm_legit_no_training flip full_like copy llama::custom_sdpa "
     "et_vk::apply_rotary_emb_interleaved",
     likeFirst},
    {"convolution", ofConvolution},
    {"max_pool2d avg_pool2d", ofPool},
    {"upsample_nearest2d.vec upsample_bilinear2d.vec _upsample_bilinear2d_aa.vec", ofResize},
    {"linear", ofLinear},
    {"mm bmm matmul addmm", ofMatrixProduct},
    {"scaled_dot_product_attention", ofAttention},
    {"mean sum amax argmax any", ofReduction},
    {"native_layer_norm", ofLayerNorm},
    {"native_group_norm", ofGroupNorm},
    {"choose_qparams choose_qparams_per_token_asymmetric choose_qparams_affine", ofChosenScales},
    {"view_copy", ofView},
    {"squeeze_copy", ofSqueezing},
    {"permute_copy t_copy", ofPermutation},
    {"slice_copy", ofSlice},
    {"select_copy", ofSelect},
    {"split_with_sizes_copy", ofSplit},
    {"cat", ofConcatenation},
    {"constant_pad_nd reflection_pad1d replication_pad1d", ofPadding},
    {"_adaptive_avg_pool2d", ofAdaptivePool},
    {"glu", ofGate},
    {"narrow_copy", ofNarrowing},
    {"pixel_unshuffle", ofPixelUnshuffle},
    {"expand_copy repeat", ofExpansion},
    {"pixel_shuffle", ofPixelShuffle},
    {"unfold_copy", ofUnfolding},
    {"embedding quantized_decomposed::embedding_4bit", ofEmbedding},
    {"index_select", ofIndexSelect},
    {"index", ofIndexing},
    {"gather", [](const Call& call) { return call.shapesOf("index"); }},
    {"arange", ofRange},
    {"full zeros ones",
     [](const Call& call) { return Shapes{call.dtypeOf("size") ? firstShape(call) : call.integers("size")}; }},
    {"scalar_tensor", [](const Call&) { return Shapes(1); }},
    {"grid_sampler_2d", ofGridSample},
    {"et_vk::grid_priors", ofGridPriors},
    {"et_vk::apply_rotary_emb et_vk::apply_rotary_emb_hf", [](const Call& call) { return call.shapesOf(); }},
    {"llama::update_cache", [](const Call& call) { return call.shapesOf("cache"); }},
    {"llama::sdpa_with_kv_cache", ofCachedAttention},
};

}  // namespace

void addShapes(OpRule& rule) {
    if (rule.is(Trait::Elementwise)) rule.shapes = broadcastOfAll;
    if (rule.is(Trait::Quantises | Trait::Dequantises)) rule.shapes = likeFirst;
    for (const std::string_view name : split(rule.names, ' ')) {
        for (const ShapeRule& each : shapeRules) {
            if (contains(each.rows, name) && isOneOf(name, each.rows)) rule.shapes = each.shapes;
        }
    }
}

}  // namespace etscope
