#pragma once

#include <vector>

#include "core/base/bytes.h"

// Each gives a copy of a blob, which has been read without an error, whose graph also returns the values with those
// ids. They follow the `arguments` that its call has already. Each throws an Error if anything else would be lost.
namespace etscope {

std::vector<std::uint8_t> xnnpackBlobReturning(Bytes blob, const std::vector<std::int64_t>& ids, std::size_t arguments);
std::vector<std::uint8_t> vulkanBlobReturning(Bytes blob, const std::vector<std::int64_t>& ids);

}  // namespace etscope
