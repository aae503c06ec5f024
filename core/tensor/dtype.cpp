#include "core/tensor/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace etscope {
namespace {

constexpr double floatMax = std::numeric_limits<float>::max();
constexpr double doubleMax = std::numeric_limits<double>::max();

constexpr std::array<DTypeInfo, dtypeCount> table = {{
    {"uint8", 1, false},
    {"int8", 1, true},
    {"int16", 2, true},
    {"int32", 4, true},
    {"int64", 8, true},
    {"float16", 2, true, 11, -14, 65504},
    {"float32", 4, true, 24, -126, floatMax},
    {"float64", 8, true, 53, -1022, doubleMax},
    {"complex32", 4, true, 11, -14, 65504},
    {"complex64", 8, true, 24, -126, floatMax},
    {"complex128", 16, true, 53, -1022, doubleMax},
    {"bool", 1, false},
    {"qint8", 1, true},
    {"quint8", 1, false},
    {"qint32", 4, true},
    {"bfloat16", 2, true, 8, -126, 0x1.fep127},
    {"quint4x2", 1, false},
    {"quint2x4", 1, false},
    {"bits1x8", 1, false},
    {"bits2x4", 1, false},
    {"bits4x2", 1, false},
    {"bits8", 1, false},
    {"bits16", 2, false},
    {"float8_e5m2", 1, true, 3, -14, 57344},
    {"float8_e4m3fn", 1, true, 4, -6, 448},
    {"float8_e5m2fnuz", 1, true, 3, -15, 57344},
    {"float8_e4m3fnuz", 1, true, 4, -7, 240},
    {"uint16", 2, false},
    {"uint32", 4, false},
    {"uint64", 8, false},
    {"float8_e8m0fnu", 1, false, 1, -127, 0x1p127},
}};

}  // namespace

const DTypeInfo& infoOf(DType dtype) {
    return table[static_cast<std::size_t>(dtype)];
}

std::optional<DType> dtypeFromCode(std::int64_t code) {
    if (code < 0 || code > static_cast<int>(DType::UInt64)) return std::nullopt;
    return static_cast<DType>(code);
}

std::optional<DType> dtypeFromName(std::string_view name) {
    const auto found = std::ranges::find(table, name, &DTypeInfo::name);
    if (found == table.end()) return std::nullopt;
    return static_cast<DType>(found - table.begin());
}

double unitRoundoff(DType dtype) {
    return isFloat(dtype) ? std::ldexp(1.0, -infoOf(dtype).precision) : 0;
}

double ulpAt(DType dtype, double value) {
    if (!isFloat(dtype)) return 1;
    const DTypeInfo& info = infoOf(dtype);
    const int exponent = value == 0 || !std::isfinite(value) ? info.minExponent : std::ilogb(value);
    return std::ldexp(1.0, std::max(exponent, info.minExponent) - info.precision + 1);
}

double roundTo(DType dtype, double value) {
    if (!isFloat(dtype) || dtype == DType::Float64 || !std::isfinite(value)) return value;
    if (dtype == DType::Float32 && std::abs(value) <= floatMax) return static_cast<float>(value);
    const double gap = ulpAt(dtype, value);
    const double rounded = std::nearbyint(value / gap) * gap;
    return std::abs(rounded) > infoOf(dtype).largest ? std::copysign(INFINITY, value) : rounded;
}

DType coarserOf(DType a, DType b) {
    return unitRoundoff(b) > unitRoundoff(a) ? b : a;
}

}  // namespace etscope
