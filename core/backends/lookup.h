#pragma once

#include "core/backends/artifacts.h"

// The artifacts at a path, whether or not it is a capture's.
namespace etscope {

struct FoundArtifacts {
    Artifacts artifacts;    ///< with the capture's findings
    CaptureHandle capture;  ///< the one that the artifacts are linked to; may be null
    bool oneFile = false;   ///< the path is an artifact itself
};

/// One file of a kind that is no part of a capture stands for itself, and so does a folder with no capture in it.
/// Throws an Error if there is neither a capture nor an artifact.
FoundArtifacts artifactsAt(const CaptureRequest& request, const ArtifactOptions& options = {},
                           Progress& progress = Progress::ignored());

/// The artifacts of an export that was not run. Nothing if none can be read, or if a dump, a log or a trace is there:
/// why that will not open matters more.
std::optional<FoundArtifacts> artifactsWithoutRuns(const CaptureRequest& request, const ArtifactOptions& options = {},
                                                   Progress& progress = Progress::ignored());

/// Vela's per-layer tables among the artifacts. Two sides are compared only where each has just one.
std::vector<const std::vector<VelaLayer>*> velaTablesOf(const Artifacts& artifacts);

/// Vela's layers side by side, then its summaries, as far as both sides have as many. May be empty.
std::vector<Section> compareVelaFiles(const Artifacts& reference, const Artifacts& target);

}  // namespace etscope
