#include "core/tensor/decode.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/base/bytes.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/tensor/decode.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace etscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// `widen` gives float32, which holds all these dtypes exactly.
template <typename T, typename Out, typename Widen>
std::size_t decodeWith(const std::uint8_t* elements, Out* out, std::size_t count, Widen widen) {
    const hn::CappedTag<Out, 64 / sizeof(Out)> wide;
    const hn::Rebind<T, decltype(wide)> narrow;
    const hn::Rebind<float, decltype(wide)> floats;
    const std::size_t lanes = hn::Lanes(wide);
    const auto decodeAt = [&](std::size_t at) HWY_ATTR {
#if HWY_TARGET == HWY_SCALAR
        const auto stored = hn::Set(narrow, load<T>(elements + at * sizeof(T)));
#else
        const auto stored = hn::BitCast(
            narrow, hn::LoadU(hn::Repartition<std::uint8_t, decltype(narrow)>(), elements + at * sizeof(T)));
#endif
        if constexpr (std::is_same_v<Out, float>) {
            hn::StoreU(widen(floats, stored), wide, out + at);
        } else {
            hn::StoreU(hn::PromoteTo(wide, widen(floats, stored)), wide, out + at);
        }
    };
    std::size_t done = 0;
    // A long read is of one row of many, and the processor does not look ahead across a page by itself.
    constexpr std::size_t cacheLine = 64 / sizeof(T);
    constexpr int longRead = 256;
    constexpr int pageBytes = 4096;
    for (; count >= longRead && done + cacheLine <= count; done += cacheLine) {
        hwy::Prefetch(elements + done * sizeof(T) + pageBytes);
        for (std::size_t i = 0; i < cacheLine; i += lanes) decodeAt(done + i);
    }
    for (; done + lanes <= count; done += lanes) decodeAt(done);
    return done;
}

/// Decodes as many whole vectors as it can, and returns how many elements that was.
template <typename Out>
std::size_t decodeTo(DType dtype, const std::uint8_t* elements, Out* out, std::size_t count) {
    const auto toInt = [](auto floats, auto v)
                           HWY_ATTR { return hn::PromoteTo(hn::Rebind<std::int32_t, decltype(floats)>(), v); };
    const auto fromInt = [&](auto floats, auto v) HWY_ATTR { return hn::ConvertTo(floats, toInt(floats, v)); };
    switch (dtype) {
    case DType::Float32: return decodeWith<float>(elements, out, count, [](auto, auto v) HWY_ATTR { return v; });
    case DType::Int8: return decodeWith<std::int8_t>(elements, out, count, fromInt);
    case DType::UInt8: return decodeWith<std::uint8_t>(elements, out, count, fromInt);
    case DType::BFloat16:
        return decodeWith<std::uint16_t>(elements, out, count, [&](auto floats, auto v) HWY_ATTR {
            return hn::BitCast(floats, hn::ShiftLeft<16>(toInt(floats, v)));
        });
    case DType::Float16:
        return decodeWith<std::uint16_t>(elements, out, count, [&](auto floats, auto v) HWY_ATTR {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
            return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(floats)>(), v));
#else
            // By hand, because Highway's portable conversion loses infinities and NaN.
            const hn::Rebind<std::int32_t, decltype(floats)> ints;
            const auto bits = toInt(floats, v);
            const auto size = hn::And(bits, hn::Set(ints, 0x7fff));
            const auto bias =
                hn::IfThenElse(hn::Gt(size, hn::Set(ints, 0x7bff)), hn::Set(ints, 224 << 23), hn::Set(ints, 112 << 23));
            const auto normal = hn::Add(hn::ShiftLeft<13>(size), bias);
            const auto tiny = hn::BitCast(ints, hn::Mul(hn::ConvertTo(floats, size), hn::Set(floats, 0x1p-24F)));
            const auto magnitude = hn::IfThenElse(hn::Lt(size, hn::Set(ints, 0x400)), tiny, normal);
            return hn::BitCast(floats, hn::Or(magnitude, hn::ShiftLeft<16>(hn::Xor(bits, size))));
#endif
        });
    default: return 0;
    }
}

std::size_t decodeVectors(DType dtype, const std::uint8_t* elements, double* out, std::size_t count) {
    return decodeTo(dtype, elements, out, count);
}

std::size_t decodeFloats(DType dtype, const std::uint8_t* elements, float* out, std::size_t count) {
    return decodeTo(dtype, elements, out, count);
}

void applyScales(const Quantisation& parameters, std::int64_t first, std::span<double> values) {
    const hn::ScalableTag<double> d;
    const auto groups = static_cast<std::int64_t>(parameters.scales.size());
    std::int64_t group = groups == 1 ? 0 : first / parameters.period % groups;
    std::size_t left = groups == 1 ? values.size() : parameters.period - first % parameters.period;
    for (std::size_t at = 0; at < values.size(); left = parameters.period) {
        const std::size_t end = std::min(at + left, values.size());
        const double zero = parameters.zeroPoints[group];
        const double scale = parameters.scales[group];
        for (; at + hn::Lanes(d) <= end; at += hn::Lanes(d))
            hn::StoreU(hn::Mul(hn::Sub(hn::LoadU(d, &values[at]), hn::Set(d, zero)), hn::Set(d, scale)), d,
                       &values[at]);
        for (; at < end; ++at) values[at] = (values[at] - zero) * scale;
        if (++group == groups) group = 0;
    }
}

}  // namespace etscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etscope {
namespace {

HWY_EXPORT(decodeVectors);
HWY_EXPORT(decodeFloats);
HWY_EXPORT(applyScales);

/// A float of 8 or 16 bits.
double smallFloat(DType dtype, unsigned bits) {
    const DTypeInfo& info = infoOf(dtype);
    if (dtype == DType::Float8E8M0Fnu) {
        // It is all exponent: it has no sign, no zero and no infinity.
        const double power = std::ldexp(1.0, static_cast<int>(bits) + info.minExponent);
        return power > info.largest ? NAN : power;
    }
    const unsigned signBit = 1U << (8 * info.size - 1);
    const auto fractionBits = static_cast<unsigned>(info.precision - 1);
    const unsigned fraction = bits & ((1U << fractionBits) - 1);
    const auto exponent = static_cast<int>((bits & (signBit - 1)) >> fractionBits);
    if (bits == signBit && (dtype == DType::Float8E5M2Fnuz || dtype == DType::Float8E4M3Fnuz)) return NAN;
    const unsigned significand = exponent == 0 ? fraction : fraction | 1U << fractionBits;
    double size = std::ldexp(significand, std::max(exponent, 1) + info.minExponent - info.precision);
    if (size > info.largest) size = fraction == 0 ? INFINITY : NAN;
    return (bits & signBit) != 0 ? -size : size;
}

template <typename T>
void convert(const std::uint8_t* elements, std::span<double> out) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = static_cast<double>(load<T>(elements + i * sizeof(T)));
}

}  // namespace

void dequantise(const Quantisation& parameters, std::int64_t first, std::span<double> values) {
    HWY_DYNAMIC_DISPATCH(applyScales)(parameters, first, values);
}

bool decodesToFloat(DType dtype) {
    using enum DType;
    return dtype == Float32 || dtype == Float16 || dtype == BFloat16 || dtype == Int8 || dtype == UInt8;
}

void decode(DType dtype, const std::uint8_t* elements, std::span<float> out) {
    HWY_DYNAMIC_DISPATCH(decodeFloats)(dtype, elements, out.data(), out.size());
}

void decode(DType dtype, const std::uint8_t* elements, std::span<double> out) {
    const std::size_t done = HWY_DYNAMIC_DISPATCH(decodeVectors)(dtype, elements, out.data(), out.size());
    const DTypeInfo& info = infoOf(dtype);
    elements += done * info.size;
    out = out.subspan(done);
    if (dtype == DType::Float32) return convert<float>(elements, out);
    if (dtype == DType::Float64) {
        std::copy_n(elements, out.size_bytes(), reinterpret_cast<std::uint8_t*>(out.data()));
        return;
    }
    if (dtype == DType::Bool) {
        std::transform(elements, elements + out.size(), out.begin(),
                       [](std::uint8_t bits) { return std::min<int>(bits, 1); });
        return;
    }
    if (isFloat(dtype)) {
        for (std::size_t i = 0; i < out.size(); ++i) {
            const unsigned bits = info.size == 1 ? elements[i] : load<std::uint16_t>(elements + 2 * i);
            out[i] = smallFloat(dtype, bits);
        }
        return;
    }
    switch (info.size) {
    case 1: return info.isSigned ? convert<std::int8_t>(elements, out) : convert<std::uint8_t>(elements, out);
    case 2: return info.isSigned ? convert<std::int16_t>(elements, out) : convert<std::uint16_t>(elements, out);
    case 4: return info.isSigned ? convert<std::int32_t>(elements, out) : convert<std::uint32_t>(elements, out);
    default: return info.isSigned ? convert<std::int64_t>(elements, out) : convert<std::uint64_t>(elements, out);
    }
}

}  // namespace etscope
#endif
