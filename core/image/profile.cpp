#include "core/image/profile.h"

#include <algorithm>

namespace etscope {
namespace {

constexpr std::int64_t longestProfile = 4096;
constexpr std::int64_t scatterStretches = 2000;

void widen(Spread& spread, std::span<const double> values) {
    double sum = 0;
    const std::int64_t before = spread.finite;
    for (const double value : values) {
        if (!std::isfinite(value)) {
            ++(std::isnan(value) ? spread.nans : spread.infs);
            continue;
        }
        spread.low = std::min(spread.low, value);
        spread.high = std::max(spread.high, value);
        if (value != 0) {
            spread.smallest = std::min(spread.smallest, std::abs(value));
        } else {
            ++spread.zeros;
        }
        sum += value - spread.mean;
        ++spread.finite;
    }
    if (spread.finite > before) spread.mean += sum / static_cast<double>(spread.finite);
}

void count(Spread& spread, std::span<const double> values) {
    const auto bin = [](double share) {
        return share > 0 ? static_cast<std::size_t>(std::min<double>(share * Spread::binCount, Spread::binCount - 1))
                         : 0;
    };
    const double floor = spread.logLow();
    const double decades = std::log2(spread.largest() / floor);
    for (const double value : values) {
        if (!std::isfinite(value)) continue;
        spread.squares += (value - spread.mean) * (value - spread.mean);
        ++spread.bins[bin((value - spread.low) / (spread.high - spread.low))];
        ++spread.logBins[std::abs(value) <= floor
                             ? 0
                             : bin(std::log2(static_cast<float>(std::abs(value) / floor)) / decades)];
    }
}

/// Calls `visit(first, references, targets, errors)` for consecutive blocks.
template <typename Visit>
void sweep(const ImageSource& source, const Progress& progress, Visit visit) {
    constexpr std::int64_t block = 4096;
    std::vector<double> storage(3 * block);
    for (std::int64_t first = 0; first < source.target.count(); first += block) {
        progress.check();
        const auto part = [&](int which) {
            return std::span(storage).subspan(which * block, std::min(block, source.target.count() - first));
        };
        source.read(first, part(0), part(1), part(2));
        visit(first, part(0), part(1), part(2));
    }
}

class AxisProfiler {
public:
    AxisProfiler(std::int64_t size, std::int64_t stride)
        : size_(size), stride_(stride), profile_{(size + longestProfile - 1) / longestProfile} {
        profile_.worst.resize((size + profile_.pooled - 1) / profile_.pooled);
        profile_.rms.resize(profile_.worst.size());
        counts_.resize(profile_.worst.size());
    }

    void add(std::int64_t position, std::span<const double> values) {
        std::int64_t index = position / stride_ % size_;
        std::int64_t entry = index / profile_.pooled;
        std::int64_t inEntry = index % profile_.pooled;
        std::int64_t inIndex = position % stride_;
        for (const double value : values) {
            const bool finite = std::isfinite(value);
            profile_.worst[entry] = std::max(profile_.worst[entry], finite ? std::abs(value) : INFINITY);
            profile_.rms[entry] += finite ? value * value : 0;
            counts_[entry] += finite ? 1 : 0;
            if (++inIndex < stride_) continue;
            inIndex = 0;
            if (++inEntry == profile_.pooled) {
                inEntry = 0;
                ++entry;
            }
            if (++index == size_) index = entry = inEntry = 0;
        }
    }

    AxisProfile finish() {
        for (std::size_t i = 0; i < counts_.size(); ++i) profile_.rms[i] = std::sqrt(profile_.rms[i] / counts_[i]);
        return std::move(profile_);
    }

private:
    std::int64_t size_;
    std::int64_t stride_;
    AxisProfile profile_;
    std::vector<double> counts_;
};

}  // namespace

Profile profileOf(const ImageSource& source, const Progress& progress) {
    Profile profile;
    const Shape& shape = source.target.shape();
    if (source.target.count() == 0) return profile;
    const Shape strides = rowMajorStrides(shape);
    std::vector<AxisProfiler> axes;
    axes.reserve(shape.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) axes.emplace_back(shape[axis], strides[axis]);
    const std::int64_t stretch = source.target.count() / scatterStretches + 1;
    std::int64_t leftInStretch = 0;
    double worstInStretch = 0;
    double worst = 0;
    sweep(source, progress, [&](std::int64_t first, auto references, auto targets, auto errors) {
        const auto shown = source.reference ? errors : targets;
        widen(profile.target, targets);
        for (AxisProfiler& axis : axes) axis.add(first, shown);
        for (std::size_t i = 0; i < shown.size(); ++i) {
            if (outranks(shown[i], worst)) {
                worst = shown[i];
                profile.worst = first + static_cast<std::int64_t>(i);
            }
        }
        if (!source.reference) return;
        widen(profile.reference, references);
        widen(profile.error, errors);
        for (std::size_t i = 0; i < errors.size(); ++i) {
            const bool starts = leftInStretch == 0;
            --leftInStretch;
            if (starts) {
                profile.scatter.resize(profile.scatter.size() + (stretch > 1 ? 2 : 1), {references[i], targets[i]});
                leftInStretch = stretch - 1;
            }
            if (starts || outranks(errors[i], worstInStretch)) {
                worstInStretch = errors[i];
                profile.scatter.back() = {references[i], targets[i]};
            }
        }
    });
    for (AxisProfiler& axis : axes) profile.axes.push_back(axis.finish());
    profile.reference.low = profile.target.low = std::min(profile.reference.low, profile.target.low);
    profile.reference.high = profile.target.high = std::max(profile.reference.high, profile.target.high);
    profile.reference.smallest = profile.target.smallest =
        std::min(profile.reference.smallest, profile.target.smallest);
    sweep(source, progress, [&](std::int64_t first, auto references, auto targets, auto errors) {
        count(profile.target, targets);
        if (source.clipping) {
            source.clipping->given.read(first, targets);
            profile.clipped +=
                std::ranges::count_if(targets, [&](double value) { return source.clipping->cuts(value); });
        }
        if (source.reference) {
            count(profile.reference, references);
            count(profile.error, errors);
        }
    });
    return profile;
}

}  // namespace etscope
