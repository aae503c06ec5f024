// What `profile` prints in a terminal.

#include <fmt/core.h>

#include <algorithm>

#include "core/report/profile_report.h"
#include "core/report/text_report.h"

namespace etscope {
namespace {

std::string tableText(const Section& part, std::size_t most) {
    if (part.table.rows.empty()) return {};
    return section(part.title, (part.note.empty() ? "" : "  " + part.note + "\n") + firstRows(part.table, most));
}

std::string adviceText(const TimeProfile& profile, std::size_t most) {
    std::string text;
    std::size_t hidden = 0;
    for (const SpeedAdvice& advice : profile.advice) {
        if (advice.saving &&
            &advice - profile.advice.data() >= static_cast<std::ptrdiff_t>(std::min(most, profile.advice.size()))) {
            ++hidden;
            continue;
        }
        text += fmt::format("  [{}]{}{}\n    {}\n", advice.code, advice.saving ? " saves " : "",
                            savingText(profile, advice), advice.message);
        for (const std::string& line : advice.evidence) text += fmt::format("      {}\n", line);
    }
    return section("Advice", text + (hidden > 0 ? fmt::format("  and {} more; --all lists them\n", hidden) : ""));
}

}  // namespace

std::string profileText(const ProfileReport& report, bool everything) {
    constexpr std::size_t usualChanges = 10;
    constexpr std::size_t usualLayers = 12;
    constexpr std::size_t usualTotals = 6;
    constexpr std::size_t usualAdvice = 5;
    constexpr std::size_t usualStalls = 4;
    const auto most = [&](std::size_t rows) { return everything ? SIZE_MAX : rows; };
    std::string text;
    for (const TimeProfile& profile : report.profiles) {
        const ProfileChange* change = report.changeOf(profile);
        text += fmt::format("{}{}{}\n", text.empty() ? "" : "\n\n",
                            report.profiles.size() > 1 && !profile.name.empty() ? profile.name + ": " : "",
                            profileHeadline(profile, change));
        for (const std::string& note : profileNotes(profile, *report.target)) text += fmt::format("  {}\n", note);
        if (change) text += tableText(changeSection(*change), most(usualChanges));
        if (profile.basis != TimeBasis::Measured)
            text += tableText(layerSection(profile, profile.basis), most(usualLayers));
        for (const TimeBasis basis : {TimeBasis::Measured, TimeBasis::Estimated, TimeBasis::Counted}) {
            if (basis == TimeBasis::Measured || basis != profile.basis)
                text += tableText(layerSection(profile, basis), most(usualLayers));
        }
        for (const Section& part : totalSections(profile)) text += tableText(part, most(usualTotals));
        text += adviceText(profile, most(usualAdvice)) + tableText(stallSection(profile), most(usualStalls));
    }
    return (text.empty() ? "No op was timed.\n" : text) + findingsText(report.findings);
}

}  // namespace etscope
