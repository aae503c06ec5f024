#include "core/formats/executorch/etrecord.h"
#include <algorithm>

#include <yaml-cpp/binary.h>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/tensors/torch_save.h"
#include "core/formats/text/json.h"

namespace etscope {
namespace {

const char* const marker = "ETRECORD_V0";
const char* const exportedEntry = "exported_program";
const char* const edgeEntry = "edge_dialect_exported_program";
constexpr std::string_view transformedEntry = "edge_after_transform";
const char* const exportedIdEntry = "export_graph_id";
const char* const outputsEntry = "reference_outputs";

/// Runs `read` on an entry's bytes, and names the entry in any error.
template <typename Read>
auto readEntry(const ZipArchive& archive, const std::string& name, Read read) {
    const SharedBytes entry = archive.view(name);
    try {
        return read(entry);
    } catch (const Error& error) {
        fail("in its entry {}, {}", printable(name), error.what());
    }
}

NamedTensors savedTensors(const SharedBytes& saved) {
    return looksLikeTorchSave(saved.bytes) ? readCheckedTorchSave(saved.bytes, saved.owner) : NamedTensors();
}

}  // namespace

bool looksLikeRecord(Bytes bytes) {
    if (!looksLikeZip(bytes)) return false;
    if (hasMagic(bytes, 30, marker)) return true;  // the first entry's name
    try {
        return ZipArchive(bytes).has(marker);
    } catch (const Error&) {
        return false;
    }
}

Record::Record(Bytes bytes, std::shared_ptr<const void> owner) : archive_(bytes, std::move(owner)) {
    if (!archive_.has(marker)) fail("it is not an ETRecord: the entry {} is missing", marker);
    const auto forEachEntry = [&](const std::string& map, auto visit) {
        if (!archive_.has(map)) return;
        const JsonDocument document =
            readEntry(archive_, map, [](const SharedBytes& text) { return JsonDocument(asText(text.bytes)); });
        for (const auto& [method, entries] : document.root().members()) {
            Instructions& instructions = methods_[printable(method)];
            for (const auto& [key, entry] : entries.members()) {
                if (const auto id = parseInteger(key); id && *id >= 0 && *id <= INT32_MAX)
                    visit(instructions[static_cast<int>(*id)], entry);
            }
        }
    };
    if (archive_.has(exportedIdEntry)) exportedId_ = parseInteger(asText(archive_.view(exportedIdEntry).bytes));
    forEachEntry("debug_handle_map", [](RecordedInstruction& instruction, const Json& entry) {
        instruction.isDelegate = entry.isArray();
        for (const Json& handle : entry.isArray() ? entry.items() : std::vector{entry}) {
            if (handle.integer().value_or(0) > 0) instruction.handles.push_back(*handle.integer());
        }
    });
    forEachEntry("delegate_map", [](RecordedInstruction& instruction, const Json& entry) {
        instruction.isDelegate = true;
        instruction.backend = printable(entry["name"].text());
        for (const auto& [id, handles] : entry["delegate_map"].members())
            instruction.backendHandles.emplace(id, handles.integers());
    });
    forEachEntry("instruction_id_to_num_outs_map", [](RecordedInstruction& instruction, const Json& entry) {
        if (const auto count = entry.integer(); count && *count >= 0 && *count <= INT32_MAX)
            instruction.outputCount = static_cast<int>(*count);
    });
}

std::string Record::graphEntry(const std::string& method) const {
    // The graph of a single method is saved as "forward" whatever its name, and before 1.2 under no name at all.
    const bool isOnly = std::ranges::count_if(methods_, [](const auto& entry) { return !entry.second.empty(); }) <= 1;
    // Where transform passes ran, the program's ops are those of the graph after them.
    for (const std::string& base : {std::string(transformedEntry), std::string(edgeEntry)}) {
        if (std::string entry = fmt::format("{}/{}", base, method); archive_.has(entry)) return entry;
        if (!isOnly && method != "forward") continue;
        if (std::string entry = fmt::format("{}/forward", base); archive_.has(entry)) return entry;
        if (archive_.has(base)) return base;
    }
    return {};
}

std::shared_ptr<const ExportGraph> Record::graph(const std::string& method) const {
    return graphAt(graphEntry(method));
}

std::shared_ptr<const ExportGraph> Record::graphAt(const std::string& entry) const {
    const std::scoped_lock lock(mutex_);
    auto& graph = graphs_[entry];
    if (!graph && !entry.empty()) {
        graph = std::make_shared<const ExportGraph>(
            readEntry(archive_, entry, [](const SharedBytes& text) { return readExportGraph(asText(text.bytes)); }));
    }
    return graph;
}

std::shared_ptr<const NamedTensors> Record::weights(const std::string& method) const {
    const std::string entry = graphEntry(method);
    const std::shared_ptr<const ExportGraph> lowered = graphAt(entry);
    const std::scoped_lock lock(mutex_);
    auto& weights = weights_[entry];
    if (!weights) {
        NamedTensors all;
        for (const std::string& name : {entry + "_state_dict", entry + "_constants"}) {
            if (archive_.has(name)) all.merge(readEntry(archive_, name, savedTensors));
        }
        for (const std::string& text :
             lowered ? std::span(lowered->partitionWeights) : std::span<const std::string>()) {
            const auto saved = std::make_shared<const std::vector<std::uint8_t>>(YAML::DecodeBase64(text));
            try {
                all.merge(savedTensors({*saved, saved}));
            } catch (const Error& error) {
                fail("in the weights of a partition, {}", error.what());
            }
        }
        weights = std::make_shared<const NamedTensors>(std::move(all));
    }
    return weights;
}

std::shared_ptr<const ExportGraph> Record::graphBeforeTransforms(const std::string& method) const {
    const std::string after = graphEntry(method);
    if (!after.starts_with(transformedEntry)) return nullptr;
    const std::string before = edgeEntry + after.substr(transformedEntry.size());
    return archive_.has(before) ? graphAt(before) : nullptr;
}

std::shared_ptr<const ExportGraph> Record::exportedGraph(const std::string& method) const {
    // A record keeps this graph only for "forward".
    return method == "forward" && archive_.has(exportedEntry) ? graphAt(exportedEntry) : nullptr;
}

std::string Record::exportedNodeOf(const ExportNode& node) const {
    return exportedId_ ? ancestorOf(node, *exportedId_) : "";
}

ExportNotes Record::notes() const {
    if (!archive_.has(ExportNotes::entry)) return {};
    const std::scoped_lock lock(mutex_);
    return readEntry(archive_, ExportNotes::entry,
                     [](const SharedBytes& text) { return readExportNotes(asText(text.bytes)); });
}

bool Record::hasReferenceOutputs() const {
    return archive_.has(outputsEntry);
}

NamedTensors Record::referenceOutputs() const {
    const std::scoped_lock lock(mutex_);
    return readEntry(archive_, outputsEntry,
                     [](const SharedBytes& saved) { return readTorchSave(saved.bytes, nullptr, saved.owner); });
}

}  // namespace etscope
