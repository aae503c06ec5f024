#include <algorithm>
#include <cstdlib>
#include <map>
#include "core/analysis/statistics.h"
#include "core/artifacts/parts.h"
#include "core/artifacts/shader_index.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/backend_events.h"
#include "core/formats/json.h"
#include "core/formats/op_name.h"
#include "core/formats/text_file.h"
#include "core/formats/vulkan.h"

namespace etscope {
namespace {

/// One of a backend's events, over all the runs.
struct Series {
    std::string_view name;
    std::string_view metadata;
    EventMeaning meaning = EventMeaning::Measured;
    std::vector<double> durations;
};

/// By method and instruction, in the order of their first appearance.
std::map<std::pair<int, int>, std::vector<Series>> collectSeries(const Capture& capture) {
    std::map<std::pair<int, int>, std::vector<Series>> all;
    std::map<std::tuple<int, int, std::uint32_t>, std::size_t> places;
    for (const Run& run : capture.runs) {
        for (int index = 0; index < std::ssize(run.events); ++index) {
            const Event& event = run.events[index];
            if (event.step < 0 || run.steps[event.step].kind != OpKind::Delegate ||
                run.steps[event.step].event == index)
                continue;
            const int instruction = run.steps[event.step].instruction;
            std::vector<Series>& series = all[{run.method, instruction}];
            const auto [place, isNew] = places.try_emplace({run.method, instruction, event.name}, series.size());
            if (isNew)
                series.push_back({capture.names[event.name], run.metadataOf(index), meaningOf(capture, run, index)});
            series[place->second].durations.push_back(static_cast<double>(event.duration()));
        }
    }
    return all;
}

/// Finds the edge graph's nodes behind the events of one delegate call.
class NodeFinder {
public:
    NodeFinder(const Capture& capture, const DelegateCall& call) {
        const MethodInfo* method = call.method < 0 ? nullptr : &capture.methods[call.method];
        if (!method || !method->graph || !method->origins.contains(call.instruction)) return;
        graph_ = method->graph.get();
        nodes_ = method->origins.at(call.instruction).nodes;
        recorded_ = &capture.record->methods().at(method->name).at(call.instruction);
    }

    /// Through the record's map of a backend's own ids. Some backends fill that with the handles of another graph, so
    /// it is trusted only if all of them belong to the partition.
    const ExportNode* byId(std::string_view id) const {
        if (!recorded_ || !recorded_->backendHandles.contains(id)) return nullptr;
        for (const auto& entry : recorded_->backendHandles) {
            for (const std::int64_t handle : entry.second) {
                if (std::ranges::count(recorded_->handles, handle) == 0) return nullptr;
            }
        }
        const std::vector<std::int64_t>& handles = recorded_->backendHandles.find(id)->second;
        return first([&](const ExportNode& node) { return std::ranges::count(handles, node.handle) > 0; });
    }

    const ExportNode* byName(std::string_view name) const {
        return first([&](const ExportNode& node) { return !node.outputs.empty() && node.outputs[0] == name; });
    }

    /// The first node not yet taken that is of that kind and gives that shape.
    const ExportNode* takeLike(std::string_view op, const std::optional<Shape>& shape) {
        const auto family = [](std::string_view name) {
            return contains(name, "conv") ? "convolution" : isOneOf(name, "linear addmm mm") ? "linear" : name;
        };
        const auto parts = split(op, '.');
        const ExportNode* found = parts.size() < 2 ? nullptr : first([&](const ExportNode& node) {
            const auto output = node.outputs.empty() ? graph_->tensors.end() : graph_->tensors.find(node.outputs[0]);
            return family(baseName(node.op)) == family(baseName(parts[1])) &&
                   (!shape || (output != graph_->tensors.end() && output->second.shape() == *shape));
        });
        if (found) std::erase(nodes_, found - graph_->nodes.data());
        return found;
    }

private:
    template <typename Test>
    const ExportNode* first(Test test) const {
        const auto found = std::ranges::find_if(nodes_, [&](int node) { return test(graph_->nodes[node]); });
        return found == nodes_.end() ? nullptr : &graph_->nodes[*found];
    }

    const ExportGraph* graph_ = nullptr;
    std::vector<int> nodes_;
    const RecordedInstruction* recorded_ = nullptr;
};

void addNodeCells(std::vector<std::string>& row, const ExportNode* node, bool exact) {
    const auto [module, source] = sourceCells(node ? &node->source : nullptr);
    row.insert(row.end(), {node ? std::string(baseName(node->op)) : "", module, source,
                           !node   ? ""
                           : exact ? "exact"
                                   : "inferred"});
}

std::string sizeText(const Shape& size) {
    return size.empty() ? "" : fmt::format("{}×{}×{}", size[0], size[1], size[2]);
}

class BackendTables {
public:
    BackendTables(const Capture& capture, const ArtifactOptions& options, Artifacts& artifacts)
        : capture_(capture), artifacts_(artifacts), checkout_(options.checkout) {
        if (const char* variable = std::getenv("EXECUTORCH_ROOT"); checkout_.empty() && variable) checkout_ = variable;
    }

    void add(const DelegateCall& call, const std::vector<Series>& series) {
        Artifact artifact{"backend-events", capture_.files.dump, fmt::format("the events in #{}", call.instruction),
                          std::ssize(series)};
        std::map<EventMeaning, std::vector<const Series*>> groups;
        for (const Series& each : series) {
            each.name == "VGF_NEURAL_STATISTICS" ? artifact.sections.push_back(statisticsSection(each.metadata))
                                                 : groups[each.meaning].push_back(&each);
        }
        const int index = static_cast<int>(artifacts_.items.size());
        artifacts_.items.emplace_back();
        artifacts_.links.push_back({index, call.method, call.instruction, true, "logged during this call"});
        std::vector<std::string> parts;
        for (const auto& [meaning, members] : groups) {
            const bool onGpu = meaning == EventMeaning::GpuClock;
            artifact.sections.insert(artifact.sections.begin(),
                                     onGpu ? dispatchSection(call, members) : eventSection(call, members));
            parts.insert(parts.begin(),
                         onGpu ? fmt::format("{} GPU dispatch{}", members.size(), members.size() == 1 ? "" : "es")
                               : counted(std::ssize(members), meaning == EventMeaning::Count      ? "counter"
                                                              : meaning == EventMeaning::Estimate ? "estimate"
                                                                                                  : "event"));
        }
        artifact.summary = join(parts, ", ");
        artifacts_.items[index] = std::move(artifact);
    }

private:
    static Section statisticsSection(std::string_view json) {
        Section section{"VGF statistics", {{"segment", "blob", ">bytes", "why not"}}};
        try {
            const VgfStatistics statistics = readVgfStatistics(json);
            for (const VgfStatistics::Blob& blob : statistics.blobs)
                section.table.rows.push_back({blob.segment, blob.name, blob.size, blob.reason});
            section.note = statistics.available ? "The blobs are the driver's own data, and name no operator."
                                                : "Not available: " + statistics.reason;
        } catch (const Error& error) {
            section.note = fmt::format("They cannot be read: {}.", error.what());
        }
        return section;
    }

    static std::string computeUnit(std::string_view metadata) {
        try {
            return JsonDocument(metadata).root()["preferredComputeUnit"].looseText();
        } catch (const Error&) {
            return {};
        }
    }

    Section eventSection(const DelegateCall& call, const std::vector<const Series*>& members) const {
        const EventMeaning meaning = members[0]->meaning;
        const bool counts = meaning == EventMeaning::Count;
        Section section{counts                              ? "Counters"
                        : meaning == EventMeaning::Estimate ? "Estimates"
                                                            : "Events",
                        {{"name", ">median", "unit", "graph op", "module", "source", "link"}},
                        std::string(describe(meaning))};
        const NodeFinder finder(capture_, call);
        for (const Series* series : members) {
            const double middle = median(series->durations);
            const bool estimate = meaning == EventMeaning::Estimate;
            auto& row = section.table.rows.emplace_back(
                std::vector{eventLabel(series->name),
                            counts ? wholeNumber(middle)
                                   : formatTicks(middle, estimate ? TimeUnit::Nanoseconds : capture_.timeUnit),
                            estimate ? computeUnit(series->metadata) : ""});
            const ExportNode* mapped = finder.byId(series->name);
            addNodeCells(row,
                         mapped || !counts ? mapped : finder.byName(series->name.substr(0, series->name.find(':'))),
                         mapped != nullptr);
        }
        return section;
    }

    Section dispatchSection(const DelegateCall& call, const std::vector<const Series*>& members) {
        Section section{"Dispatches",
                        {{"shader", ">median", "output", "graph op", "module", "source", "link", "Vulkan op", ">node",
                          "storage", "global size", "workgroup", "template"}},
                        std::string(describe(EventMeaning::GpuClock))};
        std::vector<VulkanCall> calls;
        try {
            if (call.delegate) calls = readVulkanCalls(call.delegate->blob);
        } catch (const Error& error) {
            section.note += fmt::format(" The blob cannot be read: {}.", error.what());
        }
        NodeFinder finder(capture_, call);
        const NodeFinder mapped = finder;
        auto next = calls.begin();
        std::optional<std::int64_t> group;
        std::optional<std::int64_t> id;
        const ExportNode* node = nullptr;
        bool exact = false;
        for (const Series* series : members) {
            VulkanDispatch dispatch = *readVulkanDispatch(series->name, series->metadata);
            if (!dispatch.group || dispatch.group != group) {
                // Until its id was logged, an op is the next call of that name in the blob.
                const auto same = std::find_if(next, calls.end(), [&](const VulkanCall& each) {
                    return dispatch.node ? each.node == *dispatch.node : each.op == dispatch.op;
                });
                id = same == calls.end() ? dispatch.node : same->node;
                if (same != calls.end()) dispatch.op = same->op, next = same + (dispatch.node ? 0 : 1);
                node = id ? mapped.byId(std::to_string(*id)) : nullptr;
                exact = node && dispatch.node;
                if (!node) node = finder.takeLike(dispatch.op, dispatch.outputShape);
            }
            group = dispatch.group;
            auto& row = section.table.rows.emplace_back(
                std::vector{dispatch.shader, formatTicks(median(series->durations), TimeUnit::Nanoseconds),
                            dispatch.outputShape ? formatList(*dispatch.outputShape) : ""});
            addNodeCells(row, node, exact);
            row.insert(row.end(),
                       {dispatch.op, id ? std::to_string(*id) : "", dispatch.storage, sizeText(dispatch.globalSize),
                        sizeText(dispatch.localSize), linkShader(call, dispatch.shader)});
        }
        if (checkout_.empty())
            section.note +=
                " For the shaders' sources, name an ExecuTorch checkout with --executorch or EXECUTORCH_ROOT.";
        return section;
    }

    /// Returns the name of the template's file, if there is one.
    std::string linkShader(const DelegateCall& call, const std::string& shader) {
        if (checkout_.empty()) return {};
        if (!shaders_ && shaders_.emplace(checkout_).empty()) {
            artifacts_.findings.push_back({Severity::Warning, "no-shaders",
                                           fmt::format("{}: there are no Vulkan shaders here.", checkout_.string()),
                                           "Name the root of an ExecuTorch checkout."});
        }
        const FileHandle file = mapIfReadable(shaders_->templateOf(shader));
        if (!file) return {};
        const auto [known, isNew] = sources_.try_emplace(file->path(), artifacts_.items.size());
        if (isNew) {
            Artifact source{.kind = "shader", .path = file->path(), .text = readTextStart(file->bytes(), 1 << 18)};
            source.entries = std::ranges::count(source.text, '\n');
            source.summary = "the template of " + shader;
            artifacts_.items.push_back(std::move(source));
        }
        if (std::ranges::count(artifacts_.linksOf(call.method, call.instruction), known->second,
                               &ArtifactLink::artifact) == 0)
            artifacts_.links.push_back({known->second, call.method, call.instruction, false,
                                        "the shader's name; the checkout may be of another release"});
        return printable(file->path().filename().string());
    }

    const Capture& capture_;
    Artifacts& artifacts_;
    Path checkout_;
    std::optional<ShaderIndex> shaders_;
    std::map<Path, int> sources_;
};

}  // namespace

void addBackendEvents(const Capture& capture, const ArtifactOptions& options, Artifacts& artifacts) {
    const std::vector<DelegateCall> calls = delegateCalls(capture);
    if (calls.empty()) return;
    const auto series = collectSeries(capture);
    BackendTables tables(capture, options, artifacts);
    for (const DelegateCall& call : calls) {
        if (const auto found = series.find({call.method, call.instruction}); found != series.end())
            tables.add(call, found->second);
    }
}

}  // namespace etscope
