#include "core/artifacts/lookup.h"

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
        if (found.artifacts.items.empty()) throw;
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

}  // namespace etscope
