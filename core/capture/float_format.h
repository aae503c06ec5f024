#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "core/tensor/dtype.h"

namespace etscope {

/// What a backend computes float32 tensors in. TF32 is float32 in which the factors of convolutions and products of
/// matrices keep only 11 significant bits.
enum class FloatFormat : std::uint8_t { Float32, Tf32, Float16, BFloat16 };

/// In the order of the enumeration.
inline constexpr std::array<std::string_view, 4> floatFormatNames = {"float32", "tf32", "float16", "bfloat16"};

constexpr std::string_view nameOf(FloatFormat format) {
    return floatFormatNames[static_cast<std::size_t>(format)];
}

inline std::optional<FloatFormat> floatFormatFromName(std::string_view name) {
    for (std::size_t i = 0; i < floatFormatNames.size(); ++i) {
        if (floatFormatNames[i] == name) return static_cast<FloatFormat>(i);
    }
    return std::nullopt;
}

/// The dtype that its results are rounded to.
constexpr DType dtypeOf(FloatFormat format) {
    return std::array{DType::Float32, DType::Float32, DType::Float16,
                      DType::BFloat16}[static_cast<std::size_t>(format)];
}

}  // namespace etscope
