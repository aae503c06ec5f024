#include <algorithm>
#include <cstdlib>
#include <map>
#include "core/backends/linking.h"
#include "core/backends/vulkan/shader_index.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/capture/backend_events.h"
#include "core/formats/executorch/op_name.h"
#include "core/formats/gpu/vulkan.h"
#include "core/formats/text/json.h"
#include "core/formats/text/text_file.h"
#include "core/profile/time_profile.h"

namespace etscope {
namespace {

/// One of a backend's events, over the runs that a profile takes, or if it is in none of those over all.
struct Series {
    std::uint32_t id = 0;
    std::string_view name;
    std::string_view metadata;
    EventMeaning meaning = EventMeaning::Measured;
    SpillVector<double> durations;
};

/// The backends' events by method and instruction, in the order of their first appearance.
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
                series.push_back(
                    {event.name, capture.names[event.name], run.metadataOf(index), meaningOf(capture, run, index)});
            series[place->second].durations.push_back(static_cast<double>(event.duration()));
        }
    }
    std::map<Series*, SpillVector<double>> typical;
    for (const auto& kind : all.empty() ? std::map<RunKind, RunList>() : typicalRunsByKind(capture, nullptr)) {
        for (const Run* run : kind.second) {
            for (const Event& event : run->events) {
                const int instruction = event.step < 0 ? -1 : run->steps[event.step].instruction;
                if (const auto place = places.find({run->method, instruction, event.name}); place != places.end())
                    typical[&all[{run->method, instruction}][place->second]].push_back(
                        static_cast<double>(event.duration()));
            }
        }
    }
    for (auto& [series, durations] : typical) series->durations = std::move(durations);
    return all;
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
            if (each.name == "VGF_NEURAL_STATISTICS") {
                artifact.sections.push_back(statisticsSection(each.metadata));
            } else {
                groups[each.meaning].push_back(&each);
            }
        }
        const int index = static_cast<int>(artifacts_.items.size());
        artifacts_.items.emplace_back();
        artifacts_.links.push_back({index, call.method, call.instruction, true, "logged during this call"});
        std::vector<std::string> parts;
        for (const auto& [meaning, members] : groups) {
            const bool onGpu = meaning == EventMeaning::GpuClock;
            artifact.sections.insert(artifact.sections.begin(),
                                     onGpu ? dispatchSection(call, members) : eventSection(call, members));
            std::vector<RowLink> rows;
            for (const Series* member : members) {
                const WorkItem* item = workOf(call, *member);
                rows.push_back(item ? RowLink{item->op, item->exact} : RowLink());
            }
            linkRows(artifacts_, {index, call.method, call.instruction, true, "logged for this op"},
                     artifact.sections[0], rows);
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
    const WorkItem* workOf(const DelegateCall& call, const Series& series) const {
        return artifacts_.work.named({call.method, call.instruction}, series.id);
    }

    void addNodeCells(TableRow& row, const DelegateCall& call, const Series& series) const {
        const WorkItem* item = workOf(call, series);
        const ExportNode* node = item ? nodeOf(capture_, {call.method, call.instruction, item->op}) : nullptr;
        const auto [module, source] = sourceCells(node ? &node->source : nullptr);
        row.insert(row.end(), {node ? std::string(baseName(node->op)) : "", module, source,
                               !node         ? ""
                               : item->exact ? "exact"
                                             : "inferred"});
    }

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
        for (const Series* series : members) {
            const double middle = median(series->durations);
            const bool estimate = meaning == EventMeaning::Estimate;
            auto& row = section.table.rows.emplace_back(
                TableRow{eventLabel(series->name),
                         counts ? TableCell::whole(middle)
                                : timeCell(middle, estimate ? TimeUnit::Nanoseconds : capture_.timeUnit),
                         estimate ? computeUnit(series->metadata) : ""});
            addNodeCells(row, call, *series);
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
            if (call.delegate) calls = readVulkanGraph(call.delegate->blob).calls;
        } catch (const Error& error) {
            section.note += fmt::format(" The blob cannot be read: {}.", error.what());
        }
        std::vector<VulkanDispatch> dispatches;
        dispatches.reserve(members.size());
        for (const Series* series : members) dispatches.push_back(*readVulkanDispatch(series->name, series->metadata));
        completeDispatches(dispatches, calls);
        for (std::size_t i = 0; i < members.size(); ++i) {
            const Series* series = members[i];
            const VulkanDispatch& dispatch = dispatches[i];
            auto& row = section.table.rows.emplace_back(
                TableRow{dispatch.shader, timeCell(median(series->durations), TimeUnit::Nanoseconds),
                         dispatch.outputShape ? formatList(*dispatch.outputShape) : ""});
            addNodeCells(row, call, *series);
            row.insert(row.end(), {dispatch.op, dispatch.node ? TableCell::integer(*dispatch.node) : "",
                                   dispatch.storage, sizeText(dispatch.globalSize), sizeText(dispatch.localSize),
                                   linkShader(call, dispatch.shader)});
        }
        if (checkout_.empty())
            section.note +=
                " For the shaders' sources, name an ExecuTorch checkout with --executorch or EXECUTORCH_ROOT.";
        return section;
    }

    /// Links a shader's template to a call. Returns the name of the template's file, if there is one.
    std::string linkShader(const DelegateCall& call, const std::string& shader) {
        constexpr std::size_t mostSourceBytes = 1 << 18;
        if (checkout_.empty()) return {};
        if (!shaders_ && shaders_.emplace(checkout_).empty()) {
            artifacts_.findings.push_back({Severity::Warning, FindingCode::NoShaders,
                                           fmt::format("{}: there are no Vulkan shaders here.", checkout_.string()),
                                           "Name the root of an ExecuTorch checkout."});
        }
        const FileHandle file = mapIfReadable(shaders_->templateOf(shader));
        if (!file) return {};
        const auto [known, isNew] = sources_.try_emplace(file->path(), artifacts_.items.size());
        if (isNew) {
            Artifact source{
                .kind = "shader", .path = file->path(), .text = readTextStart(file->bytes(), mostSourceBytes)};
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
