#include "core/replay/cause.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include "core/base/text.h"
#include "core/ops/judge.h"
#include "core/replay/cause_region.h"

namespace etscope {
namespace {

/// An element is bad when it is off by more than this many times its noise.
constexpr double badLimit = 4;

/// The least noise of an element that is an integer, in steps.
constexpr double leastIntegerNoise = 0.2;

/// Tests models of a fault: each says what the actual tensor would be, and fits if only rounding is left over.
class CauseNamer {
public:
    CauseNamer(const Array& expected, std::span<const double> actual, DType dtype)
        : expected_(expected), actual_(actual), dtype_(dtype) {
        double squares = 0;
        finite_.reserve(actual.size());
        for (std::size_t i = 0; i < actual.size(); ++i) {
            if (!std::isfinite(expected.values[i]) || !std::isfinite(actual[i])) continue;
            finite_.push_back(i);
            squares += expected.values[i] * expected.values[i];
        }
        rms_ = std::sqrt(squares / std::max(1.0, static_cast<double>(finite_.size())));
        constexpr double leastShareOfRms = 1e-9;
        constexpr double leastFloatNoise = 1e-150;
        const bool floating = isFloat(dtype);
        const double roundoff = unitRoundoff(dtype);
        noise_.resize(actual.size());
        for (std::size_t i = 0; i < actual.size(); ++i) {
            // Even an exact op's wrong output has been rounded once more.
            const double own = expected.noiseAt(i);
            const double last = floating ? roundoff * std::abs(actual[i]) / 2 + leastShareOfRms * rms_ + leastFloatNoise
                                         : leastIntegerNoise;
            noise_[i] = std::max(std::isfinite(own) ? own : 0, last);
        }
        for (const std::size_t i : finite_) {
            noiseSquares_ += noise_[i] * noise_[i];
            errorSquares_ += residual(i) * residual(i);
        }
        loss_ = lossOf([&](std::size_t i) { return expected.values[i]; });
    }

    Cause run() const {
        if (auto cause = nonFinite()) return *cause;
        if (loss_ == 0) return wronglyFinite().value_or(Cause());
        for (const auto test :
             {&CauseNamer::shifted, &CauseNamer::rearranged, &CauseNamer::coarse, &CauseNamer::saturated,
              &CauseNamer::exactLine, &CauseNamer::local, &CauseNamer::roughLine}) {
            if (auto cause = (this->*test)()) return *cause;
        }
        const auto bad = std::count_if(finite_.begin(), finite_.end(), [&](std::size_t i) { return isBad(i); });
        return {CauseKind::Unknown, bad == 0 ? "the error is spread thinly, in no known pattern"
                                             : fmt::format("{} of {} elements are off, in no known pattern",
                                                           grouped(bad), grouped(expected_.count()))};
    }

private:
    double noiseAt(std::size_t i) const { return noise_[i]; }
    double residual(std::size_t i) const { return actual_[i] - expected_.values[i]; }
    bool isBad(std::size_t i) const { return std::abs(residual(i)) > badLimit * noiseAt(i); }

    /// The mean squared misfit in units of noise, capped so that a few elements cannot decide. It is infinite as soon
    /// as it must pass `limit`, which for a wrong model is after a small part of the tensor.
    template <typename Model>
    double lossOf(Model model, double extraNoise = 0, double limit = INFINITY) const {
        constexpr double mostPerElement = 100;
        const double count = std::max(1.0, static_cast<double>(finite_.size()));
        double total = 0;
        for (const std::size_t i : finite_) {
            const double z = (actual_[i] - model(i)) / (noiseAt(i) + extraNoise);
            total += std::isfinite(z) ? std::min(z * z, mostPerElement) : mostPerElement;
            if (total > limit * count) return INFINITY;
        }
        return total / count;
    }

    /// Whether a model leaves only rounding, and removes most of the error.
    template <typename Model>
    bool fits(Model model, double extraNoise = 0) const {
        constexpr double mostLoss = 2;
        constexpr double mostUnexplained = 0.5;
        return lossOf(model, extraNoise, mostLoss) <= std::min(mostLoss, loss_) &&
               unexplained(model, mostUnexplained) < mostUnexplained;
    }

    /// The share of the squared error that a model leaves; infinite as soon as it passes `limit`.
    template <typename Model>
    double unexplained(Model model, double limit) const {
        double after = 0;
        for (const std::size_t i : finite_) {
            const double left = actual_[i] - model(i);
            after += left * left;
            if (after > limit * errorSquares_) return INFINITY;
        }
        return after / errorSquares_;
    }

    /// A moved element brings its own noise along, so the typical noise is allowed everywhere.
    template <typename Model>
    bool fitsMoved(Model moved) const {
        return fits(moved, std::sqrt(noiseSquares_ / static_cast<double>(finite_.size())));
    }

    std::optional<Cause> nonFinite() const {
        constexpr std::int64_t mostMarked = 16;
        Cause cause{CauseKind::Nan};
        std::int64_t count = 0;
        for (std::size_t i = 0; i < actual_.size(); ++i) {
            const double wanted = expected_.values[i];
            if (std::isfinite(actual_[i]) || wanted == actual_[i] || std::isnan(wanted)) continue;
            const Shape index = unravel(static_cast<std::int64_t>(i), expected_.shape);
            if (count++ == 0)
                cause.evidence = fmt::format("{} is {} where {} was expected", formatList(index),
                                             std::isnan(actual_[i]) ? "NaN" : "infinite", formatNumber(wanted));
            if (count <= mostMarked) cause.region.push_back(elementBox(index));
        }
        if (count > 1) cause.evidence += fmt::format(", and {} more are not finite", grouped(count - 1));
        return count > 0 ? std::optional(cause) : std::nullopt;
    }

    std::optional<Cause> wronglyFinite() const {
        std::vector<std::size_t> lost;
        for (std::size_t i = 0; i < actual_.size(); ++i) {
            if (!std::isfinite(expected_.values[i]) && std::isfinite(actual_[i])) lost.push_back(i);
        }
        if (lost.empty()) return std::nullopt;
        const Shape index = unravel(static_cast<std::int64_t>(lost[0]), expected_.shape);
        const std::string more =
            lost.size() > 1 ? fmt::format(", and {} more should not be finite either", grouped(std::ssize(lost) - 1))
                            : "";
        const std::string evidence =
            fmt::format("{} is {} where {} was expected{}", formatList(index), formatNumber(actual_[lost[0]]),
                        std::isnan(expected_.values[lost[0]]) ? "NaN" : "an infinity", more);
        return Cause{CauseKind::Nan, evidence, {elementBox(index)}};
    }

    /// Whether a line accounts for how the actual values vary. Any that are far too small lie near a flat line.
    template <typename Model>
    bool followsLine(Model model) const {
        // Leaving a tenth of the spread is a cosine of 0.95.
        constexpr double mostLeft = 0.1;
        double mean = 0;
        for (const std::size_t i : finite_) mean += actual_[i] / static_cast<double>(finite_.size());
        double spread = 0;
        double left = 0;
        for (const std::size_t i : finite_) {
            spread += (actual_[i] - mean) * (actual_[i] - mean);
            left += (actual_[i] - model(i)) * (actual_[i] - model(i));
        }
        return left <= mostLeft * spread ||
               std::ranges::all_of(actual_, [&](double value) { return value == actual_[0]; });
    }

    std::optional<Cause> shifted() const {
        const Shape strides = rowMajorStrides(expected_.shape);
        for (int axis = expected_.rank() - 1; axis >= 0; --axis) {
            const std::int64_t size = expected_.shape[axis];
            for (const std::int64_t by : {1, -1, 2, -2}) {
                for (const bool wraps : {true, false}) {
                    constexpr int leastSizePerShift = 4;
                    if (size < (wraps ? 1 : leastSizePerShift) * std::abs(by) + 1) continue;
                    const auto moved = [&](std::int64_t i) {
                        const std::int64_t own = i / strides[axis] % size;
                        const bool enters = own - by < 0 || own - by >= size;
                        return enters && !wraps
                                   ? actual_[i]
                                   : expected_.values[i + ((own - by + size) % size - own) * strides[axis]];
                    };
                    // Excusing the edge must not excuse a fault that lies only there.
                    if (fitsMoved(moved))
                        return Cause{CauseKind::Shift,
                                     fmt::format("the values are right, but moved by {} along axis {}", by, axis)};
                }
            }
        }
        return std::nullopt;
    }

    /// A lower bound on the squared distance between the two sides' sorted values, which needs no sorting.
    double leastMisfit() const {
        std::array<double, 2> squares = {};
        std::array<double, 2> low = {INFINITY, INFINITY};
        std::array<double, 2> high = {-INFINITY, -INFINITY};
        for (const std::size_t i : finite_) {
            const std::array values = {expected_.values[i], actual_[i]};
            for (const int side : {0, 1}) {
                squares[side] += values[side] * values[side];
                low[side] = std::min(low[side], values[side]);
                high[side] = std::max(high[side], values[side]);
            }
        }
        const double most = std::max({std::abs(std::sqrt(squares[0]) - std::sqrt(squares[1])),
                                      std::abs(low[0] - low[1]), std::abs(high[0] - high[1])});
        return most * most;
    }

    std::optional<Cause> rearranged() const {
        constexpr double mostShareOfError = 1e-3;
        constexpr std::size_t mostAxesPermuted = 5;
        constexpr double leastErrorOverNoise = 400;  // as a ratio of squares
        // No order of the axes can fit unless the same values are all there.
        const double allowed = std::min(2 * noiseSquares_, mostShareOfError * errorSquares_);
        if (leastMisfit() > allowed) return std::nullopt;
        const auto sorted = [&](std::span<const double> values) {
            std::vector<double> result;
            result.reserve(finite_.size());
            for (const std::size_t i : finite_) result.push_back(values[i]);
            std::sort(result.begin(), result.end());
            return result;
        };
        const std::vector<double> wanted = sorted(expected_.values);
        const std::vector<double> found = sorted(actual_);
        double misfit = 0;
        for (std::size_t k = 0; k < finite_.size(); ++k) misfit += (found[k] - wanted[k]) * (found[k] - wanted[k]);
        if (misfit > allowed) return std::nullopt;
        Shape axes;
        Array squeezed = expected_;
        squeezed.shape.clear();
        for (int axis = 0; axis < expected_.rank(); ++axis) {
            if (expected_.shape[axis] > 1) {
                axes.push_back(axis);
                squeezed.shape.push_back(expected_.shape[axis]);
            }
        }
        Shape order(axes.size());
        std::iota(order.begin(), order.end(), 0);
        while (order.size() <= mostAxesPermuted && std::next_permutation(order.begin(), order.end())) {
            Shape named;
            for (const std::int64_t i : order) named.push_back(axes[i]);
            const Array moved = permuted(squeezed, order);
            if (fitsMoved([&](std::size_t i) { return moved.values[i]; }))
                return Cause{
                    CauseKind::Permuted,
                    fmt::format("the values are right, but stored with the axes in the order {}", formatList(named))};
        }
        if (errorSquares_ < leastErrorOverNoise * noiseSquares_) return std::nullopt;
        return Cause{CauseKind::Permuted, "the right values are all there, in other places"};
    }

    std::optional<Cause> coarse() const {
        constexpr std::size_t fewestValues = 8;
        constexpr double leastShareWithin = 0.98;
        const int bits = significantBits(actual_);
        if (bits + 2 > infoOf(dtype_).precision || finite_.size() < fewestValues ||
            significantBits(expected_.values) <= bits)
            return std::nullopt;
        const double slack = std::ldexp(1.0, 1 - bits);
        const auto within = std::count_if(finite_.begin(), finite_.end(), [&](std::size_t i) {
            return std::abs(residual(i)) <= slack * std::abs(expected_.values[i]) + badLimit * noiseAt(i);
        });
        if (static_cast<double>(within) < leastShareWithin * static_cast<double>(finite_.size())) return std::nullopt;
        return Cause{CauseKind::Precision,
                     fmt::format("the values keep only {} significant bits{} of the {} in {}", bits,
                                 bits == 11  ? ", as float16 does,"
                                 : bits == 8 ? ", as bfloat16 does,"
                                             : "",
                                 infoOf(dtype_).precision, nameOf(dtype_))};
    }

    std::optional<Cause> saturated() const {
        double low = INFINITY;
        double high = -INFINITY;
        for (const std::size_t i : finite_) {
            low = std::min(low, actual_[i]);
            high = std::max(high, actual_[i]);
        }
        const auto clamped = [&](std::size_t i) { return std::clamp(expected_.values[i], low, high); };
        const auto above = std::count_if(finite_.begin(), finite_.end(),
                                         [&](std::size_t i) { return expected_.values[i] > high && isBad(i); });
        const auto below = std::count_if(finite_.begin(), finite_.end(),
                                         [&](std::size_t i) { return expected_.values[i] < low && isBad(i); });
        if (above + below == 0 || low == high || !fits(clamped)) return std::nullopt;
        const auto left = std::count_if(finite_.begin(), finite_.end(), [&](std::size_t i) {
            return std::abs(actual_[i] - clamped(i)) > 2 * badLimit * noiseAt(i);
        });
        constexpr int clampedPerMisfit = 20;
        if (left * clampedPerMisfit > above + below) return std::nullopt;
        const std::string limits = below == 0   ? formatNumber(high)
                                   : above == 0 ? formatNumber(low)
                                                : fmt::format("{} and {}", formatNumber(low), formatNumber(high));
        return Cause{CauseKind::Saturate,
                     fmt::format("{} clamped at {}",
                                 counted(above + below, "value") + (above + below == 1 ? " is" : " are"), limits)};
    }

    /// An exact line leaves only rounding, and a rough one a small share of the error.
    enum class LineFit { Exact, Rough };

    /// How badly a line fits, for choosing among several. It is infinite if the line does not fit at all.
    double misfitOfLine(double scale, double offset, LineFit how) const {
        constexpr double mostLeftByExact = 0.5;
        constexpr double mostLeftByRough = 0.1;
        const auto model = [&](std::size_t i) { return scale * expected_.values[i] + offset; };
        const double share = unexplained(model, how == LineFit::Exact ? mostLeftByExact : mostLeftByRough);
        if (!std::isfinite(share) || (scale != 1 && !followsLine(model))) return INFINITY;
        if (how == LineFit::Rough) return share < mostLeftByRough ? share : INFINITY;
        return fits(model, isFloat(dtype_) ? 0 : leastIntegerNoise) ? lossOf(model) : INFINITY;
    }

    /// Fits actual = scale x expected + offset, with each term alone and then with both.
    std::optional<Cause> line(LineFit how) const {
        constexpr std::size_t fewestValues = 4;
        constexpr double flatBelow = 1e-6;
        const bool exact = how == LineFit::Exact;
        double weights = 0;
        double x = 0;
        double y = 0;
        double xx = 0;
        double xy = 0;
        for (const std::size_t i : finite_) {
            const double weight = exact ? 1 / (noiseAt(i) * noiseAt(i)) : 1;
            const double wanted = expected_.values[i];
            weights += weight;
            x += weight * wanted;
            y += weight * residual(i);
            xx += weight * wanted * wanted;
            xy += weight * wanted * residual(i);
        }
        const double slope = (weights * xy - x * y) / (weights * xx - x * x);
        struct Line {
            double scale;
            double offset;
            double left = 0;
        };
        std::vector<Line> lines = {{1 + xy / xx, 0}, {1, y / weights}, {1 + slope, (y - slope * x) / weights}};
        for (Line& fit : lines) fit.left = misfitOfLine(fit.scale, fit.offset, how);
        const Line& best = std::isfinite(std::min(lines[0].left, lines[1].left))
                               ? lines[lines[0].left <= lines[1].left ? 0 : 1]
                               : lines[2];
        if (!std::isfinite(best.left) || finite_.size() < fewestValues) return std::nullopt;
        const char* about = exact ? "" : "about ";
        if (best.scale == 1) {
            if (!isFloat(dtype_))
                return Cause{CauseKind::ZeroPoint,
                             fmt::format("every value is off by {}{} steps, as with a wrong zero point", about,
                                         formatNumber(best.offset))};
            return Cause{CauseKind::Bias,
                         fmt::format("every value is off by {}{}, which is {} of their RMS", about,
                                     formatNumber(best.offset), formatPercent(std::abs(best.offset) / rms_))};
        }
        if (std::abs(best.scale) < flatBelow)
            return Cause{CauseKind::Constant,
                         fmt::format("every value is {}{}", about, formatNumber(actual_[finite_[0]]))};
        const int digits = std::clamp(3 - static_cast<int>(std::floor(std::log10(std::abs(best.scale - 1)))), 3, 9);
        const std::string offset = best.offset == 0 ? "" : fmt::format(", plus {}", formatNumber(best.offset));
        return Cause{CauseKind::Scale, fmt::format("every value is {}{} times what it should be{}{}", about,
                                                   formatNumber(best.scale, digits), offset,
                                                   isFloat(dtype_) ? "" : ", as with a wrong quantisation scale")};
    }
    std::optional<Cause> exactLine() const { return mostlyBad() ? line(LineFit::Exact) : std::nullopt; }
    std::optional<Cause> roughLine() const { return line(LineFit::Rough); }

    /// A fault of a few elements fits every line that passes through the rest.
    bool mostlyBad() const {
        const auto off = std::count_if(finite_.begin(), finite_.end(), [&](std::size_t i) {
            return residual(i) != 0 && std::abs(residual(i)) > noiseAt(i) / 2;
        });
        const auto nonZero = std::count_if(finite_.begin(), finite_.end(),
                                           [&](std::size_t i) { return actual_[i] != 0 || residual(i) != 0; });
        return 2 * off > nonZero;
    }

    std::optional<Cause> local() const {
        const auto counts = [&](std::size_t i) { return isBad(i); };
        if (!mayBeLocal(std::count_if(finite_.begin(), finite_.end(), counts), expected_.count())) return std::nullopt;
        std::vector<BadElement> bad;
        for (const std::size_t i : finite_) {
            if (counts(i)) bad.push_back({static_cast<std::int64_t>(i), residual(i) * residual(i), actual_[i] == 0});
        }
        return locateFault(expected_.shape, bad, errorSquares_);
    }

    const Array& expected_;
    std::span<const double> actual_;
    DType dtype_;
    std::vector<std::size_t> finite_;
    std::vector<double> noise_;
    double noiseSquares_ = 0;
    double errorSquares_ = 0;
    double rms_ = 0;
    double loss_ = 0;
};

}  // namespace

Cause nameCause(const Array& expected, std::span<const double> actual, DType dtype) {
    return CauseNamer(expected, actual, dtype).run();
}

}  // namespace etscope
