#pragma once

#include "core/backends/artifacts.h"
#include "core/profile/layer_changes.h"

// What `profile` prints, and the Profile view shows.
namespace etscope {

/// The profiles of a target, and how they differ from those of a reference.
struct ProfileReport {
    ProfileReport(const Capture& capture, const Artifacts& artifacts, const ProfileOptions& options);
    ProfileReport(const ProfileReport&) = delete;
    ProfileReport& operator=(const ProfileReport&) = delete;

    /// Takes `capture` as the reference. Where the two cannot be compared, it sets `whyNotCompared`.
    void compareWith(const Capture& capture, const Artifacts& artifacts, const ProfileOptions& options);
    /// Why the figures cannot be trusted to be whole, or why there are none. Empty if all is well.
    std::string shortfall() const;
    /// How a profile changed from the reference. It is null if the profile has no partner there.
    const ProfileChange* changeOf(const TimeProfile& profile) const;

    const Capture* target;
    const Capture* reference = nullptr;
    std::vector<TimeProfile> profiles;
    std::vector<TimeProfile> referenceProfiles;
    std::vector<ProfileChange> changes;
    std::string whyNotCompared;
    Findings findings;
    bool ofEstimates = false;
};

/// Whether its figures are cycles that a backend estimated or counted, and not a clock's ticks.
inline bool isInBackendCycles(const TimeProfile& profile) {
    return profile.basis != TimeBasis::Measured && profile.unit == TimeUnit::Cycles;
}

/// What takes most of the time, or with a `change`, what changed most.
std::string profileHeadline(const TimeProfile& profile, const ProfileChange* change);
/// How the whole changed, and what the figures leave out.
std::string wholeChangeSentences(const ProfileChange& change);
/// What the runs took, and what the figures rest on.
std::vector<std::string> profileNotes(const TimeProfile& profile, const Capture& capture);
/// "up to 12 ms, 13%", or nothing.
std::string savingText(const TimeProfile& profile, const SpeedAdvice& advice);

/// A table with a row for each layer of one basis, in their order.
Section layerSection(const TimeProfile& profile, TimeBasis basis);
/// A table with a row for each of the change's layers, in their order.
Section changeSection(const ProfileChange& change);
/// The rows of layerSection() for a narrow panel, with each layer's title and then the figures that matter most.
Section briefLayerSection(const TimeProfile& profile, TimeBasis basis);
/// The rows of changeSection() for a narrow panel.
Section briefChangeSection(const ProfileChange& change);
/// Tables of the time by module, by kind of op and by backend.
std::vector<Section> totalSections(const TimeProfile& profile);
Section stallSection(const TimeProfile& profile);

std::string profileText(const ProfileReport& report, bool everything);
std::string profileJson(const ProfileReport& report);
std::string profileCsv(const ProfileReport& report);

struct TimeTotal {
    std::string name;
    double time = 0;
    int layers = 0;
};

enum class TotalBy { Module, Kind, Backend };

/// Adds up the layers' times, and puts the largest total first. A module counts all that it holds.
std::vector<TimeTotal> totalsOf(const TimeProfile& profile, TotalBy by);

}  // namespace etscope
