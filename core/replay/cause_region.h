#pragma once

#include <optional>
#include <vector>

#include "core/replay/cause.h"

namespace etscope {

struct BadElement {
    std::int64_t position = 0;
    double squaredError = 0;
    bool isZero = false;
};

/// False where so many elements are bad that no region can hold them.
bool mayBeLocal(std::int64_t bad, std::int64_t count);

/// Names the simplest region that holds nearly all the bad elements, which must be in rising order: a tail, a border,
/// some channels or aligned tiles. `totalError` is the squared error of the whole tensor.
std::optional<Cause> locateFault(const Shape& shape, const std::vector<BadElement>& bad, double totalError);

Box elementBox(const Shape& index);

}  // namespace etscope
