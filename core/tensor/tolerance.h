#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "core/tensor/dtype.h"

namespace etscope {

/// An element passes when |target - reference| <= atol + rtol x |reference|.
struct Tolerance {
    double rtol = 0;
    double atol = 0;
    bool nanEqualsNan = true;
    bool scalesWithTarget = false;     ///< rtol multiplies |target| instead
    bool differenceInFloat32 = false;  ///< the difference is rounded to float32 before the test
    bool sameDtypeOnly = false;
    std::optional<double> minSnr;  ///< in dB, of the whole tensor
    bool snrAlone = false;         ///< `minSnr` decides, and no element is held to more than being finite
    std::optional<double> maxKl;   ///< these two are only ever set for scores
    std::optional<double> minTop1;

    bool accepts(double reference, double target) const;
    std::string describe() const;
};

/// What storing a number in a dtype, or on a grid with that step, can change: one unit in the last place.
Tolerance storageTolerance(DType dtype, double step = 0);

enum class Preset {
    Auto,       ///< as Backend but with no blind spots, and allowing for rounding and sound quantisers
    Backend,    ///< ExecuTorch's backend test harness
    Torch,      ///< torch.testing.assert_close
    Runtime,    ///< the runtime's verifier for bundled programs
    Quantised,  ///< as Auto, but allowing for noise only in a quantised model
};

/// In the order of the enum.
constexpr std::array<std::string_view, 5> presetNames = {"auto", "backend", "torch", "runtime", "quantised"};

std::string_view nameOf(Preset preset);
std::optional<Preset> presetFromName(std::string_view name);

/// The user's choice, from which each pair of tensors gets its Tolerance.
struct TolerancePolicy {
    std::optional<Preset> preset;  ///< none unless the user named one
    std::optional<double> rtol;
    std::optional<double> atol;
    std::optional<double> qtol;    ///< quantisation steps added to atol
    std::optional<double> minSnr;  ///< in dB. Unless a figure above is given too, it takes the place of the preset's
    /// Limits for scores, which take the preset's place in the same way: on each run's KL divergence, and on the share
    /// of all runs' positions with the same best choice.
    std::optional<double> maxKl;
    std::optional<double> minTop1;

    bool limitsScores() const { return maxKl || minTop1; }
    bool limitsElements() const { return rtol || atol || qtol; }
    /// With no preset named, limits for elements override Backend's.
    Preset presetInUse() const { return preset.value_or(limitsElements() ? Preset::Backend : Preset::Auto); }
    /// Whether it is one of etscope's own presets. The others give the verdict of the tool that they are named after.
    bool isOwnPreset() const { return presetInUse() == Preset::Auto || presetInUse() == Preset::Quantised; }
    /// Whether a difference that is explained may pass. A limit that the user gave always holds.
    bool allowsForNoise() const { return isOwnPreset() && !limitsElements() && !minSnr; }
    /// The most that the preset's own atol may be for a reference with this root mean square.
    double largestAtol(double rms) const;
    /// `step` is the tensor's quantisation step, or 0.
    Tolerance resolve(DType reference, DType target, double step = 0) const;
    bool operator==(const TolerancePolicy&) const = default;
};

}  // namespace etscope
