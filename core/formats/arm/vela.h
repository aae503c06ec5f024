#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/bytes.h"

namespace etscope {

// What Arm's compiler for Ethos-U leaves behind. Its cycles are estimates. The readers throw an Error that gives the
// cause.

struct VelaSummary {
    std::string accelerator;
    std::string memoryMode;
    std::optional<double> cycles;
    std::optional<double> seconds;
    std::vector<std::pair<std::string, std::string>> figures;  ///< every column, as it is written
};

struct VelaLayer {
    std::string original;  ///< the operator that it came from
    std::string op;
    std::string name;  ///< of its output; usually that of a TOSA operator's
    bool onCpu = false;
    std::optional<double> cycles;
    std::optional<double> macs;
    std::optional<double> stagingBytes;
    // From the debug database.
    std::int64_t id = -1;
    std::int64_t tosaOperator = -1;  ///< an index into its block, which is not named
};

struct VelaDatabase {
    struct Command {
        std::int64_t offset = 0;  ///< bytes into the command stream
        std::int64_t layer = -1;  ///< the id of the layer that it is, or is fused into
    };

    std::vector<VelaLayer> layers;                            ///< those of the per-layer table, in its order
    std::vector<Command> queue;                               ///< in execution order
    std::vector<std::pair<std::string, std::size_t>> tables;  ///< names, and counts of rows
};

/// Where an NPU was in its command stream, and when, as the FVP traces it.
struct PmuTrace {
    struct Position {
        double time = 0;
        std::int64_t offset = 0;  ///< bytes
    };

    std::vector<Position> positions;  ///< by time
    std::size_t events = 0;
};

bool looksLikeVelaSummary(std::string_view start);
/// Searches the whole of a file, before it is decoded, for a summary that Vela printed.
bool mayHoldPrintedVelaSummary(Bytes bytes);
bool looksLikeVelaLayers(std::string_view start);
VelaSummary readVelaSummary(std::string_view text);
/// Reads the summaries that Vela printed into a log, one for each partition. Figures that its CSV has too go by their
/// names there.
std::vector<VelaSummary> readPrintedVelaSummaries(std::string_view text);
std::vector<VelaLayer> readVelaLayers(std::string_view text);
VelaDatabase readVelaDatabase(std::string_view text);
PmuTrace readPmuTrace(std::string_view text);

}  // namespace etscope
