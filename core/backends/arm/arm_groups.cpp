// Which of the files in an Arm folder go together.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "core/backends/parts.h"
#include "core/base/text.h"

namespace etscope {
namespace {

/// "out" for "out_per-layer.csv" and the others.
std::string stemOfVelaFile(const Path& path) {
    const std::string name = path.filename().string();
    std::size_t end = name.size();
    for (const char* mark : {"_summary_", "_per-layer", "_debug.", "_sg0_", "_vela."})
        end = std::min(end, lowerCase(name).find(mark));
    return name.substr(0, end);
}

/// Every run of Vela writes a summary, but its tables only on request, so an earlier run's may still lie there.
bool addsUp(const Artifacts& artifacts, const VelaRun& run, const std::vector<VelaLayer>& layers) {
    constexpr double relativeSlack = 0.001;
    std::optional<double> total;
    for (const VelaLayer& layer : layers) addTo(total, layer.cycles);
    // The old compiler, which makes no TOSA graph's files, is not known to keep to its total.
    return !total || run.tosa < 0 || run.summaries.empty() || std::ranges::any_of(run.summaries, [&](int summary) {
        const std::optional<double> cycles = artifacts.items[summary].as<VelaSummary>()->cycles;
        return !cycles || std::abs(*cycles - *total) <= relativeSlack * *cycles + static_cast<double>(layers.size());
    });
}

}  // namespace

std::vector<VelaRun> velaRuns(const Artifacts& artifacts) {
    std::map<Path, VelaRun> runs;
    for (int i = 0; i < std::ssize(artifacts.items); ++i) {
        const Artifact& item = artifacts.items[i];
        if (!item.kind.starts_with("vela-") || !item.problem.empty() || item.as<std::vector<VelaSummary>>()) continue;
        VelaRun& run = runs[item.path.parent_path() / stemOfVelaFile(item.path)];
        if (item.as<VelaSummary>()) run.summaries.push_back(i);
        if (item.as<VelaDatabase>()) run.database = i;
        if (item.as<std::vector<VelaLayer>>()) run.layers = i;
        if (item.as<Artifact::VelaCommands>()) run.commands = i;
    }
    std::vector<VelaRun> result;
    for (auto& [stem, run] : runs) {
        const std::string name = stem.filename().string() + ".tosa";
        for (int i = 0; i < std::ssize(artifacts.items); ++i) {
            const Path& path = artifacts.items[i].path;
            if (artifacts.items[i].as<TosaGraph>() &&
                (path == stem.parent_path() / name || path == stem.parent_path().parent_path() / name))
                run.tosa = i;
        }
        if (run.database >= 0 && !addsUp(artifacts, run, artifacts.items[run.database].as<VelaDatabase>()->layers))
            result.push_back({.database = std::exchange(run.database, -1), .leftOver = true});
        if (run.layers >= 0 && !addsUp(artifacts, run, *artifacts.items[run.layers].as<std::vector<VelaLayer>>()))
            result.push_back({.layers = std::exchange(run.layers, -1), .leftOver = true});
        result.push_back(run);
    }
    return result;
}

int pmuTraceOf(const Artifacts& artifacts, const std::vector<VelaRun>& runs) {
    const std::vector<Artifact>& items = artifacts.items;
    const auto isTrace = [](const Artifact& item) { return item.as<PmuTrace>() != nullptr; };
    // With several partitions the trace runs through several streams, and no file says which is which.
    const auto partitions = std::ranges::count_if(items, [](const Artifact& item) {
        return item.as<TosaGraph>() && item.path.filename().string().starts_with("output_tag");
    });
    const bool alone = std::ranges::count(runs, false, &VelaRun::leftOver) == 1 && partitions <= 1 &&
                       std::ranges::count_if(items, isTrace) == 1;
    return alone ? static_cast<int>(std::ranges::find_if(items, isTrace) - items.begin()) : -1;
}

int debugRecordsOf(const Artifacts& artifacts, int tosa) {
    const TosaGraph& graph = *artifacts.items[tosa].as<TosaGraph>();
    std::set<std::string_view> outputs;
    for (const TosaBlock& block : graph.blocks) {
        for (const TosaOperator& op : block.operators) outputs.insert(op.outputs.begin(), op.outputs.end());
    }
    const auto coverage = [&](const Artifact& item) {
        const auto* records = item.as<std::vector<TosaDebugRecord>>();
        return records && !records->empty() && item.path.parent_path() == artifacts.items[tosa].path.parent_path() &&
               std::ranges::all_of(*records,
                                   [&](const TosaDebugRecord& record) { return outputs.contains(record.output); });
    };
    const auto found = std::ranges::find_if(artifacts.items, coverage);
    if (found == artifacts.items.end()) return -1;
    // Every partition counts its names from the start, so another one may have them all too. Then only Vela's input,
    // which the last partition wrote as well, tells which graph is meant.
    const auto same = [&](const Artifact& other) {
        return asText(other.file->bytes()) == asText(artifacts.items[tosa].file->bytes());
    };
    bool rival = false;
    for (const Artifact& other : artifacts.items) {
        if (!other.as<TosaGraph>() || other.path.parent_path() != found->path.parent_path()) continue;
        if (other.path.filename() == "out.tosa")
            return same(other) ? static_cast<int>(found - artifacts.items.begin()) : -1;
        const auto& tensors = other.as<TosaGraph>()->blocks[0].tensors;
        rival = rival || (!same(other) &&
                          std::ranges::all_of(*found->as<std::vector<TosaDebugRecord>>(),
                                              [&](const auto& record) { return tensors.contains(record.output); }));
    }
    return rival ? -1 : static_cast<int>(found - artifacts.items.begin());
}

}  // namespace etscope
