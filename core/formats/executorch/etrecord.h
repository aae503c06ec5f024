#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/zip.h"
#include "core/formats/executorch/export_graph.h"
#include "core/formats/executorch/export_notes.h"
#include "core/formats/executorch/tensor_data.h"

namespace etscope {

/// What a record says of one instruction.
struct RecordedInstruction {
    std::vector<std::int64_t> handles;
    bool isDelegate = false;
    std::string backend;
    std::optional<int> outputCount;
    /// The handles that each of a backend's own ids stands for.
    std::map<std::string, std::vector<std::int64_t>, std::less<>> backendHandles;
};

/// An ETRecord. Opening reads its small maps; graphs and weights are read when first asked for, from any thread.
class Record {
public:
    using Instructions = std::map<int, RecordedInstruction>;

    /// `owner` keeps `bytes` alive. Throws an Error that gives the cause.
    Record(Bytes bytes, std::shared_ptr<const void> owner);

    const std::map<std::string, Instructions>& methods() const { return methods_; }
    /// The method's edge graph, after any transform passes, or null if the record has none. Throws an Error if it is
    /// damaged.
    std::shared_ptr<const ExportGraph> graph(const std::string& method) const;
    /// The weights of the method's edge graph, by key. Throws an Error if they are damaged.
    std::shared_ptr<const NamedTensors> weights(const std::string& method) const;
    /// The edge graph before the transform passes, or null if none ran. Throws an Error if it is damaged.
    std::shared_ptr<const ExportGraph> graphBeforeTransforms(const std::string& method) const;

    /// The method as PyTorch exported it, before any pass, or null if the record does not have that. Throws an
    /// Error if it is damaged.
    std::shared_ptr<const ExportGraph> exportedGraph(const std::string& method) const;
    /// The name of the exported graph's node that a node of an edge graph comes from. Empty if that is not known.
    std::string exportedNodeOf(const ExportNode& node) const;

    /// The notes on the export, which are empty unless etscope's Python package wrote the record. Throws an Error if
    /// they are damaged.
    ExportNotes notes() const;

    bool hasReferenceOutputs() const;
    /// The reference outputs, named "method.case.output". Throws an Error if they are damaged.
    NamedTensors referenceOutputs() const;

private:
    std::string graphEntry(const std::string& method) const;
    std::shared_ptr<const ExportGraph> graphAt(const std::string& entry) const;

    ZipArchive archive_;
    std::map<std::string, Instructions> methods_;
    std::optional<std::int64_t> exportedId_;  ///< by which the lineage of nodes knows the exported graph
    mutable std::mutex mutex_;
    mutable std::map<std::string, std::shared_ptr<const ExportGraph>> graphs_;
    mutable std::map<std::string, std::shared_ptr<const NamedTensors>> weights_;
};

/// Whether the bytes are an ETRecord, even one that is cut short.
bool looksLikeRecord(Bytes bytes);

}  // namespace etscope
