#include <fmt/core.h>
#include <algorithm>
#include <map>
#include "core/backends/arm/tosa_origins.h"
#include "core/base/text.h"
#include "core/formats/executorch/etrecord.h"

namespace etscope {
namespace {

/// A TOSA graph with all that other files say of each operator of its main block.
struct JoinedGraph {
    std::vector<const TosaDebugRecord*> records;
    std::vector<std::optional<double>> cycles;
    std::vector<std::optional<double>> simulated;
};

/// Vela's layers, each with its TOSA operator where that is known.
struct JoinedLayers {
    std::vector<VelaLayer> layers;
    std::vector<bool> exact;
    std::vector<std::optional<double>> simulated;
};

/// Each layer's time in the trace's first inference. A command has ended once the NPU reads the one after it, or reads
/// past the last.
std::map<std::int64_t, double> simulatedTimes(const VelaDatabase& database, const PmuTrace& trace) {
    std::map<std::int64_t, double> times;
    auto position = trace.positions.begin();
    double start = position->time;
    for (std::size_t i = 0; i < database.queue.size(); ++i) {
        const bool last = i + 1 == database.queue.size();
        const std::int64_t next = last ? database.queue[i].offset + 1 : database.queue[i + 1].offset;
        position = std::find_if(position, trace.positions.end(), [&](const auto& each) { return each.offset >= next; });
        if (position == trace.positions.end() && !last) return {};  // the trace is of another stream, or is cut short
        if (position == trace.positions.end()) {
            times.erase(database.queue[i].layer);
        } else {
            times[database.queue[i].layer] += position->time - start;
            start = position->time;
        }
    }
    return times;
}

JoinedLayers joinLayers(const Artifacts& artifacts, const VelaRun& run, const PmuTrace* trace) {
    const VelaDatabase* database = run.database < 0 ? nullptr : artifacts.items[run.database].as<VelaDatabase>();
    JoinedLayers joined;
    if (run.layers >= 0) joined.layers = *artifacts.items[run.layers].as<std::vector<VelaLayer>>();
    if (run.layers < 0 && database) joined.layers = database->layers;
    const bool sameRows =
        database && std::ranges::equal(joined.layers, database->layers, {}, &VelaLayer::name, &VelaLayer::name);
    const auto times = sameRows && trace ? simulatedTimes(*database, *trace) : std::map<std::int64_t, double>();
    std::map<std::string, std::int64_t, std::less<>> byOutput;
    const auto& operators =
        run.tosa < 0 ? std::vector<TosaOperator>() : artifacts.items[run.tosa].as<TosaGraph>()->blocks[0].operators;
    for (std::int64_t i = 0; i < std::ssize(operators); ++i) {
        if (!operators[i].outputs.empty()) byOutput[operators[i].outputs[0]] = i;
    }
    for (std::size_t i = 0; i < joined.layers.size(); ++i) {
        VelaLayer& layer = joined.layers[i];
        if (sameRows) {
            layer.tosaOperator = database->layers[i].tosaOperator;
            layer.id = database->layers[i].id;
        }
        if (run.tosa >= 0 && layer.tosaOperator >= std::ssize(operators)) layer.tosaOperator = -1;
        // With control flow, the index may be into another block than the main one.
        if (run.tosa >= 0 && layer.tosaOperator >= 0 && artifacts.items[run.tosa].as<TosaGraph>()->blocks.size() > 1 &&
            std::ranges::count(operators[layer.tosaOperator].outputs, layer.name) == 0)
            layer.tosaOperator = -1;
        joined.exact.push_back(layer.tosaOperator >= 0);
        // Vela adds to some names.
        for (std::string_view name = layer.name; layer.tosaOperator < 0 && !name.empty();) {
            if (const auto found = byOutput.find(name); found != byOutput.end()) layer.tosaOperator = found->second;
            const std::size_t last = name.rfind('_');
            name = last == std::string_view::npos || parseInteger(name.substr(last + 1)) ? "" : name.substr(0, last);
        }
        joined.simulated.push_back(times.contains(layer.id) ? std::optional(times.at(layer.id)) : std::nullopt);
    }
    return joined;
}

JoinedGraph joinGraph(const Artifacts& artifacts, int tosa, const JoinedLayers* layers) {
    const std::vector<TosaOperator>& operators = artifacts.items[tosa].as<TosaGraph>()->blocks[0].operators;
    std::map<std::string_view, const TosaDebugRecord*> byOutput;
    if (const int file = debugRecordsOf(artifacts, tosa); file >= 0) {
        for (const TosaDebugRecord& record : *artifacts.items[file].as<std::vector<TosaDebugRecord>>())
            byOutput[record.output] = &record;
    }
    JoinedGraph joined;
    for (const TosaOperator& op : operators)
        joined.records.push_back(op.record ? &*op.record : op.outputs.empty() ? nullptr : byOutput[op.outputs[0]]);
    joined.cycles.resize(operators.size());
    joined.simulated.resize(operators.size());
    for (std::size_t i = 0; layers && i < layers->layers.size(); ++i) {
        const std::int64_t op = layers->layers[i].tosaOperator;
        if (op < 0 || !layers->exact[i]) continue;
        addTo(joined.cycles[op], layers->layers[i].cycles);
        addTo(joined.simulated[op], layers->simulated[i]);
    }
    return joined;
}

/// A blob has only the records that it holds itself.
JoinedGraph joinBlob(const Artifact& artifact) {
    const std::vector<TosaOperator>& operators = artifact.as<TosaGraph>()->blocks[0].operators;
    JoinedGraph joined{
        {}, std::vector<std::optional<double>>(operators.size()), std::vector<std::optional<double>>(operators.size())};
    for (const TosaOperator& op : operators) joined.records.push_back(op.record ? &*op.record : nullptr);
    return joined;
}

/// Constants are listed with the tensors, and not with the operators.
bool isConstantOperator(const TosaOperator& op) {
    return op.name.starts_with("CONST");
}

void describeTosa(Artifact& artifact, const JoinedGraph& joined) {
    const TosaGraph& graph = *artifact.as<TosaGraph>();
    std::int64_t constants = 0;
    for (const TosaBlock& block : graph.blocks) {
        const bool isMain = &block == graph.blocks.data();
        Table operators{
            {">index", "operator", "type", "module", "source", "from", ">cycles", ">simulated", "output", "inputs"}};
        for (std::size_t i = 0; i < block.operators.size(); ++i) {
            const TosaOperator& op = block.operators[i];
            if (isConstantOperator(op)) {
                ++constants;
                continue;
            }
            const TosaDebugRecord* record = isMain ? joined.records[i] : op.record ? &*op.record : nullptr;
            const auto output = op.outputs.empty() ? block.tensors.end() : block.tensors.find(op.outputs[0]);
            const auto [module, source] = sourceCells(record ? &record->source : nullptr);
            operators.rows.push_back({TableCell::integer(static_cast<std::int64_t>(i)), op.name,
                                      output == block.tensors.end() ? "" : output->second.describe(), module, source,
                                      record ? record->op : "", isMain ? cyclesCell(joined.cycles[i]) : "",
                                      isMain ? TableCell::whole(joined.simulated[i]) : "", join(op.outputs, ", "),
                                      joinSome(op.inputs, 3)});
        }
        Table tensors{{"tensor", "type", "role"}};
        for (const auto& [name, tensor] : block.tensors) {
            const char* role = "";
            if (std::ranges::count(block.inputs, name) > 0) {
                role = "input";
            } else if (std::ranges::count(block.outputs, name) > 0) {
                role = "output";
            } else if (tensor.isConstant) {
                role = "constant";
            }
            tensors.rows.push_back({name, tensor.describe(), role});
        }
        const std::string of = graph.blocks.size() > 1 ? " of " + block.name : "";
        std::vector<std::string> notes = {"Constants are listed with the tensors."};
        if (isMain && std::ranges::any_of(joined.cycles, [](const auto& cycles) { return cycles.has_value(); }))
            notes.emplace_back("Cycles are Vela's estimates; an operator that it fused has none of its own.");
        if (graph.namesUncertain) notes.emplace_back("This version's numbering of operators and types is not certain.");
        artifact.entries += std::ssize(block.operators);
        artifact.sections.push_back({"Operators" + of, std::move(operators), join(notes, " ")});
        artifact.sections.push_back({"Tensors" + of, std::move(tensors)});
    }
    artifact.summary = fmt::format("TOSA {}, {} and {}", graph.version,
                                   counted(artifact.entries - constants, "operator"), counted(constants, "constant"));
}

Section layerSection(const JoinedLayers& joined, const JoinedGraph* graph) {
    double total = 0;
    for (const VelaLayer& layer : joined.layers) total += layer.cycles.value_or(0);
    Section section{"Layers",
                    {{"operator", "runs on", ">cycles", ">share", ">simulated", "module", "source", ">TOSA index",
                      "link", ">MACs", ">staging bytes", "from", "name"}},
                    velaEstimates};
    for (std::size_t i = 0; i < joined.layers.size(); ++i) {
        const VelaLayer& layer = joined.layers[i];
        const bool linked = layer.tosaOperator >= 0;
        const TosaDebugRecord* record = linked && graph ? graph->records[layer.tosaOperator] : nullptr;
        const auto [module, source] = sourceCells(record ? &record->source : nullptr);
        section.table.rows.push_back({layer.op, layer.onCpu ? "CPU" : "", cyclesCell(layer.cycles),
                                      TableCell::share(layer.cycles, total), TableCell::whole(joined.simulated[i]),
                                      module, source, linked ? TableCell::integer(layer.tosaOperator) : "",
                                      !linked           ? ""
                                      : joined.exact[i] ? "exact"
                                                        : "inferred",
                                      TableCell::whole(layer.macs),
                                      TableCell::whole(layer.stagingBytes, TableCell::Unit::Size), layer.original,
                                      layer.name});
    }
    if (std::ranges::any_of(joined.simulated, [](const auto& time) { return time.has_value(); }))
        section.note +=
            " Simulated times are of the first inference in the FVP's trace, on its own clock; that the trace is of "
            "this stream is inferred.";
    return section;
}

std::string layerSummary(const std::vector<VelaLayer>& layers) {
    std::optional<double> cycles;
    std::vector<std::string> fallbacks;
    for (const VelaLayer& layer : layers) {
        addTo(cycles, layer.cycles);
        if (layer.onCpu) fallbacks.push_back(layer.op);
    }
    return counted(std::ssize(layers), "layer") + (cycles ? fmt::format(", {:.0f} cycles estimated", *cycles) : "") +
           (fallbacks.empty() ? "" : "; on the CPU: " + joinSome(fallbacks, 4));
}

void describeAlone(Artifact& artifact) {
    if (const auto* summary = artifact.as<VelaSummary>()) {
        artifact.entries = 1;
        artifact.summary = summarySentence(*summary);
        artifact.sections = {summarySection(*summary)};
    } else if (const auto* records = artifact.as<std::vector<TosaDebugRecord>>()) {
        Table table{{"from", "module", "source", "output"}};
        for (const TosaDebugRecord& record : *records) {
            const auto [module, source] = sourceCells(&record.source);
            table.rows.push_back({record.op, module, source, record.output});
        }
        artifact.entries = std::ssize(*records);
        artifact.summary = counted(artifact.entries, "debug record");
        artifact.sections = {{"Records", table}};
    } else if (const auto* trace = artifact.as<PmuTrace>()) {
        Table table{{">time", ">offset in the stream"}};
        for (const PmuTrace::Position& position : trace->positions)
            table.rows.push_back(
                {TableCell(fmt::format("{}", position.time), position.time), TableCell::integer(position.offset)});
        artifact.entries = static_cast<std::int64_t>(trace->events);
        artifact.summary =
            counted(artifact.entries, "event") + ", " + counted(std::ssize(trace->positions), "stream position");
        artifact.sections = {
            {"Positions", table, "Times are on the FVP's own clock. With Vela's debug database they show by layer."}};
    }
}

/// Why a row is taken to be an op's.
std::string rowBasis(const JoinedGraph& graph) {
    const bool hasRecords = std::ranges::any_of(graph.records, [](const auto* record) { return record != nullptr; });
    return hasRecords ? "its records have this op's module and line, or its table has this op's name"
                      : "its operators have this op's kind, size and place in the order";
}

void describeVelaRun(Artifacts& artifacts, const VelaRun& run, const JoinedLayers& layers, const JoinedGraph* graph) {
    for (const int index : {run.layers, run.database}) {
        if (index < 0) continue;
        Artifact& artifact = artifacts.items[index];
        artifact.entries = std::ssize(layers.layers);
        artifact.summary = layerSummary(layers.layers);
        artifact.sections = {layerSection(layers, graph)};
        const VelaDatabase* database = artifact.as<VelaDatabase>();
        if (!database) continue;
        Table table{{"table", ">rows"}};
        for (const auto& [name, rows] : database->tables)
            table.rows.push_back({name, TableCell::integer(static_cast<std::int64_t>(rows))});
        artifact.sections.push_back({"Tables", table});
        artifact.entries = std::ssize(database->layers.empty() ? table.rows : artifact.sections[0].table.rows);
    }
}

}  // namespace

void describeArmFiles(Artifacts& artifacts) {
    std::vector<Artifact>& items = artifacts.items;
    const std::vector<VelaRun> runs = velaRuns(artifacts);
    const int traceItem = pmuTraceOf(artifacts, runs);
    const PmuTrace* trace = traceItem < 0 ? nullptr : items[traceItem].as<PmuTrace>();
    std::map<std::string_view, JoinedLayers> byGraph;
    for (const VelaRun& run : runs) {
        const JoinedLayers layers = joinLayers(artifacts, run, run.leftOver ? nullptr : trace);
        const JoinedGraph graph = run.tosa < 0 ? JoinedGraph() : joinGraph(artifacts, run.tosa, nullptr);
        describeVelaRun(artifacts, run, layers, run.tosa < 0 ? nullptr : &graph);
        if (run.leftOver) {
            artifacts.findings.push_back({Severity::Warning, FindingCode::ArtifactsMismatch,
                                          fmt::format("{}: it does not agree with Vela's other files there, so it is "
                                                      "taken to be an earlier run's, and is linked to nothing.",
                                                      items[std::max(run.layers, run.database)].path.string()),
                                          "Export again into an empty folder."});
        }
        if (run.tosa >= 0) byGraph[asText(items[run.tosa].file->bytes())] = layers;
    }
    for (int i = 0; i < std::ssize(items); ++i) {
        describeAlone(items[i]);
        if (!items[i].as<TosaGraph>()) continue;
        const auto layers = byGraph.find(asText(items[i].file->bytes()));
        describeTosa(items[i], joinGraph(artifacts, i, layers == byGraph.end() ? nullptr : &layers->second));
    }
}

void addVelaWork(const Capture& capture, const DelegateCall& call, const VelaRun& run, Artifacts& artifacts) {
    const int table = run.layers >= 0 ? run.layers : run.database;
    if (table < 0) return;
    const int trace = pmuTraceOf(artifacts, velaRuns(artifacts));
    const JoinedLayers joined = joinLayers(artifacts, run, trace < 0 ? nullptr : artifacts.items[trace].as<PmuTrace>());
    const JoinedGraph graph = run.tosa < 0 ? JoinedGraph() : joinGraph(artifacts, run.tosa, nullptr);
    const TosaBlock none;
    const TosaBlock& block = run.tosa < 0 ? none : artifacts.items[run.tosa].as<TosaGraph>()->blocks[0];
    const TosaOrigins origins(capture, call);
    const std::vector<InnerId> ops = origins.ofOperators(block, graph.records);
    std::vector<WorkItem> items;
    for (std::size_t i = 0; i < joined.layers.size(); ++i) {
        const VelaLayer& layer = joined.layers[i];
        const TosaDebugRecord* record =
            run.tosa < 0 || layer.tosaOperator < 0 ? nullptr : graph.records[layer.tosaOperator];
        WorkItem& item = items.emplace_back(WorkItem{.name = layer.op + " " + layer.name,
                                                     .kind = layer.op,
                                                     .movesData = isOneOf(layer.op, "Transpose MemoryCopy Memcpy"),
                                                     .basis = TimeBasis::Estimated,
                                                     .unit = TimeUnit::Cycles,
                                                     .estimate = layer.cycles.value_or(NAN),
                                                     .simulated = joined.simulated[i],
                                                     .macs = layer.macs});
        if (!record && run.tosa >= 0 && layer.tosaOperator >= 0 && !item.movesData) item.op = ops[layer.tosaOperator];
        if (!record) continue;
        item.source = record->source;
        if (!item.movesData && !opNameIn(*record).empty()) item.kind = opNameIn(*record);
        if (const std::string function = tabledFunction(block.operators[layer.tosaOperator]); !function.empty())
            item.kind = function;
        item.op = item.movesData ? origins.ofRecord(*record, /*movesData=*/true) : ops[layer.tosaOperator];
    }
    std::vector<RowLink> rows;
    for (const WorkItem& item : items) {
        rows.push_back({item.op});
        if (!std::isnan(item.estimate)) artifacts.work.add({call.method, call.instruction}, item);
    }
    for (const int file : {run.layers, run.database}) {
        if (file >= 0)
            linkRows(artifacts, {file, call.method, call.instruction, false, rowBasis(graph)},
                     artifacts.items[file].sections[0], rows);
    }
}

void linkTosaRows(const Capture& capture, const DelegateCall& call, Artifacts& artifacts) {
    std::optional<TosaOrigins> origins;
    for (const ArtifactLink* link : artifacts.linksOf(call.method, call.instruction)) {
        Artifact& item = artifacts.items[link->artifact];
        const auto* records = item.as<std::vector<TosaDebugRecord>>();
        const auto* graph = item.as<TosaGraph>();
        if (!records && !graph) continue;
        if (!origins) origins.emplace(capture, call);
        std::vector<RowLink> rows;
        std::string basis = "its records have this op's module and line";
        if (records) {
            for (const TosaDebugRecord& record : *records)
                rows.push_back({origins->ofRecord(record, /*movesData=*/false)});
        } else {
            const JoinedGraph joined =
                item.part.empty() ? joinGraph(artifacts, link->artifact, nullptr) : joinBlob(item);
            const std::vector<InnerId> ops = origins->ofOperators(graph->blocks[0], joined.records);
            for (std::size_t i = 0; i < ops.size(); ++i) {
                if (!isConstantOperator(graph->blocks[0].operators[i])) rows.push_back({ops[i]});
            }
            basis = rowBasis(joined);
        }
        if (!rows.empty())
            linkRows(artifacts, {link->artifact, call.method, call.instruction, false, basis}, item.sections[0], rows);
    }
}

void describeTosaBlob(Artifact& artifact) {
    describeTosa(artifact, joinBlob(artifact));
}

}  // namespace etscope
