#pragma once

#include <cstdint>
#include <span>

#include "core/tensor/tensor.h"

namespace etscope {

/// Converts packed elements at any alignment to float64. Only 64-bit integers beyond 2^53 lose anything.
/// Dtypes that pack several values into a byte give the byte.
void decode(DType dtype, const std::uint8_t* elements, std::span<double> out);

/// Whether a dtype is one of the common ones whose values float32 holds exactly.
bool decodesToFloat(DType dtype);
/// Converts packed elements to float32. The dtype must pass decodesToFloat(), and `out.size()` be a multiple of 16.
void decode(DType dtype, const std::uint8_t* elements, std::span<float> out);

/// Turns the stored integers at consecutive positions, from `first` on, into real numbers.
void dequantise(const Quantisation& parameters, std::int64_t first, std::span<double> values);

}  // namespace etscope
