#include "core/tensor/decode.h"

#include <array>
#include <bit>
#include <cmath>

#include "core/base/bytes.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/tensor/decode.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace etscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <typename T, typename Widen>
std::size_t decodeWith(const std::uint8_t* elements, double* out, std::size_t count, Widen widen) {
    const hn::CappedTag<double, 8> wide;
    const hn::Rebind<T, decltype(wide)> narrow;
    const std::size_t lanes = hn::Lanes(wide);
    std::size_t done = 0;
    for (; done + lanes <= count; done += lanes) {
        T aligned[8];  // NOLINT(*-c-arrays): the copy compiles to an unaligned load
        std::memcpy(aligned, elements + done * sizeof(T), lanes * sizeof(T));
        hn::StoreU(hn::PromoteTo(wide, widen(wide, hn::LoadU(narrow, aligned))), wide, out + done);
    }
    return done;
}

/// Decodes as many whole vectors as it can, and returns how many elements that was.
std::size_t decodeVectors(DType dtype, const std::uint8_t* elements, double* out, std::size_t count) {
    const auto toInt = [](auto wide, auto v)
                           HWY_ATTR { return hn::PromoteTo(hn::Rebind<std::int32_t, decltype(wide)>(), v); };
    switch (dtype) {
    case DType::Float32: return decodeWith<float>(elements, out, count, [](auto, auto v) HWY_ATTR { return v; });
    case DType::Int8: return decodeWith<std::int8_t>(elements, out, count, toInt);
    case DType::UInt8: return decodeWith<std::uint8_t>(elements, out, count, toInt);
    case DType::BFloat16:
        return decodeWith<std::uint16_t>(elements, out, count, [&](auto wide, auto v) HWY_ATTR {
            return hn::BitCast(hn::Rebind<float, decltype(wide)>(), hn::ShiftLeft<16>(toInt(wide, v)));
        });
    case DType::Float16:
        // By hand, because Highway's portable conversion loses infinities and NaN.
        return decodeWith<std::uint16_t>(elements, out, count, [&](auto wide, auto v) HWY_ATTR {
            const hn::Rebind<std::int32_t, decltype(wide)> ints;
            const hn::Rebind<float, decltype(wide)> floats;
            const auto bits = toInt(wide, v);
            const auto size = hn::And(bits, hn::Set(ints, 0x7fff));
            const auto bias =
                hn::IfThenElse(hn::Gt(size, hn::Set(ints, 0x7bff)), hn::Set(ints, 224 << 23), hn::Set(ints, 112 << 23));
            const auto normal = hn::Add(hn::ShiftLeft<13>(size), bias);
            const auto tiny = hn::BitCast(ints, hn::Mul(hn::ConvertTo(floats, size), hn::Set(floats, 0x1p-24F)));
            const auto magnitude = hn::IfThenElse(hn::Lt(size, hn::Set(ints, 0x400)), tiny, normal);
            return hn::BitCast(floats, hn::Or(magnitude, hn::ShiftLeft<16>(hn::Xor(bits, size))));
        });
    default: return 0;
    }
}

}  // namespace etscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace etscope {
namespace {

HWY_EXPORT(decodeVectors);

/// A float of 8 or 16 bits.
double smallFloat(DType dtype, unsigned bits) {
    const DTypeInfo& info = infoOf(dtype);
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

void decode(DType dtype, const std::uint8_t* elements, std::span<double> out) {
    const std::size_t done = HWY_DYNAMIC_DISPATCH(decodeVectors)(dtype, elements, out.data(), out.size());
    const DTypeInfo& info = infoOf(dtype);
    elements += done * info.size;
    out = out.subspan(done);
    if (dtype == DType::Float32) return convert<float>(elements, out);
    if (dtype == DType::Float64) return convert<double>(elements, out);
    if (isFloat(dtype) || dtype == DType::Bool) {
        for (std::size_t i = 0; i < out.size(); ++i) {
            const unsigned bits = info.size == 1 ? elements[i] : load<std::uint16_t>(elements + 2 * i);
            out[i] = dtype == DType::Bool ? static_cast<double>(bits != 0) : smallFloat(dtype, bits);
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
