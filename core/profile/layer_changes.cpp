#include "core/profile/layer_changes.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/model/layer_label.h"

namespace etscope {
namespace {

bool isOwnOp(const TimedLayer& layer) {
    return layer.role == TimedLayer::Role::Kernel || layer.role == TimedLayer::Role::Inner;
}

/// The layers that count in each group, in the order of their ops.
std::vector<std::vector<int>> layersByGroup(const TimeProfile& profile) {
    std::vector<std::vector<int>> groups(profile.groups.size());
    for (int layer = 0; layer < std::ssize(profile.counted()); ++layer)
        groups[profile.layers[layer].group].push_back(layer);
    for (std::vector<int>& group : groups)
        std::ranges::stable_sort(group, std::less(), [&](int layer) { return profile.layers[layer].op; });
    return groups;
}

/// The time of those layers together, in each run.
std::vector<double> summedSamples(const TimeProfile& profile, const std::vector<int>& layers, double scale) {
    std::vector<double> sum;
    for (const int index : layers) {
        const TimedLayer& layer = profile.layers[index];
        // A backend's estimates and counts need no more than their medians.
        const std::span own =
            profile.basis == TimeBasis::Measured ? std::span(layer.samples) : std::span(&layer.p50, 1);
        sum.resize(own.size());
        for (std::size_t run = 0; run < own.size(); ++run) sum[run] += scale * own[run];
    }
    return sum;
}

/// Where both sides run the same ops apart, each has a change of its own, as it has in `compare`.
void addChange(ProfileChange& result, LayerChange change) {
    const auto isSameOp = [&](int before, int after) {
        const TimedLayer& left = result.reference->layers[before];
        const TimedLayer& right = result.target->layers[after];
        return isOwnOp(left) && isOwnOp(right) && left.name == right.name;
    };
    const auto& [left, right] = change.members;
    if (right.size() < 2 || !std::ranges::equal(left, right, isSameOp)) {
        result.layers.push_back(std::move(change));
        return;
    }
    for (std::size_t i = 0; i < right.size(); ++i) {
        const TimedLayer& layer = result.target->layers[right[i]];
        result.layers.push_back({.module = layer.source.module.empty() ? change.module : layer.source.module,
                                 .kind = layer.name,
                                 .layers = {left[i], right[i]},
                                 .members = {std::vector{left[i]}, std::vector{right[i]}}});
    }
}

void pairLayers(ProfileChange& result) {
    const std::array sides = {result.reference, result.target};
    const std::array layers = {layersByGroup(*result.reference), layersByGroup(*result.target)};
    // Kernels keep their order, so they pair even if one side has no ETRecord to name their modules.
    const auto hasModules = [](const TimeProfile* side) {
        return std::ranges::any_of(side->groups, [](const LayerGroup& group) { return !group.module.empty(); });
    };
    const bool byModule = std::ranges::any_of(sides, &TimeProfile::delegates) || std::ranges::all_of(sides, hasModules);
    std::map<std::pair<std::string, std::string>, std::array<std::vector<int>, 2>> alike;
    for (const Side side : bothSides) {
        for (int group = 0; group < std::ssize(layers[side]); ++group) {
            const LayerGroup& each = sides[side]->groups[group];
            if (!layers[side][group].empty()) alike[{byModule ? each.module : "", each.kind}][side].push_back(group);
        }
    }
    for (const auto& [key, groups] : alike) {
        // Where the two sides have as many, they pair in order. Otherwise only their sums can be compared.
        const bool inOrder = groups[Reference].size() == groups[Target].size();
        for (std::size_t i = 0; i < (inOrder ? groups[Target].size() : 1); ++i) {
            LayerChange change{key.first, key.second};
            for (const Side side : bothSides) {
                std::vector<int>& members = change.members[side];
                for (const int group : inOrder ? std::span(groups[side]).subspan(i, 1) : std::span(groups[side]))
                    members.insert(members.end(), layers[side][group].begin(), layers[side][group].end());
                if (!members.empty()) change.layers[side] = std::ranges::min(members);
            }
            if (!byModule && inOrder && key.second != "copies") change.module = result.layerOf(change).source.module;
            addChange(result, std::move(change));
        }
    }
}

ProfileChange changeBetween(const TimeProfile& reference, const TimeProfile& target) {
    const auto scale = tickRatio(reference.unit, target.unit);
    if (reference.basis != target.basis)
        fail(
            "The reference's times are {} and the target's are {}, so they cannot be compared. With --estimates, what "
            "was measured is left out.",
            nameOf(reference.basis), nameOf(target.basis));
    if (!scale) fail("One side counts cycles and the other time, so they cannot be compared.");
    ProfileChange result{&reference, &target};
    pairLayers(result);
    std::vector<double> before = result.isEstimate() ? std::vector{reference.total()} : reference.durations;
    for (double& duration : before) duration *= *scale;
    result.whole = compareTimes(before, result.isEstimate() ? std::vector{target.total()} : target.durations);
    const std::size_t count = result.layers.size();
    const double averageOp = std::min(result.whole.reference, result.whole.target) / static_cast<double>(count);
    for (LayerChange& change : result.layers) {
        const std::vector<double> left = summedSamples(reference, change.members[Reference], *scale);
        const std::vector<double> right = summedSamples(target, change.members[Target], 1);
        change.time = compareTimes(left, right, count, averageOp);
        const TimedLayer::Role role = result.layerOf(change).role;
        if (role == TimedLayer::Role::Inner || role == TimedLayer::Role::Unlinked)
            allowForClock(change.time, target.unit);
        // An estimate of nothing is a figure, where a measured 0 is only too short for the clock.
        if (result.isEstimate() && change.time.reference > 0 && change.time.target == 0) change.time.change = -1;
    }
    std::stable_sort(result.layers.begin(), result.layers.end(), [](const LayerChange& a, const LayerChange& b) {
        return std::abs(a.growth()) > std::abs(b.growth());
    });
    return result;
}

}  // namespace

void allowForClock(TimeChange& change, TimeUnit unit) {
    if (change.verdict == TimeChange::Verdict::TooFewRuns || unit == TimeUnit::Cycles) return;
    constexpr double roundingNanoseconds = 1000;
    const double step = roundingNanoseconds / nanosecondsPerTick(unit) / change.reference;
    change.low = std::max(-1.0, change.low - step);
    change.high += step;
    if (change.low <= 0 && change.high >= 0) change.verdict = TimeChange::Verdict::NoMeasurableChange;
}

double LayerChange::growth() const {
    return (layers[Target] < 0 ? 0 : time.target) - (layers[Reference] < 0 ? 0 : time.reference);
}

const TimedLayer& ProfileChange::layerOf(const LayerChange& change) const {
    return change.layers[Target] >= 0 ? target->layers[change.layers[Target]]
                                      : reference->layers[change.layers[Reference]];
}

std::string ProfileChange::nameOf(const LayerChange& change) const {
    if (change.kind == "copies") return change.kind;
    const TimedLayer& layer = layerOf(change);
    const auto others = std::ssize(change.members[change.layers[Target] >= 0 ? Target : Reference]) - 1;
    if (others == 0 || !isOwnOp(layer)) return layer.ownName();
    return fmt::format("{} and {}", layer.ownName(), counted(others, "more op"));
}

std::string ProfileChange::titleOf(const LayerChange& change) const {
    if (!change.module.empty()) return layerLabel(change.module, nameOf(change));
    const bool isOneLayer = change.members[change.layers[Target] >= 0 ? Target : Reference].size() == 1;
    return isOneLayer && change.kind != "copies" ? layerOf(change).title() : nameOf(change);
}

std::vector<std::vector<double>> groupSamples(const TimeProfile& profile) {
    std::vector<std::vector<double>> samples;
    for (const std::vector<int>& layers : layersByGroup(profile)) samples.push_back(summedSamples(profile, layers, 1));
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
