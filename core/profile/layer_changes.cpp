#include "core/profile/layer_changes.h"

#include <algorithm>

#include "core/base/error.h"

namespace etscope {
namespace {

ProfileChange changeBetween(const TimeProfile& reference, const TimeProfile& target) {
    const auto scale = tickRatio(reference.unit, target.unit);
    if (reference.basis != target.basis)
        fail(
            "The reference's times are {} and the target's are {}, so they cannot be compared. With --estimates, what "
            "was measured is left out.",
            nameOf(reference.basis), nameOf(target.basis));
    if (!scale) fail("One side counts cycles and the other time, so they cannot be compared.");
    const std::array sides = {&reference, &target};
    std::array samples = {groupSamples(reference), groupSamples(target)};
    // Kernels keep their order, so they pair even if one side has no ETRecord to name their modules.
    const auto hasModules = [](const TimeProfile* side) {
        return std::ranges::any_of(side->groups, [](const LayerGroup& group) { return !group.module.empty(); });
    };
    const bool byModule = reference.delegates || target.delegates || std::ranges::all_of(sides, hasModules);
    std::map<std::pair<std::string, std::string>, std::array<std::vector<int>, 2>> alike;
    for (const Side side : bothSides) {
        for (int group = 0; group < std::ssize(samples[side]); ++group) {
            const LayerGroup& each = sides[side]->groups[group];
            if (!samples[side][group].empty()) alike[{byModule ? each.module : "", each.kind}][side].push_back(group);
        }
    }
    ProfileChange result{&reference, &target};
    std::vector<std::array<std::vector<double>, 2>> sums;
    for (const auto& [key, groups] : alike) {
        // Where the two sides have as many, they pair in order. Otherwise only their sums can be compared.
        const bool inOrder = groups[Reference].size() == groups[Target].size();
        for (std::size_t i = 0; i < (inOrder ? groups[Target].size() : 1); ++i) {
            LayerChange& change = result.layers.emplace_back(LayerChange{key.first, key.second});
            auto& sum = sums.emplace_back();
            for (const Side side : bothSides) {
                for (const int group : inOrder ? std::span(groups[side]).subspan(i, 1) : std::span(groups[side])) {
                    const int layer = sides[side]->groups[group].layer;
                    change.layers[side] = change.layers[side] < 0 ? layer : std::min(change.layers[side], layer);
                    sum[side].resize(samples[side][group].size());
                    for (std::size_t run = 0; run < sum[side].size(); ++run)
                        sum[side][run] += samples[side][group][run] * (side == Reference ? *scale : 1);
                }
            }
            if (!byModule && inOrder && key.second != "copies") change.module = result.layerOf(change).source.module;
        }
    }
    std::vector<double> before = result.isEstimate() ? std::vector{reference.total()} : reference.durations;
    for (double& duration : before) duration *= *scale;
    result.whole = compareTimes(before, result.isEstimate() ? std::vector{target.total()} : target.durations);
    const double averageOp = std::min(result.whole.reference, result.whole.target) / static_cast<double>(sums.size());
    for (std::size_t i = 0; i < sums.size(); ++i) {
        const auto& [left, right] = sums[i];
        result.layers[i].time = result.isEstimate() ? compareTimes({median(left)}, {median(right)})
                                                    : compareTimes(left, right, sums.size(), averageOp);
        if (!result.isEstimate() && (result.layerOf(result.layers[i]).role == TimedLayer::Role::Inner ||
                                     result.layerOf(result.layers[i]).role == TimedLayer::Role::Unlinked))
            allowForClock(result.layers[i].time, target.unit);
    }
    std::stable_sort(result.layers.begin(), result.layers.end(), [](const LayerChange& a, const LayerChange& b) {
        return std::abs(a.growth()) > std::abs(b.growth());
    });
    return result;
}

}  // namespace

void allowForClock(TimeChange& change, TimeUnit unit) {
    if (change.verdict == TimeChange::Verdict::TooFewRuns || unit == TimeUnit::Cycles) return;
    const double step = 1000 / nanosecondsPerTick(unit) / change.reference;
    change.low = std::max(-1.0, change.low - step), change.high += step;
    if (change.low <= 0 && change.high >= 0) change.verdict = TimeChange::Verdict::NoMeasurableChange;
}

double LayerChange::growth() const {
    return (layers[Target] < 0 ? 0 : time.target) - (layers[Reference] < 0 ? 0 : time.reference);
}

const TimedLayer& ProfileChange::layerOf(const LayerChange& change) const {
    return change.layers[Target] >= 0 ? target->layers[change.layers[Target]]
                                      : reference->layers[change.layers[Reference]];
}

std::vector<std::vector<double>> groupSamples(const TimeProfile& profile) {
    std::vector<std::vector<double>> samples(profile.groups.size());
    for (const TimedLayer& layer : profile.counted()) {
        // A backend's estimates and counts need no more than their medians.
        const std::vector<double> own = profile.basis == TimeBasis::Measured ? layer.samples : std::vector{layer.p50};
        std::vector<double>& sum = samples[layer.group];
        sum.resize(own.size());
        for (std::size_t run = 0; run < own.size(); ++run) sum[run] += own[run];
    }
    return samples;
}

std::vector<ProfileChange> compareProfiles(const std::vector<TimeProfile>& reference,
                                           const std::vector<TimeProfile>& target) {
    std::vector<ProfileChange> changes;
    std::vector<bool> taken(reference.size());
    for (const TimeProfile& after : target) {
        for (std::size_t i = 0; i < reference.size() && after.total() > 0; ++i) {
            const bool alone = reference.size() == 1 && target.size() == 1;
            if (taken[i] || !(reference[i].total() > 0) || (!alone && reference[i].name != after.name)) continue;
            changes.push_back(changeBetween(reference[i], after));
            taken[i] = true;
            break;
        }
    }
    if (changes.empty()) fail("The two sides have times for no method in common.");
    return changes;
}

}  // namespace etscope
