#include <algorithm>
#include "core/backends/parts.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/trace_capture.h"
#include "core/formats/arm/runner_log.h"
#include "core/formats/tensors/npy.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

void readVgfInto(Artifact& artifact, Bytes bytes) {
    artifact.kind = "vgf";
    const Vgf vgf = readVgf(bytes);
    Table table{{"section", ">bytes"}};
    for (const NamedBytes& section : vgf.sections)
        table.rows.push_back({section.name, TableCell::integer(std::ssize(section.bytes), TableCell::Unit::Size)});
    artifact.entries = std::ssize(vgf.sections);
    artifact.summary = fmt::format("VGF {}, {}", vgf.version, formatBytes(bytes.size()));
    artifact.sections = {{"Sections", table}};
}

void readStreamInto(Artifact& artifact, Bytes bytes) {
    artifact.kind = "ethos-u-stream";
    const EthosStream& stream = artifact.content.emplace<EthosStream>(readEthosStream(bytes));
    Table blocks{{"block", ">bytes", "note"}};
    for (const NamedBytes& block : stream.blocks) {
        const bool external = std::ranges::count(stream.external, block.name) > 0;
        blocks.rows.push_back({block.name,
                               external ? "" : TableCell::integer(std::ssize(block.bytes), TableCell::Unit::Size),
                               external ? "kept in the program's named data" : ""});
    }
    Table ports{{"", "shape", ">bytes each", ">region", ">offset"}};
    for (const auto& [role, list] : {std::pair("input", &stream.inputs), std::pair("output", &stream.outputs)}) {
        for (const EthosStream::Port& port : *list) {
            ports.rows.push_back({fmt::format("{} {}", role, &port - list->data()), formatList(port.shape),
                                  TableCell::integer(port.elementSize), TableCell::integer(port.region),
                                  TableCell::integer(port.offset)});
        }
    }
    artifact.entries = std::ssize(stream.blocks);
    artifact.summary = fmt::format("{}, {}, {} of scratch memory", counted(std::ssize(stream.inputs), "input"),
                                   counted(std::ssize(stream.outputs), "output"), formatBytes(stream.scratchBytes));
    artifact.sections = {{"Inputs and outputs", ports}, {"Blocks", blocks}};
}

/// Reads the formats that a delegate's blob can have too. Returns whether it was one of them.
bool readBinary(Artifact& artifact, Bytes bytes) {
    if (looksLikeTosa(bytes)) {
        artifact.kind = "tosa";
        artifact.content = readTosa(bytes);
    } else if (looksLikeVgf(bytes)) {
        readVgfInto(artifact, bytes);
    } else if (looksLikeEthosStream(bytes)) {
        readStreamInto(artifact, bytes);
    }
    return !artifact.kind.empty();
}

void readVelaOutput(Artifact& artifact, Bytes bytes) {
    constexpr std::int64_t mostShownValues = 24;
    artifact.kind = "vela-output";
    const NamedTensors arrays = readNpz(bytes);
    Table table{{"array", "type", "values"}};
    for (const auto& [name, tensor] : arrays) {
        std::vector<std::string> values;
        for (std::int64_t i = 0; tensor.count() <= mostShownValues && i < tensor.count(); ++i)
            values.push_back(tensor.textAt(i));
        table.rows.push_back({name, tensor.describe(), join(values, ", ")});
    }
    if (!arrays.contains("cmd_data")) fail("it has no array cmd_data");
    artifact.content = Artifact::VelaCommands{arrays.at("cmd_data")};
    artifact.entries = std::ssize(arrays);
    artifact.summary = formatBytes(arrays.at("cmd_data").extent()) + " of commands";
    artifact.sections = {{"Arrays", table}};
}

void readLogInto(Artifact& artifact, Bytes bytes) {
    artifact.kind = "runner-log";
    const RunnerLog log = readRunnerLog(readText(bytes));
    Table table{{"figure", "value"}};
    for (const auto& [name, value] : log.totals) table.rows.push_back({name, value});
    artifact.entries = std::ssize(log.totals) + (log.dump ? 1 : 0) + (log.buffer ? 1 : 0);
    artifact.summary = fmt::format("{}, {}",
                                   !log.dump            ? "no dump"
                                   : log.dump->complete ? "a dump"
                                                        : "a dump that is cut short",
                                   counted(std::ssize(log.totals), "total"));
    if (!log.outputs.empty()) artifact.summary += ", the printed outputs of " + counted(std::ssize(log.outputs), "run");
    artifact.sections = {{"Totals", table, "These are of the whole run, and belong to no one op."}};
}

/// Adds the summaries that Vela printed in an export's log, which may go on with the runner's.
void addPrintedSummaries(Artifact& artifact, Bytes bytes) {
    std::vector<VelaSummary> summaries = readPrintedVelaSummaries(readText(bytes));
    std::vector<std::string> parts = {artifact.summary};
    for (const VelaSummary& summary : summaries) {
        artifact.sections.push_back(summarySection(summary));
        if (summaries.size() > 1) artifact.sections.back().title += fmt::format(" {}", parts.size());
        parts.push_back(summarySentence(summary));
    }
    if (summaries.empty()) return;
    if (artifact.kind.empty()) {
        artifact.kind = "vela-summary";
        artifact.entries = std::ssize(summaries);
        parts.erase(parts.begin());
    }
    artifact.summary = join(parts, "; ");
    artifact.content = std::move(summaries);
}

bool readTextual(Artifact& artifact, Bytes bytes) {
    constexpr std::size_t searchedBytes = 1 << 14;
    const std::string start = readTextStart(bytes, searchedBytes);
    const bool isJson = trimmed(start).starts_with('{') || trimmed(start).starts_with('[');
    const auto read = [&](const char* kind, auto reader) {
        artifact.kind = kind;
        artifact.content = reader(readText(bytes));
    };
    if (isJson && contains(start, "\"aten_info\"")) {
        read("tosa-debug", readTosaDebugJson);
    } else if (isJson && (contains(start, "\"qread\"") || artifact.path.stem() == "pmu_trace")) {
        read("pmu-trace", readPmuTrace);
    } else if (contains(start, "<debug ") && contains(start, "<table ")) {
        read("vela-database", readVelaDatabase);
    } else if (looksLikeVelaSummary(start)) {
        read("vela-summary", readVelaSummary);
    } else if (looksLikeVelaLayers(start)) {
        read("vela-layers", readVelaLayers);
    } else if (looksLikeKineto(start) || looksLikeGpuTable(start)) {
        artifact.kind = "gpu-trace";
        artifact.content = readGpuTrace(bytes).value_or(GpuTrace());
        describeGpuTrace(artifact);
    } else if ((isJson && contains(start, "\"tosa_file\"")) || artifact.path.filename() == "delegation_info.txt") {
        artifact.kind = isJson ? "tosa-test" : "delegation-info";
        artifact.text = start;
        artifact.entries = std::ranges::count(start, '\n');
    }
    return !artifact.kind.empty();
}

/// Names the files that only their own tools can read. Returns whether it was one of them.
bool nameOpaque(Artifact& artifact, Bytes bytes) {
    const std::string extension = lowerCase(artifact.path.extension().string());
    const auto recognise = [&]() -> const char* {
        if (hasMagic(bytes, 0, "RDOC")) return "renderdoc";
        if (extension == ".nsys-rep") return "nsight-systems";
        if (extension == ".ncu-rep") return "nsight-compute";
        return artifact.path.filename().string().starts_with("optrace_") ? "qnn-optrace" : "";
    };
    artifact.kind = recognise();
    artifact.summary = artifact.kind.empty() ? "" : formatBytes(bytes.size()) + ", for its own tool to open";
    return !artifact.kind.empty();
}

template <typename Read>
std::optional<Artifact> attempt(const Path& path, Read read) {
    Artifact artifact{.path = path};
    try {
        read(artifact);
    } catch (const Error& error) {
        artifact.content = {};
        artifact.problem = error.what();
    }
    return artifact.kind.empty() ? std::nullopt : std::optional(std::move(artifact));
}

}  // namespace

std::optional<Artifact> readArtifact(const FileHandle& file) {
    return attempt(file->path(), [&](Artifact& artifact) {
        const Bytes bytes = file->bytes();
        artifact.file = file;
        if (readBinary(artifact, bytes) || nameOpaque(artifact, bytes)) return;
        if (looksLikeNpz(bytes) && contains(asText(bytes).substr(0, 60), "cmd_data.npy"))
            return readVelaOutput(artifact, bytes);
        if ((looksLikeGzip(bytes) || looksLikeText(bytes)) && readTextual(artifact, bytes)) return;
        if (isOneOf(file->path().extension().string(), ".py .sh .md .cpp .h")) return;
        if (looksLikeRunnerLog(bytes)) readLogInto(artifact, bytes);
        if (mayHoldPrintedVelaSummary(bytes)) addPrintedSummaries(artifact, bytes);
    });
}

std::optional<Artifact> readBlob(Bytes blob, const Path& file) {
    return attempt(file, [&](Artifact& artifact) { readBinary(artifact, blob); });
}

}  // namespace etscope
