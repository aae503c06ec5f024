#include "core/tensor/tolerance.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/base/text.h"

namespace etscope {
namespace {

Tolerance torchDefault(DType dtype) {
    switch (dtype) {
    case DType::Float16: return {1e-3, 1e-5};
    case DType::BFloat16: return {1.6e-2, 1e-5};
    case DType::Float64: return {1e-7, 1e-7};
    case DType::Float32:
    case DType::QInt8:
    case DType::QUInt8:
    case DType::QInt32: return {1.3e-6, 1e-5};
    default: return {};
    }
}

}  // namespace

bool Tolerance::accepts(double reference, double target) const {
    if (reference == target) return true;
    if (std::isnan(reference) && std::isnan(target)) return nanEqualsNan;
    double error = std::abs(target - reference);
    if (differenceInFloat32) error = roundTo(DType::Float32, error);
    return std::isfinite(error) && error <= atol + rtol * std::abs(scalesWithTarget ? target : reference);
}

std::string Tolerance::describe() const {
    return fmt::format("rtol {}, atol {}", formatNumber(rtol, 6), formatNumber(atol, 6));
}

std::string_view nameOf(Preset preset) {
    return presetNames[static_cast<std::size_t>(preset)];
}

std::optional<Preset> presetFromName(std::string_view name) {
    const auto* found = std::ranges::find(presetNames, name);
    if (found == presetNames.end()) return std::nullopt;
    return static_cast<Preset>(found - presetNames.begin());
}

Tolerance storageTolerance(DType dtype, double step) {
    return {2 * unitRoundoff(dtype), isFloat(dtype) ? step + ulpAt(dtype, 0) : 0};
}

double TolerancePolicy::largestAtol(double rms) const {
    // An error of a hundredth of every value is 40 dB, so what atol lets through is well above the floor for a loss.
    constexpr double largestShare = 0.01;
    if (!isOwnPreset() || atol || qtol || std::isnan(rms)) return INFINITY;
    // A power of ten reads well in a message.
    return std::pow(10.0, std::floor(std::log10(largestShare * rms)));
}

Tolerance TolerancePolicy::resolve(DType reference, DType target, double step) const {
    Tolerance result{.rtol = 1e-3, .atol = 1e-3};
    bool exact = reference == DType::Bool && target == DType::Bool;
    if (isOwnPreset()) {
        if ((!isFloat(reference) || !isFloat(target)) && step == 0) result = {};
    } else if (preset == Preset::Torch) {
        const Tolerance a = torchDefault(reference);
        const Tolerance b = torchDefault(target);
        result = Tolerance{.rtol = std::max(a.rtol, b.rtol), .atol = std::max(a.atol, b.atol), .nanEqualsNan = false};
    } else if (preset == Preset::Runtime) {
        result = Tolerance{.rtol = 1e-5,
                           .atol = 1e-8,
                           .nanEqualsNan = true,
                           .scalesWithTarget = true,
                           .differenceInFloat32 = target == DType::Float32,
                           .sameDtypeOnly = true};
        exact = target != DType::Float16 && target != DType::Float32 && target != DType::Float64;
    }
    result.rtol = exact ? 0 : rtol.value_or(result.rtol);
    result.atol = (exact ? 0 : atol.value_or(result.atol)) + qtol.value_or(0) * step;
    if (isFloat(reference) && isFloat(target)) result.minSnr = minSnr;
    result.snrAlone = result.minSnr && !limitsElements();
    return result;
}

}  // namespace etscope
