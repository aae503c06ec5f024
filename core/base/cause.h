#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/finding.h"

// Every kind of fault that an op can have: its name in the code, its stable name for scripts, and what it means.
// clang-format off
#define ETSCOPE_CAUSES(ROW) \
    ROW(Unknown, "unknown", "Fits no known kind of fault") \
    ROW(Nan, "nan", "Has a NaN or an infinity where there should be none, or lacks one") \
    ROW(Shift, "shift", "Is right, but moved along an axis") \
    ROW(Permuted, "permuted", "Has the right values in another order") \
    ROW(Precision, "precision", "Keeps fewer significant bits than its dtype has") \
    ROW(Saturate, "saturate", "Is clamped") \
    ROW(Scale, "scale", "Is a multiple of the right result") \
    ROW(Bias, "bias", "Is offset from the right result") \
    ROW(Constant, "constant", "Is all one value") \
    ROW(ZeroPoint, "zero-point", "Is quantised, and off by a fixed number of steps") \
    ROW(Channel, "channel", "Is wrong only in some channels") \
    ROW(Border, "border", "Is wrong only at the edge of each plane") \
    ROW(Tail, "tail", "Is wrong only in its last elements") \
    ROW(Tiles, "tiles", "Is wrong only in aligned tiles") \
    ROW(Unstable, "unstable", "Follows its formula, but loses far more than a careful kernel would") \
    ROW(Overflow, "overflow", "Has a result that is too large for its dtype") \
    ROW(Underflow, "underflow", "Has a result that is too small for its dtype") \
    ROW(Rounding, "rounding", "Has a result whose rounding loses what later ops need") \
    ROW(CoarseTable, "table", "Is looked up in a table that is too coarse where the function is steep") \
    ROW(FullBias, "full-bias", "Is wrong in the channels whose quantised bias fills int32") \
    ROW(Layout, "layout", "Is right for another memory order of an input, a weight or its output") \
    ROW(Variant, "variant", "Computes a near relative of what it should") \
    ROW(Overwritten, "overwritten", "Wrote over a tensor that was still needed") \
    ROW(StaleState, "state", "Read a buffer that does not hold what earlier runs left there") \
    ROW(Clipped, "clipped", "Has a quantisation range that is too small") \
    ROW(Coarse, "coarse", "Has a quantisation range that is too large") \
    ROW(WeightRounding, "weight-rounding", "Has weights with too few levels") \
    ROW(OutlierChannels, "outlier-channels", "Has a few large channels that set one scale for all") \
    ROW(Mask, "mask", "Has a mask that sets the scale of the scores before a softmax") \
    ROW(Joined, "joined", "Shares one scale with far larger values that it is joined with") \
    ROW(Sensitive, "sensitive", "Is quantised soundly, and still too coarsely for what reads it") \
    ROW(InputScale, "input-scale", "Gets inputs on another scale than the calibration data") \
    ROW(Operator, "operator", "Is another op than the reference's") \
    ROW(Arguments, "arguments", "Has other arguments than the reference's") \
    ROW(Weights, "weights", "Has other weights than the reference's") \
    ROW(OtherShape, "shape", "Gives another shape than the reference's") \
    ROW(Miscompiled, "miscompiled", "Was compiled into something other than the ETRecord has") \
    ROW(Decomposed, "decomposition", "Was rewritten at export into ops that give another result") \
    ROW(Failed, "failed", "Stopped the run")

// Every kind of cure: its name in the code, its stable name for scripts, and what to do.
#define ETSCOPE_CURES(ROW) \
    ROW(None, "none", "No cure is known") \
    ROW(MakeInputContiguous, "make-input-contiguous", "Give the op contiguous tensors") \
    ROW(MakeWeightContiguous, "make-weight-contiguous", "Make its weight contiguous before the export") \
    ROW(WidenDtype, "widen-dtype", "Compute it in a wider dtype") \
    ROW(KeepMethodLoaded, "keep-method-loaded", "Keep the method loaded between runs") \
    ROW(PlanWithoutReuse, "plan-without-reuse", "Plan the memory so that no tensor reuses another's") \
    ROW(SetRange, "set-range", "Give its quantiser another range") \
    ROW(Recalibrate, "recalibrate", "Calibrate on inputs like the real ones") \
    ROW(RefitWeights, "refit-weights", "Give its weights scales that fit them") \
    ROW(QuantisePerChannel, "quantise-per-channel", "Give its weights a scale for each channel") \
    ROW(SetBits, "set-bits", "Quantise it with more bits") \
    ROW(LeaveInFloat, "leave-in-float", "Do not quantise it") \
    ROW(ShrinkMask, "shrink-mask", "Mask with a value of smaller magnitude") \
    ROW(SeparateParts, "separate-parts", "Return the joined parts as outputs of their own") \
    ROW(AvoidTable, "avoid-table", "Avoid inputs where the table is coarse, or run it on the CPU") \
    ROW(RaiseWeightScale, "raise-weight-scale", "Give the observer of its weights a larger eps, or quantise them per tensor") \
    ROW(RewriteOp, "rewrite-op", "Write it in the model with other ops")
// clang-format on

namespace etscope {

enum class CauseKind : std::uint8_t { ETSCOPE_CAUSES(ETSCOPE_ENUMERATOR) };

/// The indices from `begin` up to `end` along every axis.
struct Box {
    std::vector<std::int64_t> begin;
    std::vector<std::int64_t> end;
};

/// What to change.
struct Cure {
    enum class Action : std::uint8_t { ETSCOPE_CURES(ETSCOPE_ENUMERATOR) };

    Action action = Action::None;
    std::array<double, 2> range = {NAN, NAN};  ///< for SetRange, and the one that ShrinkMask leads to
    double value = NAN;                        ///< for ShrinkMask
    int bits = 0;                              ///< for SetBits, and for WidenDtype if it is known how many will do
    double gain = NAN;                         ///< of the outputs' SNR in dB, where the cure was simulated
    double gainWithOthers = NAN;               ///< the gain when `others` more quantisers are cured too
    int others = 0;

    explicit operator bool() const { return action != Action::None; }
};

/// Why an op is wrong.
struct Cause {
    CauseKind kind = CauseKind::Unknown;
    std::string evidence;     ///< a clause in lower case
    std::vector<Box> region;  ///< where the fault lies, if it is local
    Cure cure;
    std::vector<Cure> otherCures;
};

/// Whether it names the very mistake that gives the wrong values, and not just their pattern.
constexpr bool isMistake(CauseKind kind) {
    return kind == CauseKind::Variant || kind == CauseKind::CoarseTable;
}

/// The name of a cause, which is stable, since scripts test it.
std::string_view nameOf(CauseKind kind);
std::string_view nameOf(Cure::Action action);
/// What an op with this cause does, as a sentence without its subject and full stop.
std::string_view describe(CauseKind kind);

}  // namespace etscope
