#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>
#include "core/base/table.h"
#include "core/capture/capture.h"
#include "core/formats/arm/arm_blobs.h"
#include "core/formats/arm/tosa.h"
#include "core/formats/arm/vela.h"
#include "core/formats/gpu/gpu_trace.h"
#include "core/profile/work.h"

namespace etscope {

struct Section {
    std::string title;
    Table table;
    std::string note;  ///< what the figures mean, where that is not plain
    /// Empty, or for each row its op, or else its delegate call.
    std::vector<OpId> ops;
};

/// A file that another tool wrote about a model, or such a part of a program or a dump. docs/artifacts.md lists the
/// kinds.
struct Artifact {
    /// The command stream in one of Vela's .npz files.
    struct VelaCommands {
        Tensor bytes;
    };
    using Content =
        std::variant<std::monostate, TosaGraph, std::vector<TosaDebugRecord>, VelaSummary, std::vector<VelaSummary>,
                     std::vector<VelaLayer>, VelaDatabase, VelaCommands, PmuTrace, EthosStream, GpuTrace>;

    std::string kind;
    Path path;
    std::string part;          ///< which part of that file, if it is not all of it
    std::int64_t entries = 0;  ///< how many operators, layers, kernel launches, rows or sections were read
    std::string summary;
    std::string problem;  ///< why it cannot be read
    std::vector<Section> sections;
    std::string text;  ///< of a source file
    Content content;
    FileHandle file;

    template <typename T>
    const T* as() const {
        return std::get_if<T>(&content);
    }
};

struct ArtifactLink {
    int artifact = 0;
    int method = -1;
    int instruction = 0;
    bool exact = false;
    std::string basis;              ///< what the two have in common
    std::vector<Section> sections;  ///< the op's own share of the artifact, if it is not all of it
    InnerId inner;
};

/// A kernel of a separate trace, moved onto the capture's clock. The position is inferred.
struct PlacedKernel {
    int run = 0;
    int step = 0;
    double start = 0;  ///< ticks
    double end = 0;
    std::string name;
};

struct Artifacts {
    std::vector<Artifact> items;
    std::vector<ArtifactLink> links;
    std::vector<ArtifactLink> innerLinks;  ///< to ops inside partitions
    BackendWork work;                      ///< the events and Vela's layers, with their ops
    std::vector<PlacedKernel> kernels;
    Findings findings;

    std::vector<const ArtifactLink*> linksOf(int method, int instruction) const;
    /// The links of an op inside a partition: its own rows of the artifacts, then all else that its partition has.
    std::vector<const ArtifactLink*> linksOf(OpId op) const;
};

struct ArtifactOptions {
    /// An ExecuTorch checkout, for the sources of Vulkan's shaders. If empty, $EXECUTORCH_ROOT serves.
    Path checkout;
};

/// Looks in the capture's folder, where its compile specs point, and where its request says; reads what it finds, and
/// links that to the ops. A file that cannot be read is an item with a problem.
Artifacts findArtifacts(const Capture& capture, const ArtifactOptions& options = {},
                        Progress& progress = Progress::ignored());
/// Files and folders with no capture to link them to. Throws an Error if a path does not exist.
Artifacts readArtifacts(const std::vector<Path>& paths, Progress& progress = Progress::ignored());

/// Ties the events in the dump to ops. It reads no other file, unlike findArtifacts(), which adds Vela's layers.
BackendWork linkEvents(const Capture& capture);

/// Two per-layer tables of Vela side by side.
Section compareVelaLayers(const std::vector<VelaLayer>& reference, const std::vector<VelaLayer>& target);
/// The figures that both summaries have.
Section compareVelaSummaries(const VelaSummary& reference, const VelaSummary& target);

}  // namespace etscope
