#pragma once

#include <array>

#include "core/profile/work.h"

// XNNPACK picks its kernels by the processor's features, and names them in its events. That is why two processors can
// give different results for one program.
namespace etscope {

/// "Convolution (NHWC, QC8) IGEMM", for an op inside an XNNPACK partition. Empty if no event is known to be its own.
std::string kernelOf(const BackendWork& work, OpId op);

/// The kernels that two captures ran for one kind of operator.
struct KernelChoice {
    std::string kind;  ///< "Convolution"
    /// For the reference and the target: how many operators ran as each kernel, such as "(NHWC, QC8) IGEMM".
    std::array<std::map<std::string, int>, 2> counts;

    /// Whether both sides have that kind, and ran other kernels for it.
    bool differs() const;
};

/// The kernels that two captures ran, by kind of operator. It is empty unless both have XNNPACK's events.
std::vector<KernelChoice> kernelChoices(const Capture& reference, const Capture& target);

}  // namespace etscope
