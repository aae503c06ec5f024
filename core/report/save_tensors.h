#pragma once

#include <vector>

#include "core/diagnosis/diagnosis.h"

namespace etscope {

/// Writes one tensor, which must have data, as .npy. Throws an Error.
void saveTensor(const Path& path, const Tensor& tensor);

/// Writes both sides of each failing output and of each suspect as .npy, and returns the paths. Throws an Error.
std::vector<Path> saveFailingTensors(const Diagnosis& diagnosis, const Path& folder);

}  // namespace etscope
