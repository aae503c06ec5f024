#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "core/base/bytes.h"
#include "core/tensor/diff_kernel.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/tensor/quick_kernel.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace etscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

enum Figure {
    AbsError,
    SquaredError,
    SquaredR,
    SquaredT,
    RTimesGap,
    MaxAbs,
    Zeros,
    RelError,
    MaxRel,
    Atol,
    Rtol,
    Surely,
    Perhaps,
    Figures
};
using Lanes = std::array<std::array<float, quickLanes>, Figures>;

/// More than all the rounding in one element's test.
constexpr double slack = 0x1p-21;

template <typename D>
HWY_INLINE auto loadAt(D d, const std::uint8_t* bytes, std::size_t index) {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(d, load<float>(bytes + 4 * index));
#else
    return hn::BitCast(d, hn::LoadU(hn::Repartition<std::uint8_t, D>(), bytes + 4 * index));
#endif
}

/// Adds one to each lane of `counts` where `mask` holds.
template <typename D, typename Counts>
HWY_INLINE void tally(D d, Counts& counts, hn::Mask<D> mask) {
    counts = hn::Sub(counts, hn::BitCast(hn::RebindToSigned<D>(), hn::VecFromMask(d, mask)));
}

// Two loops, since one would need more registers than AVX2 has. Clang also runs out if it inlines or unrolls them.
HWY_NOINLINE void addSums(const std::uint8_t* reference, const std::uint8_t* target, std::size_t count, Lanes& lanes) {
    const hn::CappedTag<float, quickLanes> d;
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < quickLanes; lane += hn::Lanes(d)) {
        auto absError = hn::Zero(d), squaredError = absError, squaredR = absError, squaredT = absError,
             rTimesGap = absError, maxAbs = absError;
        auto zeros = hn::Zero(hn::RebindToSigned<decltype(d)>());
        for (std::size_t i = lane; i < count; i += quickLanes) {
            const auto r = loadAt(d, reference, i);
            const auto t = loadAt(d, target, i);
            const auto gap = hn::Sub(t, r);
            absError = hn::Add(absError, hn::Abs(gap));
            maxAbs = hn::Max(maxAbs, hn::Abs(gap));
            squaredError = hn::Add(squaredError, hn::Mul(gap, gap));
            squaredR = hn::Add(squaredR, hn::Mul(r, r));
            squaredT = hn::Add(squaredT, hn::Mul(t, t));
            rTimesGap = hn::Add(rTimesGap, hn::Mul(r, gap));
            tally(d, zeros, hn::Eq(r, hn::Zero(d)));
        }
        std::size_t row = AbsError;
        const auto keep = [&](auto vector) HWY_ATTR { hn::StoreU(vector, d, lanes[row++].data() + lane); };
        keep(absError);
        keep(squaredError);
        keep(squaredR);
        keep(squaredT);
        keep(rTimesGap);
        keep(maxAbs);
        keep(hn::ConvertTo(d, zeros));
    }
}

HWY_NOINLINE void addTests(const std::uint8_t* reference, const std::uint8_t* target, std::size_t count,
                           const Tolerance& tolerance, Lanes& lanes) {
    const hn::CappedTag<float, quickLanes> d;
    const auto zero = hn::Zero(d);
    const auto atol = hn::Set(d, static_cast<float>(tolerance.atol));
    const auto rtol = hn::Set(d, static_cast<float>(tolerance.rtol));
    const auto up = hn::Set(d, static_cast<float>(1 + slack));
    const auto down = hn::Set(d, static_cast<float>(1 - slack));
    const auto one = hn::Set(d, 1);
    std::size_t ahead = 4 * count;
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < quickLanes; lane += hn::Lanes(d)) {
        auto relError = zero, maxRel = zero, passingAtol = zero, passingRtol = zero;
        auto surely = hn::Zero(hn::RebindToSigned<decltype(d)>()), perhaps = surely;
        for (std::size_t i = lane; i < count; i += quickLanes) {
            // The next block comes in from memory at an even pace while this one is worked on.
            hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<std::uintptr_t>(reference) + ahead));
            hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<std::uintptr_t>(target) + ahead));
            ahead += 4 * hn::Lanes(d);
            const auto r = loadAt(d, reference, i);
            const auto error = hn::Abs(hn::Sub(loadAt(d, target, i), r));
            const auto size = hn::Abs(r);
            const auto inverse = hn::Div(one, size);
            const auto rel = hn::IfThenZeroElse(hn::Eq(error, zero), hn::Mul(error, inverse));
            relError = hn::Add(relError, hn::IfThenZeroElse(hn::Eq(r, zero), rel));
            maxRel = hn::Max(maxRel, rel);
            const auto allowed = hn::Mul(rtol, size);
            const auto bound = hn::Add(atol, allowed);
            const auto most = hn::Mul(error, up);
            tally(d, surely, hn::Gt(hn::Mul(error, down), bound));
            tally(d, perhaps, hn::Gt(most, bound));
            passingAtol = hn::Max(passingAtol, hn::Sub(most, allowed));
            passingRtol =
                hn::Max(passingRtol, hn::IfThenElseZero(hn::Gt(most, atol), hn::Mul(hn::Sub(most, atol), inverse)));
        }
        std::size_t row = RelError;
        const auto keep = [&](auto vector) HWY_ATTR { hn::StoreU(vector, d, lanes[row++].data() + lane); };
        keep(relError);
        keep(maxRel);
        keep(passingAtol);
        keep(passingRtol);
        keep(hn::ConvertTo(d, surely));
        keep(hn::ConvertTo(d, perhaps));
    }
}

/// Joins the lanes half upon half, in the same order on every instruction set.
template <std::size_t Count, typename Join>
HWY_INLINE double folded(const std::array<float, Count>& lanes, Join join) {
    if constexpr (Count == 1) {
        return lanes[0];
    } else {
        std::array<float, Count / 2> half{};
        for (std::size_t i = 0; i < half.size(); ++i) half[i] = join(lanes[i], lanes[i + half.size()]);
        return folded(half, join);
    }
}

bool quickVectors(const std::uint8_t* reference, const std::uint8_t* target, std::size_t count,
                  const Tolerance& tolerance, BlockTotals& totals) {
    Lanes lanes;  // NOLINT(*-member-init): every lane is stored before it is read
    addSums(reference, target, count, lanes);
    addTests(reference, target, count, tolerance, lanes);
    const auto sum = [&](Figure figure) { return folded(lanes[figure], std::plus()); };
    const auto largest = [&](Figure figure) {
        return folded(lanes[figure], [](float a, float b) { return std::max(a, b); });
    };
    const double squaredR = sum(SquaredR);
    const double squaredError = sum(SquaredError);
    const double rTimesGap = sum(RTimesGap);
    // For close tensors, the target's sums follow from the gaps. Their rounding then cancels in the cosine.
    const double squaredT = squaredError < squaredR / 4 ? squaredR + 2 * rTimesGap + squaredError : sum(SquaredT);
    totals = {sum(AbsError),
              squaredError,
              sum(RelError),
              squaredR,
              squaredT,
              squaredR + rTimesGap,
              largest(MaxAbs),
              largest(MaxRel),
              largest(Atol),
              largest(Rtol) * (1 + slack),
              static_cast<std::int64_t>(sum(Surely)),
              static_cast<std::int64_t>(sum(Zeros))};
    constexpr double leastError = 1e-14;
    constexpr double leastSquaredReference = 1e-24;
    constexpr double leastTargetShare = 1e-4;
    const bool allFinite = std::isfinite(squaredError + squaredR + squaredT + totals.relError);
    const bool countsAgree = sum(Surely) == sum(Perhaps);
    const bool errorInRange = totals.maxAbs == 0 || totals.maxAbs > leastError;
    const bool referenceInRange = squaredR > leastSquaredReference || sum(Zeros) == static_cast<double>(count);
    return allFinite && countsAgree && errorInRange && referenceInRange && squaredT >= leastTargetShare * squaredR;
}

}  // namespace etscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etscope {

HWY_EXPORT(quickVectors);

std::optional<BlockTotals> quickDiffBlock(const std::uint8_t* reference, const std::uint8_t* target, std::size_t count,
                                          const Tolerance& tolerance) {
    BlockTotals totals;
    return HWY_DYNAMIC_DISPATCH(quickVectors)(reference, target, count, tolerance, totals) ? std::optional(totals)
                                                                                           : std::nullopt;
}

}  // namespace etscope
#endif
