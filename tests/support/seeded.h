#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>
#include <vector>

#include "core/tensor/tensor.h"

// Made-up values for tests.
namespace etscope::test {

/// Draws the same numbers with every standard library.
class Seeded {
public:
    explicit Seeded(std::uint64_t seed) : engine_(seed) {}

    double uniform() { return (static_cast<double>(engine_() >> 11U) + 0.5) * 0x1p-53; }
    double normal() {
        const double radius = std::sqrt(-2 * std::log(uniform()));
        return radius * std::cos(2 * std::numbers::pi * uniform());
    }
    /// Both ends are included.
    std::int64_t between(std::int64_t low, std::int64_t high) {
        return low + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(high - low + 1));
    }

private:
    std::mt19937_64 engine_;
};

/// The bits of the nearest value of a dtype. Of the floats, it knows those of 16 bits and more.
inline std::uint64_t bitsOf(DType dtype, double value) {
    if (!isFloat(dtype)) return static_cast<std::uint64_t>(static_cast<std::int64_t>(value));
    value = roundTo(dtype, value);
    if (dtype == DType::Float64) return std::bit_cast<std::uint64_t>(value);
    const auto single = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    if (dtype != DType::Float16) return dtype == DType::BFloat16 ? single >> 16U : single;
    const std::uint32_t sign = single >> 16U & 0x8000U;
    if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7e00U : 0x7c00U);
    if (std::abs(value) < 0x1p-14) return sign | static_cast<std::uint32_t>(std::abs(value) * 0x1p24);
    return sign | (((single & 0x7fffffffU) >> 13U) - (112U << 10U));
}

inline Tensor tensorWith(DType dtype, const Shape& shape, const std::vector<double>& values) {
    std::vector<std::uint8_t> bytes;
    for (const double value : values) {
        const std::uint64_t bits = bitsOf(dtype, value);
        for (std::size_t i = 0; i < sizeOf(dtype); ++i) bytes.push_back(static_cast<std::uint8_t>(bits >> (8 * i)));
    }
    return Tensor::owning(dtype, shape, std::move(bytes));
}

}  // namespace etscope::test
