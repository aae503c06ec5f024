#include "core/profile/flame.h"

#include <fmt/core.h>
#include <algorithm>

#include "core/base/text.h"

namespace etscope {
namespace {

struct FlameLeaf {
    std::pair<int, int> order;  ///< the instruction, then the group
    FlameFrame frame;
};

bool isChange(const TimeChange& time) {
    return time.verdict != TimeChange::Verdict::NoMeasurableChange && std::abs(time.change) > 0;
}

std::string rootName(const TimeProfile& profile) {
    std::string whole = profile.name.empty() ? "run" : profile.name;
    return profile.coverage.isPartial() ? fmt::format("{}, a part of {}", profile.coverage.text(), whole) : whole;
}

std::vector<FlameLeaf> leavesOf(const TimeProfile& profile, const ProfileChange* change) {
    std::vector<FlameLeaf> leaves;
    if (!change) {
        for (const TimedLayer& layer : profile.counted()) {
            leaves.push_back({{layer.op.instruction, layer.group},
                              {.name = layer.ownName(),
                               .module = layer.source.module,
                               .layer = static_cast<int>(&layer - profile.layers.data()),
                               .time = layer.p50}});
        }
    }
    for (const LayerChange& each : change ? std::span(change->layers) : std::span<const LayerChange>()) {
        const int layer = each.layers[Target];
        const bool oneSided = layer < 0 || each.layers[Reference] < 0;
        leaves.push_back({layer < 0 ? std::pair(INT32_MAX, 0)
                                    : std::pair(profile.layers[layer].op.instruction, profile.layers[layer].group),
                          {.name = each.kind == "copies" ? each.kind : change->layerOf(each).name,
                           .module = each.module,
                           .layer = layer,
                           .time = layer < 0 ? 0 : each.time.target,
                           .before = each.layers[Reference] < 0 ? 0 : each.time.reference,
                           .changed = oneSided || isChange(each.time)}});
    }
    std::stable_sort(leaves.begin(), leaves.end(),
                     [](const FlameLeaf& a, const FlameLeaf& b) { return a.order < b.order; });
    return leaves;
}

}  // namespace

std::vector<FlameFrame> flameOf(const TimeProfile& profile, const ProfileChange* change) {
    const std::vector<FlameLeaf> leaves = leavesOf(profile, change);
    std::map<std::string_view, int> members;
    for (const FlameLeaf& leaf : leaves) {
        for (std::string_view module = leaf.frame.module; !module.empty(); module = parentOf(module)) ++members[module];
    }
    std::vector<FlameFrame> frames = {{.name = rootName(profile)}};
    std::map<std::string_view, int> modules;
    for (const FlameLeaf& leaf : leaves) {
        const std::string_view path = leaf.frame.module;
        const bool alone = !path.empty() && members[path] == 1;
        int parent = 0;
        const auto append = [&](FlameFrame frame) {
            frame.parent = parent;
            frame.depth = frames[parent].depth + 1;
            frames.push_back(std::move(frame));
        };
        std::size_t named = 0;
        for (std::size_t end = 0; end < path.size();) {
            end = std::min(path.find('.', end + 1), path.size());
            const std::string_view module = path.substr(0, end);
            if (members[module] == 1) break;
            const auto [entry, isNew] = modules.try_emplace(module, frames.size());
            // An item of a list means little by its number alone.
            const std::string_view own = module.substr(named);
            if (isNew)
                append({.name = parseInteger(own) && parent > 0 ? frames[parent].name + "." + std::string(own)
                                                                : std::string(own),
                        .module = std::string(module)});
            parent = entry->second;
            named = end + 1;
        }
        append(leaf.frame);
        if (alone && path.find_first_not_of("0123456789.", named) != std::string_view::npos)
            frames.back().name = path.substr(named);
        for (int above = parent; above >= 0; above = frames[above].parent) {
            frames[above].time += leaf.frame.time;
            frames[above].changed = frames[above].changed || leaf.frame.changed;
            if (leaf.frame.before) frames[above].before = frames[above].before.value_or(0) + *leaf.frame.before;
        }
    }
    std::vector<double> filled(frames.size());
    for (FlameFrame& frame : std::span(frames).subspan(1)) {
        frame.start = frames[frame.parent].start + filled[frame.parent];
        filled[frame.parent] += frame.time;
    }
    for (FlameFrame& frame : frames) frame.named = {frame.before.value_or(NAN), frame.time};
    if (change) {
        frames[0].named = {change->whole.reference, change->whole.target};
        frames[0].changed = isChange(change->whole);
        if (change->isEstimate() && profile.unit == TimeUnit::Cycles) frames[0].name += ", in cycles";
    } else if (profile.basis == TimeBasis::Measured && !profile.durations.empty()) {
        frames[0].named[Target] = median(profile.durations);
    }
    return frames;
}

}  // namespace etscope
