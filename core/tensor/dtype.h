#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace etscope {

/// Numbered as in ExecuTorch's dumps, programs and bundles, up to UInt64. Only loose tensors have the rest.
enum class DType : std::uint8_t {
    UInt8,
    Int8,
    Int16,
    Int32,
    Int64,
    Float16,
    Float32,
    Float64,
    Complex32,
    Complex64,
    Complex128,
    Bool,
    QInt8,
    QUInt8,
    QInt32,
    BFloat16,
    QUInt4x2,
    QUInt2x4,
    Bits1x8,
    Bits2x4,
    Bits4x2,
    Bits8,
    Bits16,
    Float8E5M2,
    Float8E4M3Fn,
    Float8E5M2Fnuz,
    Float8E4M3Fnuz,
    UInt16,
    UInt32,
    UInt64,
    Float8E8M0Fnu,  ///< a power of two, as the scale of a block in the MX formats
};

constexpr int dtypeCount = static_cast<int>(DType::Float8E8M0Fnu) + 1;

struct DTypeInfo {
    std::string_view name;
    std::size_t size;
    bool isSigned;
    int precision = 0;    ///< significant bits, the hidden one included; 0 for integers
    int minExponent = 0;  ///< the smallest normal number is 2 to this power
    double largest = 0;   ///< the largest finite float
};

const DTypeInfo& infoOf(DType dtype);
/// Nothing unless ExecuTorch has a dtype of that number.
std::optional<DType> dtypeFromCode(std::int64_t code);
std::optional<DType> dtypeFromName(std::string_view name);

inline std::string_view nameOf(DType dtype) {
    return infoOf(dtype).name;
}
inline std::size_t sizeOf(DType dtype) {
    return infoOf(dtype).size;
}
inline bool isFloat(DType dtype) {
    return infoOf(dtype).precision > 0;
}

/// The largest relative error of rounding to `dtype`; 0 for integers.
double unitRoundoff(DType dtype);
/// The gap between neighbouring values of `dtype` around `value`; 1 for integers.
double ulpAt(DType dtype, double value);
/// The nearest value of a float dtype, ties to even; beyond its range, an infinity. Other dtypes change nothing.
double roundTo(DType dtype, double value);
/// Of two dtypes, the one that rounds more.
DType coarserOf(DType a, DType b);

}  // namespace etscope
