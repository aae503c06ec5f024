#pragma once

#include <array>
#include <optional>
#include "core/backends/artifacts.h"
#include "core/profile/cells.h"

namespace etscope {

// What the files of this folder share.

/// Recognises a file by its content and reads it. Nothing if it is no artifact.
std::optional<Artifact> readArtifact(const FileHandle& file);
/// Recognises a delegate's blob, which lies in `file`, and reads it. Nothing if its format is not known.
std::optional<Artifact> readBlob(Bytes blob, const Path& file);

/// The files that one run of Vela wrote, and the TOSA graph that it was given. Each is an item's index, or -1.
struct VelaRun {
    int commands = -1;
    int layers = -1;
    int database = -1;
    int tosa = -1;
    std::vector<int> summaries;
    bool leftOver = false;  ///< a lone table that an earlier run left among the files of a later one
};

std::vector<VelaRun> velaRuns(const Artifacts& artifacts);
/// The PMU trace, if it can be of only one stream; else -1.
int pmuTraceOf(const Artifacts& artifacts, const std::vector<VelaRun>& runs);
/// The debug.json that is about this TOSA graph, or -1.
int debugRecordsOf(const Artifacts& artifacts, int tosa);
/// Joins the Arm files to each other, and gives them their sections.
void describeArmFiles(Artifacts& artifacts);
Section summarySection(const VelaSummary& summary);
std::string summarySentence(const VelaSummary& summary);
void describeTosaBlob(Artifact& artifact);
/// Whether a graph's inputs and outputs have as many elements as the stream's.
bool fitsPorts(const TosaBlock& block, const EthosStream& stream);
void linkArmFiles(const Capture& capture, Artifacts& artifacts);

/// Launches by kernel, the costliest first. `chosen` are indices into the trace's spans.
Section kernelSection(const GpuTrace& trace, const std::vector<int>& chosen, std::string title);
void describeGpuTrace(Artifact& artifact);
void linkGpuTraces(const Capture& capture, Artifacts& artifacts);

/// Adds what each delegate call's backend logged into the dump.
void addBackendEvents(const Capture& capture, const ArtifactOptions& options, Artifacts& artifacts);

/// Each instruction that calls a delegate, once.
struct DelegateCall {
    int method = -1;
    int instruction = 0;
    const Delegate* delegate = nullptr;  ///< null without a program
};

std::vector<DelegateCall> delegateCalls(const Capture& capture);

/// The op inside a partition that a row of a table is about, if any.
struct RowLink {
    InnerId op;
    bool exact = false;
};

/// Gives each row of a section its op, and links each op inside `call` to its own rows.
void linkRows(Artifacts& artifacts, const ArtifactLink& call, Section& section, std::span<const RowLink> rows);
/// Applies linkRows() to the TOSA graphs and debug records that are linked to a call.
void linkTosaRows(const Capture& capture, const DelegateCall& call, Artifacts& artifacts);

/// Adds the layers of the run of Vela that compiled this call to the artifacts' work.
void addVelaWork(const Capture& capture, const DelegateCall& call, const VelaRun& run, Artifacts& artifacts);

/// A sum of no figures is no figure.
inline void addTo(std::optional<double>& sum, std::optional<double> amount) {
    if (amount) sum = sum.value_or(0) + *amount;
}

constexpr const char* velaEstimates = "Cycles are Vela's estimates.";

}  // namespace etscope
