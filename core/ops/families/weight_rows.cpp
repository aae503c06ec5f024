#include "core/ops/families/weight_rows.h"

#include <hwy/cache_control.h>

#include <algorithm>

// Highway compiles the kernels once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/ops/families/weight_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace etscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using RowTag = hn::CappedTag<double, 8>;
using WordTag = hn::Rebind<std::int32_t, RowTag>;

/// The products of two vectors' worth of weights, from the element `at` of a row on, with their zero point taken off.
template <typename Stored, bool IsPacked, typename Vector>
HWY_INLINE Vector twoProducts(const std::uint8_t* row, const double* vector, std::int64_t length, std::int64_t at,
                              Vector zero) {
    const RowTag d;
    const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
    const auto widened = [&](std::int64_t place) HWY_ATTR {
        const auto stored = hn::LoadU(hn::Rebind<Stored, RowTag>(), reinterpret_cast<const Stored*>(row) + place);
        if constexpr (std::is_same_v<Stored, float>) {
            return stored;
        } else {
            return hn::PromoteTo(WordTag(), stored);
        }
    };
    const auto product = [&](auto weights, const double* values) HWY_ATTR {
        return hn::Mul(hn::Sub(hn::PromoteTo(d, weights), zero), hn::LoadU(d, values));
    };
    if constexpr (IsPacked) {
        constexpr int bits = 4;
        const auto bytes = widened(at / 2);
        return hn::Add(product(hn::And(bytes, hn::Set(WordTag(), (1 << bits) - 1)), vector + at / 2),
                       product(hn::ShiftRight<bits>(bytes), vector + (length + at) / 2));
    } else {
        return hn::Add(product(widened(at), vector + at), product(widened(at + lanes), vector + at + lanes));
    }
}

template <typename Stored, bool IsPacked>
void addRowsOf(const Tensor& weight, const double* vector, std::int64_t first, double scale, std::span<double> sums) {
    // Four bits are stored with this added.
    constexpr double added = IsPacked ? 8 : 0;
    constexpr std::int64_t bytesAhead = 2048;
    const RowTag d;
    const std::int64_t length = weight.shape()[1];
    const std::int64_t rowBytes = IsPacked ? length / 2 : length * std::int64_t{sizeof(Stored)};
    const Quantisation unquantised{{1}, {0}};
    const Quantisation& grid = weight.quantisation() ? *weight.quantisation() : unquantised;
    const std::int64_t period = grid.scales.size() == 1 ? length : grid.period;
    std::size_t group = first * length / period % grid.scales.size();
    const std::uint8_t* row = weight.bytes().data() + first * rowBytes;
    for (double& sum : sums) {
        auto total = hn::Zero(d);
        for (std::int64_t start = 0; start < length; start += period) {
            const auto zero = hn::Set(d, grid.zeroPoints[group] + added);
            auto own = hn::Zero(d);
            for (std::int64_t at = start; at < start + period; at += 2 * hn::Lanes(d)) {
                if constexpr (std::is_same_v<Stored, float>) hwy::Prefetch(row + at * sizeof(float) + bytesAhead);
                own = hn::Add(own, twoProducts<Stored, IsPacked>(row, vector, length, at, zero));
            }
            total = hn::MulAdd(own, hn::Set(d, grid.scales[group]), total);
            if (++group == grid.scales.size()) group = 0;
        }
        sum += scale * hn::GetLane(hn::SumOfLanes(d, total));
        row += rowBytes;
    }
}

void addWeightRows(const Tensor& weight, const double* vector, std::int64_t first, double scale,
                   std::span<double> sums) {
    if (weight.isPacked()) return addRowsOf<std::uint8_t, true>(weight, vector, first, scale, sums);
    if (weight.dtype() == DType::Int8) return addRowsOf<std::int8_t, false>(weight, vector, first, scale, sums);
    addRowsOf<float, false>(weight, vector, first, scale, sums);
}

}  // namespace etscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etscope {

HWY_EXPORT(addWeightRows);

bool WeightRows::takes(const Tensor& weight) {
    // Two of the widest vectors.
    constexpr std::int64_t together = 16;
    if (weight.rank() != 2 || !weight.hasData() || weight.count() == 0) return false;
    const std::int64_t length = weight.shape()[1];
    const Quantisation* grid = weight.quantisation().get();
    const std::int64_t period = grid && grid->scales.size() > 1 ? grid->period : length;
    const bool isAligned = reinterpret_cast<std::uintptr_t>(weight.bytes().data()) % sizeOf(weight.dtype()) == 0;
    return (weight.dtype() == DType::Float32 || weight.dtype() == DType::Int8) && isAligned &&
           weight.strides() == Shape{length, 1} && period % together == 0 && length % period == 0;
}

WeightRows::WeightRows(const Tensor& weight, std::span<const double> vector)
    : weight_(weight), vector_(vector.begin(), vector.end()) {
    const std::size_t low = weight.nibbles() == Nibbles::LowFirst ? 0 : 1;
    const std::size_t half = weight.isPacked() ? vector.size() / 2 : 0;
    for (std::size_t i = 0; i < half; ++i) {
        vector_[i] = vector[2 * i + low];
        vector_[half + i] = vector[2 * i + 1 - low];
    }
}

void WeightRows::addTo(std::int64_t first, double scale, std::span<double> sums) const {
    HWY_DYNAMIC_DISPATCH(addWeightRows)(weight_, vector_.data(), first, scale, sums);
}

}  // namespace etscope
#endif
