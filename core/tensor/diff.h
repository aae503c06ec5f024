#pragma once

#include <cmath>
#include <cstdint>

#include "core/base/progress.h"
#include "core/tensor/tensor.h"
#include "core/tensor/tolerance.h"

namespace etscope {

/// The SNR in dB that a relative error stands for, and the reverse.
inline double snrAt(double relativeError) {
    return -20 * std::log10(relativeError);
}
inline double errorAt(double snr) {
    return std::pow(10.0, -snr / 20);
}

/// How a target tensor differs from a reference. Positions are row-major; of equal errors the first is named.
struct TensorDiff {
    enum class Status { Compared, ShapeMismatch, NoData };

    Status status = Status::NoData;
    Tolerance tolerance;
    bool dtypeRefused = false;  ///< the dtypes differ and the tolerance demands one dtype
    std::int64_t count = 0;
    std::int64_t mismatches = 0;

    // Elements where both sides hold the same infinity, or both NaN, are left out of these. Any other NaN makes
    // them NaN, and any other infinity makes the errors infinite.
    double maxAbs = NAN;
    double meanAbs = NAN;
    double maxRel = NAN;   ///< infinite where the reference is 0 and the target is not
    double meanRel = NAN;  ///< over the elements whose reference is not 0
    double l1 = NAN;
    double mse = NAN;
    double snrDb = NAN;
    double cosine = NAN;
    std::int64_t maxAbsAt = -1;
    std::int64_t maxRelAt = -1;

    // These figures cover only the elements that are finite on both sides.
    double finiteMaxAbs = NAN;
    double finiteSnrDb = NAN;
    double referenceRms = NAN;

    std::int64_t referenceNans = 0;
    std::int64_t referenceInfs = 0;
    std::int64_t targetNans = 0;
    std::int64_t targetInfs = 0;
    std::int64_t nonFiniteMismatches = 0;

    /// The smallest atol that passes with the rtol in use, and the reverse. Infinite if there is none.
    double passingAtol = NAN;
    double passingRtol = NAN;

    /// For scores that are held to a limit: the figures that it is tested with.
    double kl = NAN;
    double top1 = NAN;

    bool compared() const { return status == Status::Compared; }
    bool passes() const {
        return compared() && !dtypeRefused && !isTooNoisy() && !diverges() && !flipsTooOften() &&
               (tolerance.snrAlone ? nonFiniteMismatches : mismatches) == 0;
    }
    bool isTooNoisy() const { return tolerance.minSnr && maxAbs > 0 && !(snrDb >= *tolerance.minSnr); }
    bool diverges() const { return tolerance.maxKl && !(kl <= *tolerance.maxKl); }
    bool flipsTooOften() const { return tolerance.minTop1 && !(top1 >= *tolerance.minTop1); }
    bool fails() const { return status != Status::NoData && !passes(); }
    /// The error's norm over the reference's: 0 if equal, infinite for a shape or non-finite mismatch, NaN if no data.
    double relativeError() const;
};

/// Compares values by logical index, whatever the dtypes and layouts, in one vectorised and threaded pass.
/// From 65,536 elements of float32 or a narrower dtype, counts stay exact and other figures keep six digits.
/// The result does not depend on the thread count or the instruction set.
TensorDiff diff(const Tensor& reference, const Tensor& target, const Tolerance& tolerance = {},
                const Progress& progress = Progress::ignored());

}  // namespace etscope
