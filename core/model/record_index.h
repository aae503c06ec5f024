#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/capture/capture.h"
#include "core/formats/executorch/export_graph.h"
#include "core/model/dataflow.h"

namespace etscope {

/// The edges of a method's graph in the ETRecord, and which instruction has each of its nodes.
class RecordIndex {
public:
    explicit RecordIndex(const MethodInfo& method);

    /// The node that writes a tensor, or -1.
    int producerOf(const std::string& tensor) const;
    /// For each output of a delegate call, its tensor in the record; empty if they cannot all be told. No file lists
    /// them, so each is known by what reads it. Values play no part: a backend may have swapped them.
    /// `calls` is the dataflow with that call as one node.
    std::vector<std::string> outputsOf(const Dataflow& calls, const Run& run, int step) const;

private:
    struct Leaving;

    bool isLooseView(int node) const;
    std::string sourceOfViews(std::string tensor) const;
    Leaving follow(const std::string& tensor, int instruction) const;

    const MethodInfo& method_;
    const ExportGraph& record_;
    std::unordered_map<std::string, int> producers_;
    std::unordered_map<std::string, std::vector<int>> readers_;
    std::vector<int> owners_;  ///< by node: its instruction, or -1
};

}  // namespace etscope
