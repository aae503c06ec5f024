#include "core/backends/lookup.h"

#include <algorithm>
#include "core/base/error.h"
#include "core/capture/discovery.h"

namespace etscope {

FoundArtifacts artifactsAt(const CaptureRequest& request, const ArtifactOptions& options, Progress& progress) {
    FoundArtifacts found{isFolder(request.path) ? Artifacts() : readArtifacts({request.path}, progress)};
    found.oneFile = !found.artifacts.items.empty();
    if (found.oneFile && found.artifacts.items[0].kind != "runner-log") return found;
    try {
        found.capture = loadCapture(request, progress);
    } catch (const Error&) {
        std::vector<Path> paths = request.artifacts;
        paths.push_back(request.path);
        if (isFolder(request.path)) found.artifacts = readArtifacts(paths, progress);
        if (found.artifacts.items.empty() || !request.inputs.empty()) throw;  // artifacts have no use for inputs
        return found;
    }
    found.artifacts = findArtifacts(*found.capture, options, progress);
    Findings& findings = found.artifacts.findings;
    findings.insert(findings.begin(), found.capture->findings.begin(), found.capture->findings.end());
    return found;
}

std::optional<FoundArtifacts> artifactsWithoutRuns(const CaptureRequest& request, const ArtifactOptions& options,
                                                   Progress& progress) {
    FoundArtifacts found;
    try {
        found = artifactsAt(request, options, progress);
    } catch (const Error&) {
        return std::nullopt;
    }
    const std::vector<Artifact>& items = found.artifacts.items;
    const bool ran = found.capture ? !found.capture->files.dump.empty()
                                   : request.files != CaptureFiles() || (!found.oneFile && holdsCapture(request.path));
    const auto isRun = [&](const Artifact& item) {
        return item.kind == "runner-log" ||
               (found.oneFile && item.as<GpuTrace>() && !item.as<GpuTrace>()->spans.empty());
    };
    if (ran || std::ranges::any_of(items, isRun) ||
        std::ranges::none_of(items, [](const Artifact& item) { return item.problem.empty(); }))
        return std::nullopt;
    return found;
}

std::vector<const std::vector<VelaLayer>*> velaTablesOf(const Artifacts& artifacts) {
    std::vector<const std::vector<VelaLayer>*> tables;
    for (const Artifact& item : artifacts.items) {
        if (const auto* table = item.as<std::vector<VelaLayer>>()) tables.push_back(table);
    }
    return tables;
}

std::vector<Section> compareVelaFiles(const Artifacts& reference, const Artifacts& target) {
    std::vector<Section> sections;
    const std::array tables = {velaTablesOf(reference), velaTablesOf(target)};
    if (tables[Reference].size() == 1 && tables[Target].size() == 1)
        sections.push_back(compareVelaLayers(*tables[Reference][0], *tables[Target][0]));
    // A log has every partition's summary, in order. The files are the last partition's, and in no order.
    const auto summariesOf = [](const Artifacts& side) {
        std::vector<std::vector<VelaSummary>> files;
        std::vector<std::vector<VelaSummary>> logs;
        for (const Artifact& item : side.items) {
            if (const auto* summary = item.as<VelaSummary>()) files.push_back({*summary});
            if (const auto* printed = item.as<std::vector<VelaSummary>>()) logs.push_back(*printed);
        }
        return files.size() == 1 ? files[0] : logs.size() == 1 ? logs[0] : std::vector<VelaSummary>();
    };
    const std::array summaries = {summariesOf(reference), summariesOf(target)};
    for (std::size_t i = 0; i < summaries[Target].size() && summaries[Reference].size() == summaries[Target].size();
         ++i) {
        sections.push_back(compareVelaSummaries(summaries[Reference][i], summaries[Target][i]));
        if (summaries[Target].size() > 1) sections.back().title += fmt::format(", partition {}", i + 1);
    }
    return sections;
}

}  // namespace etscope
