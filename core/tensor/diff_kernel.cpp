#include "core/tensor/diff_kernel.h"

#include <algorithm>
#include <array>

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/tensor/diff_kernel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace etscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <bool RuntimeRule>
BlockTotals totalsOf(const double* reference, const double* target, std::size_t count, const Tolerance& tolerance) {
    const hn::CappedTag<double, diffLanes> d;
    const auto zero = hn::Zero(d);
    const auto atol = hn::Set(d, tolerance.atol);
    const auto rtol = hn::Set(d, tolerance.rtol);
    std::array<std::array<double, diffLanes>, 10> lanes{};
    BlockTotals totals;
    for (std::size_t lane = 0; lane < diffLanes; lane += hn::Lanes(d)) {
        auto absError = zero, squaredError = zero, relError = zero, squaredR = zero, squaredT = zero, product = zero;
        auto maxAbs = zero, maxRel = zero, passingAtol = zero, passingRtol = zero;
        std::size_t mismatches = 0;
        std::size_t zeroReferences = 0;
        for (std::size_t i = lane; i < count; i += diffLanes) {
            const auto r = hn::LoadU(d, reference + i);
            const auto t = hn::LoadU(d, target + i);
            const auto error = hn::Abs(hn::Sub(t, r));
            const auto rel = hn::IfThenZeroElse(hn::Eq(error, zero), hn::Div(error, hn::Abs(r)));
            const auto isZero = hn::Eq(r, zero);
            absError = hn::Add(absError, error);
            squaredError = hn::Add(squaredError, hn::Mul(error, error));
            relError = hn::Add(relError, hn::IfThenZeroElse(isZero, rel));
            squaredR = hn::Add(squaredR, hn::Mul(r, r));
            squaredT = hn::Add(squaredT, hn::Mul(t, t));
            product = hn::Add(product, hn::Mul(r, t));
            maxAbs = hn::Max(maxAbs, error);
            maxRel = hn::Max(maxRel, rel);
            zeroReferences += hn::CountTrue(d, isZero);

            auto tested = error;
            auto scale = hn::Abs(r);
            if constexpr (RuntimeRule) {
                if (tolerance.scalesWithTarget) scale = hn::Abs(t);
                if (tolerance.differenceInFloat32)
                    tested = hn::PromoteTo(d, hn::DemoteTo(hn::Rebind<float, decltype(d)>(), error));
            }
            const auto allowed = hn::Mul(rtol, scale);
            mismatches += hn::CountTrue(d, hn::Gt(tested, hn::Add(atol, allowed)));
            passingAtol = hn::Max(passingAtol, hn::Sub(tested, allowed));
            passingRtol =
                hn::Max(passingRtol, hn::IfThenElseZero(hn::Gt(tested, atol), hn::Div(hn::Sub(tested, atol), scale)));
        }
        std::size_t row = 0;
        const auto keep = [&](auto vector) HWY_ATTR { hn::StoreU(vector, d, lanes[row++].data() + lane); };
        keep(absError);
        keep(squaredError);
        keep(relError);
        keep(squaredR);
        keep(squaredT);
        keep(product);
        keep(maxAbs);
        keep(maxRel);
        keep(passingAtol);
        keep(passingRtol);
        totals.mismatches += static_cast<std::int64_t>(mismatches);
        totals.zeroReferences += static_cast<std::int64_t>(zeroReferences);
    }
    std::size_t row = 0;
    for (double* sum : {&totals.absError, &totals.squaredError, &totals.relError, &totals.squaredReference,
                        &totals.squaredTarget, &totals.product}) {
        for (const double part : lanes[row++]) *sum += part;
    }
    for (double* largest : {&totals.maxAbs, &totals.maxRel, &totals.passingAtol, &totals.passingRtol}) {
        for (const double part : lanes[row++]) *largest = std::max(*largest, part);
    }
    return totals;
}

BlockTotals diffVectors(const double* reference, const double* target, std::size_t count, const Tolerance& tolerance) {
    return tolerance.scalesWithTarget || tolerance.differenceInFloat32
               ? totalsOf<true>(reference, target, count, tolerance)
               : totalsOf<false>(reference, target, count, tolerance);
}

}  // namespace etscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etscope {

HWY_EXPORT(diffVectors);

BlockTotals diffBlock(const double* reference, const double* target, std::size_t count, const Tolerance& tolerance) {
    return HWY_DYNAMIC_DISPATCH(diffVectors)(reference, target, count, tolerance);
}

}  // namespace etscope
#endif
