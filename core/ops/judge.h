#pragma once

#include <cmath>
#include <span>

#include "core/ops/array.h"

namespace etscope {

/// How a kernel's output stands against what replay expected. Residuals are in units of the expected noise.
struct Judgement {
    bool wrong = false;
    std::int64_t judged = 0;  ///< elements that have one right value
    double rms = 0;
    double worst = 0;
    double relativeError = 0;  ///< the residual's norm over the expected result's
    double rawError = 0;       ///< the relative error over all finite elements, however noisy
};

struct JudgeOptions {
    DType dtype = DType::Float32;   ///< of the output
    bool nanInputs = false;         ///< kernels disagree on how far a NaN spreads
    bool sampledNoise = false;      ///< the noise comes from a few noisy passes, not from a formula
    bool sureNans = false;          ///< every correct kernel gives the NaNs that are expected
    double saturatesAt = INFINITY;  ///< a backend may give this, or more, for an infinity
};

/// Changes `expected` so that elements with no single right value equal `actual`.
Judgement judge(Array& expected, const Tensor& actual, const JudgeOptions& options);
Judgement judge(Array& expected, std::span<const double> actual, const JudgeOptions& options);

/// The root mean square of the values, of which those that are not finite count as 0.
double rmsOf(const Array& array);
/// The norm of an array's noise over that of its values. Infinite if any element's noise is.
double relativeNoise(const Array& array);
/// Whether a tensor holds a NaN. It is false for a simulated tensor.
bool holdsNan(const Tensor& tensor);
/// The most significant bits that any of the finite values needs.
int significantBits(std::span<const double> values);

}  // namespace etscope
