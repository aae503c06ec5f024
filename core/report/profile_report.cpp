#include "core/report/profile_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

/// Nothing unless Vela's summaries give one clock for all the partitions that have estimates.
std::optional<double> velaClockOf(const TimeProfile& profile, const Artifacts& artifacts) {
    if (profile.basis != TimeBasis::Estimated || !isInBackendCycles(profile)) return std::nullopt;
    std::set<std::optional<double>> clocks;
    for (const int instruction : profile.coverage.partitions) {
        std::optional<double> clock;
        for (const ArtifactLink* link : artifacts.linksOf(profile.method, instruction)) {
            const VelaSummary* summary = artifacts.items[link->artifact].as<VelaSummary>();
            if (!summary || !link->exact) continue;
            for (const auto& [name, written] : summary->figures) {
                if (name == "core_clock") clock = parseReal(written);
            }
        }
        clocks.insert(clock > 0 && std::isfinite(*clock) ? clock : std::nullopt);
    }
    return clocks.size() == 1 ? *clocks.begin() : std::nullopt;
}

std::vector<TimeProfile> clockedProfiles(const Capture& capture, const Artifacts& artifacts,
                                         const ProfileOptions& options) {
    std::vector<TimeProfile> profiles = profileTime(capture, artifacts.work, options);
    for (TimeProfile& profile : profiles) profile.clock = velaClockOf(profile, artifacts);
    return profiles;
}

void addArtifactFindings(Findings& findings, const Capture& capture, const Artifacts& artifacts,
                         std::optional<Side> side) {
    for (const Findings* list : {&capture.findings, &artifacts.findings}) {
        for (const Finding& finding : *list) findings.emplace_back(finding).side = side;
    }
}

}  // namespace

ProfileReport::ProfileReport(const Capture& capture, const Artifacts& artifacts, const ProfileOptions& options)
    : target(&capture), profiles(clockedProfiles(capture, artifacts, options)), ofEstimates(options.estimates) {
    addArtifactFindings(findings, capture, artifacts, std::nullopt);
}

void ProfileReport::compareWith(const Capture& capture, const Artifacts& artifacts, const ProfileOptions& options) {
    reference = &capture;
    addArtifactFindings(findings, capture, artifacts, Reference);
    try {
        for (const Capture* side : {reference, target}) side->requireRealTimes();
        referenceProfiles = clockedProfiles(capture, artifacts, options);
        changes = compareProfiles(referenceProfiles, profiles);
    } catch (const Error& error) {
        whyNotCompared = error.what();
    }
}

std::string ProfileReport::shortfall() const {
    for (const Capture* side : {target, reference}) {
        if (const Finding* damage = side ? side->damageToTimes() : nullptr) return damage->message;
    }
    if (std::ranges::any_of(profiles, [](const TimeProfile& profile) { return !profile.layers.empty(); }))
        return whyNotCompared;
    return fmt::format(
        "{}: {}.", target->request.path.string(),
        ofEstimates ? "no backend gave estimates or counts here" : "no op was timed in a run that came to its end");
}

const ProfileChange* ProfileReport::changeOf(const TimeProfile& profile) const {
    const auto found = std::ranges::find(changes, &profile, &ProfileChange::target);
    return found == changes.end() ? nullptr : &*found;
}

std::vector<TimeTotal> totalsOf(const TimeProfile& profile, TotalBy by) {
    std::map<std::string, TimeTotal> sums;
    const auto add = [&](std::string_view name, const TimedLayer& layer) {
        TimeTotal& total = sums[std::string(name)];
        total.name = name;
        total.time += layer.p50;
        ++total.layers;
    };
    for (const TimedLayer& layer : profile.counted()) {
        if (by == TotalBy::Kind) add(layer.name, layer);
        if (by == TotalBy::Backend) add(layer.backend.empty() ? "kernels" : layer.backend, layer);
        for (std::string_view module = layer.source.module; by == TotalBy::Module && !module.empty();
             module = parentOf(module))
            add(module, layer);
    }
    std::vector<TimeTotal> totals;
    totals.reserve(sums.size());
    for (auto& entry : sums) totals.push_back(std::move(entry.second));
    std::stable_sort(totals.begin(), totals.end(),
                     [](const TimeTotal& a, const TimeTotal& b) { return a.time > b.time; });
    return totals;
}

}  // namespace etscope
