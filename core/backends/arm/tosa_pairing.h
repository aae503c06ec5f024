#pragma once

#include <functional>

#include "core/capture/capture.h"
#include "core/formats/arm/tosa.h"

namespace etscope {

/// A call of the Ethos-U delegate, and the TOSA graph that Vela made its blob from.
struct TosaPartition {
    int instruction = 0;
    Bytes blob;
    FileHandle file;
    TosaBlock block;
};

/// Has Vela compile a graph with these flags, and gives the arrays of its raw output. Throws an Error.
using VelaCompiler = std::function<NamedTensors(const MappedFile& graph, const std::vector<std::string>& flags)>;

/// Finds the graph of each such call in a method, among the capture's artifacts. A graph counts only if Vela made the
/// blob's very commands and weights from it. An export keeps Vela's output for its last partition alone, so the other
/// graphs are compiled again. Throws an Error that says what is missing, or why the reference model cannot run a graph.
std::vector<TosaPartition> pairTosaGraphs(const Capture& capture, int method, const VelaCompiler& compile,
                                          Progress& progress = Progress::ignored());

}  // namespace etscope
