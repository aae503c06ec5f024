#include <algorithm>

#include "core/base/error.h"
#include "core/ops/families/families.h"
#include "core/ops/families/matmul.h"

// Kernels that read their weights as integers, and scale them on the way.
namespace etscope {
namespace {

Results packedEmbedding(const Call& call) {
    const int bits = call.op().ends_with("4bit") ? 4 : call.op().ends_with("2bit") ? 2 : 8;
    const Tensor weight = call.stored("weight");
    const Tensor scales = call.stored("weight_scales");
    const std::optional<Tensor> zeros =
        call.has("weight_zero_points") ? std::optional(call.stored("weight_zero_points")) : std::nullopt;
    const Array& indices = call.tensor("indices");
    require(weight.rank() == 2 && weight.count() > 0 && !isFloat(weight.dtype()) && sizeOf(weight.dtype()) == 1 &&
            (!zeros || zeros->count() == scales.count()));
    const std::int64_t rows = weight.shape()[0];
    const std::int64_t perByte = 8 / bits;
    const std::int64_t width = weight.shape()[1] * perByte;
    const std::int64_t groups = scales.count() / rows;
    require(groups > 0 && width % groups == 0);
    // Two-bit values start in a byte's low bits, and four-bit values in its high ones unless Vulkan says otherwise.
    const bool highFirst = (bits == 4 && !call.flag("low_first")) != call.flag("!other order");
    require(bits < 8 || !call.flag("!other order"));
    const double sigma = std::max(call.rounding.sigma, Rounding(coarserOf(scales.dtype(), DType::Float32)).sigma);

    Array result = blank(call, {indices.count(), width});
    std::vector<double> bytes(weight.shape()[1]);
    for (std::int64_t i = 0; i < indices.count(); ++i) {
        if (!(indices.values[i] >= 0 && indices.values[i] < static_cast<double>(rows)))
            fail("it uses the index {} on an axis of size {}", indices.values[i], rows);
        const auto row = static_cast<std::int64_t>(indices.values[i]);
        weight.read(row * std::ssize(bytes), bytes);
        for (std::int64_t group = 0, column = 0; group < groups; ++group) {
            const double scale = scales.at(row * groups + group);
            const double zero = zeros ? zeros->at(row * groups + group) : 0;
            for (; column < (group + 1) * (width / groups); ++column) {
                const int byte = static_cast<int>(bytes[column / perByte]);
                const std::int64_t field = highFirst ? perByte - 1 - column % perByte : column % perByte;
                const int stored = bits == 8 ? byte : (byte >> (field * bits) & ((1 << bits) - 1)) - (1 << (bits - 1));
                put(result, i * width + column, (stored - zero) * scale,
                    sigma * std::abs(scale) * (std::abs(stored) + std::abs(zero)));
            }
        }
    }
    return one(std::move(result));
}

/// The weight is [N, K] for a linear layer, with scales for groups along K; else it is [K, N], with a scale for each K.
Results mixedProduct(const Call& call) {
    const Array& input = call.tensor("input");
    const Tensor weight = call.stored("weight");
    const Array& scales = call.tensor("weight_scales");
    require(input.rank() == 2 && weight.rank() == 2 && weight.count() > 0 && !call.has("weight_zero_points"));
    const std::int64_t width = weight.shape()[1];
    const std::int64_t groups = scales.count() / weight.shape()[0];
    require(groups > 0 && groups * weight.shape()[0] == scales.count());
    const std::int64_t groupSize = (width + groups - 1) / groups;
    const auto weights = [&](std::int64_t, std::int64_t row, std::int64_t first, std::span<double> out) {
        weight.read(row * width + first, out);
        for (std::int64_t at = first, end = first + std::ssize(out); at < end;) {
            const std::int64_t group = at / groupSize;
            for (; at < std::min(end, (group + 1) * groupSize); ++at)
                out[at - first] *= scales.values[row * groups + group];
        }
    };
    const bool linear = call.op() == "mixed_linear";
    const std::int64_t inner = input.shape[1];
    const std::int64_t outputs = weight.shape()[linear ? 0 : 1];
    require(weight.shape()[linear ? 1 : 0] == inner);
    Array result(Shape{input.shape[0], outputs});
    addProduct(linear ? MatrixProduct{1, outputs, inner, input.shape[0], weights, columnsOf(input), /*transposed=*/true}
                      : MatrixProduct{1, input.shape[0], inner, outputs, rowsOf(input), weights},
               call.rounding, result);
    return one(std::move(result));
}

}  // namespace

OpRules packedOps() {
    return {
        OpRule{"quantized_decomposed::embedding_byte quantized_decomposed::embedding_4bit "
               "quantized_decomposed::embedding_2bit",
               "weight weight_scales weight_zero_points weight_quant_min weight_quant_max indices", packedEmbedding}
            .inFamily("embedding")
            .mistakenFor("it unpacks each byte from the other end", slipping("!other order")),
        OpRule{"quantized_decomposed::mixed_linear quantized_decomposed::mixed_mm",
               "input weight weight_scales weight_zero_points", mixedProduct}
            .with(Trait::Product)
            .inFamily("addmm")
            .costing([](const Call& call) {
                require(call.described("input").rank() == 2);
                return static_cast<double>(call.described("input").shape()[0]) *
                       static_cast<double>(call.described("weight").count());
            }),
    };
}

}  // namespace etscope
