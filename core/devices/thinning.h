#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "core/model/dataflow.h"

namespace etscope {

struct Capture;
struct Method;

/// Chooses the results that a recording leaves out. A language model logs each weight that it turns, and several copies
/// of each cache, at every step. Once those fill their allowance, the further ones go. _thinning.py does the same for
/// PyTorch's file.
class Thinning {
public:
    static constexpr std::int64_t usualAllowance = std::int64_t{128} << 20U;

    Thinning(const Capture& program, std::int64_t allowance) : program_(program), allowance_(allowance) {}

    /// `place` counts among the values that the instruction logs.
    bool leavesOut(const Method& method, int instruction, std::size_t place, const Tensor& logged);

private:
    /// Null for a method with control flow.
    const Dataflow* dataflowOf(const Method& method);

    const Capture& program_;
    std::int64_t allowance_;  ///< what is left of it
    std::map<const Method*, std::shared_ptr<const Dataflow>> flows_;
};

}  // namespace etscope
