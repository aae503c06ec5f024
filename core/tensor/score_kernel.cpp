#include "core/tensor/score_kernel.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/tensor/score_kernel.cpp"
#include <hwy/foreach_target.h>
// These must follow it.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace etscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

std::size_t skipUpTo(const float* scores, std::size_t at, std::size_t count, float least) {
    const hn::ScalableTag<float> d;
    const std::size_t lanes = hn::Lanes(d);
    const auto above = [&](std::size_t i) HWY_ATTR { return hn::Gt(hn::LoadU(d, scores + i), hn::Set(d, least)); };
    while (at + 2 * lanes <= count && hn::AllFalse(d, hn::Or(above(at), above(at + lanes)))) at += 2 * lanes;
    return at;
}

/// With w = exp(a - topA) and the gap g = (b - topB) - (a - topA): the sums of w, of w g and of w (exp(g) - 1 - g).
/// `count` is a multiple of 16.
std::array<double, 3> softmaxSums(const float* a, const float* b, std::size_t count, float topA, float topB) {
    const hn::CappedTag<float, 16> d;
    auto weights = hn::Zero(d);
    auto gaps = weights;
    auto curves = weights;
    for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
        const auto x = hn::LoadU(d, a + i);
        const auto y = hn::LoadU(d, b + i);
        const auto weight = hn::Exp(d, hn::Sub(x, hn::Set(d, topA)));
        // A choice that both sides rule out has no weight, and no gap either.
        const auto gap = hn::Sub(hn::IfThenZeroElse(hn::Eq(x, y), hn::Sub(y, x)), hn::Set(d, topB - topA));
        const auto weighted = hn::Mul(weight, gap);
        auto series = hn::MulAdd(gap, hn::Set(d, 1.F / 5040), hn::Set(d, 1.F / 720));
        series = hn::MulAdd(gap, hn::MulAdd(gap, series, hn::Set(d, 1.F / 120)), hn::Set(d, 1.F / 24));
        series = hn::MulAdd(gap, hn::MulAdd(gap, series, hn::Set(d, 1.F / 6)), hn::Set(d, 0.5F));
        auto curve = hn::Mul(hn::Mul(weighted, gap), series);
        constexpr float widestSeriesGap = 0.4F;
        if (const auto far = hn::Gt(hn::Abs(gap), hn::Set(d, widestSeriesGap)); !hn::AllFalse(d, far)) {
            const auto other = hn::Exp(d, hn::Sub(y, hn::Set(d, topB)));
            curve = hn::IfThenElse(far, hn::Sub(hn::Sub(other, weight), weighted), curve);
        }
        weights = hn::Add(weights, weight);
        gaps = hn::Add(gaps, weighted);
        curves = hn::Add(curves, curve);
    }
    return {hn::GetLane(hn::SumOfLanes(d, weights)), hn::GetLane(hn::SumOfLanes(d, gaps)),
            hn::GetLane(hn::SumOfLanes(d, curves))};
}

double exponentiate(const double* scores, std::size_t count, double* out) {
    const hn::ScalableTag<double> d;
    const std::size_t lanes = hn::Lanes(d);
    const std::size_t whole = count / lanes * lanes;
    auto tops = hn::Set(d, -HUGE_VAL);
    auto sums = hn::Zero(d);
    for (std::size_t i = 0; i < whole; i += lanes) {
        tops = hn::Max(tops, hn::LoadU(d, scores + i));
        sums = hn::Add(sums, hn::LoadU(d, scores + i));
    }
    double top = hn::GetLane(hn::MaxOfLanes(d, tops));
    double sum = hn::GetLane(hn::SumOfLanes(d, sums));
    for (std::size_t i = whole; i < count; ++i) {
        top = std::max(top, scores[i]);
        sum += scores[i];
    }
    // Without vector instructions, the largest of infinities below zero comes out as the lowest number.
    if (std::isnan(sum) || std::abs(top) >= std::numeric_limits<double>::max()) return NAN;
    for (std::size_t i = 0; i < whole; i += lanes)
        hn::StoreU(hn::Exp(d, hn::Sub(hn::LoadU(d, scores + i), hn::Set(d, top))), d, out + i);
    for (std::size_t i = whole; i < count; ++i) out[i] = std::exp(scores[i] - top);
    return top;
}

}  // namespace etscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etscope {
namespace {

HWY_EXPORT(skipUpTo);
HWY_EXPORT(softmaxSums);
HWY_EXPORT(exponentiate);

}  // namespace

std::size_t firstAbove(std::span<const float> scores, std::size_t first, float least) {
    std::size_t at = HWY_DYNAMIC_DISPATCH(skipUpTo)(scores.data(), first, scores.size(), least);
    while (at < scores.size() && !(scores[at] > least)) ++at;
    return at;
}

double shiftedExponentials(std::span<const double> scores, double* out) {
    return HWY_DYNAMIC_DISPATCH(exponentiate)(scores.data(), scores.size(), out);
}

double quickDivergence(std::span<const float> a, std::span<const float> b, float topA, float topB) {
    constexpr std::size_t lanes = 16;
    constexpr std::size_t block = 64 * lanes;
    std::array<double, 3> totals{};
    const auto add = [&](const float* x, const float* y, std::size_t count) {
        const std::array<double, 3> sums = HWY_DYNAMIC_DISPATCH(softmaxSums)(x, y, count, topA, topB);
        for (std::size_t i = 0; i < sums.size(); ++i) totals[i] += sums[i];
    };
    const std::size_t whole = a.size() / lanes * lanes;
    for (std::size_t at = 0; at < whole; at += block) add(&a[at], &b[at], std::min(block, whole - at));
    std::array<float, 2 * lanes> rest{};
    rest.fill(-INFINITY);
    std::ranges::copy(a.subspan(whole), rest.begin());
    std::ranges::copy(b.subspan(whole), rest.begin() + lanes);
    add(rest.data(), rest.data() + lanes, lanes);
    const double growth = (totals[1] + totals[2]) / totals[0];
    return totals[2] / totals[0] + (std::log1p(growth) - growth);
}

}  // namespace etscope
#endif
