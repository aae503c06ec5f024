#include <fmt/core.h>
#include <deque>
#include <map>
#include "core/backends/parts.h"
#include "core/base/text.h"

namespace etscope {
namespace {

TableCell figureCell(const std::string& written) {
    const std::optional<double> number = parseReal(written);
    return number && std::isfinite(*number) ? TableCell(formatNumber(*number, 9), *number) : TableCell(written);
}

}  // namespace

Section summarySection(const VelaSummary& summary) {
    Section section{"Summary", {{"figure", "value"}}, velaEstimates};
    for (const auto& [name, value] : summary.figures) section.table.rows.push_back({name, value});
    return section;
}

std::string summarySentence(const VelaSummary& summary) {
    return summary.accelerator + ", " + summary.memoryMode +
           (summary.cycles ? fmt::format(", {:.0f} cycles estimated", *summary.cycles) : "") +
           (summary.seconds ? " (" + formatTicks(1e9 * *summary.seconds, TimeUnit::Nanoseconds) + ")" : "");
}

Section compareVelaSummaries(const VelaSummary& reference, const VelaSummary& target) {
    // A log gives memory to two decimals.
    constexpr double memoryRounding = 0.005;
    constexpr double leastChange = 0.0005;  // as a share of the figure
    Section section{"Vela's summaries",
                    {{"figure", ">reference", ">target", ">change"}},
                    std::string(velaEstimates) + " Memory is in KiB."};
    for (const auto& [name, written] : target.figures) {
        const auto twin = std::ranges::find(reference.figures, name, &std::pair<std::string, std::string>::first);
        if (twin == reference.figures.end()) continue;
        const TableCell before = figureCell(twin->second);
        const TableCell after = figureCell(written);
        if (before.figure == 0 && after.figure == 0) continue;
        const bool changed = before.figure > 0 && after.figure &&
                             std::abs(*after.figure - *before.figure) >
                                 (name.ends_with("memory_used") ? memoryRounding : leastChange * *before.figure);
        const double change = changed ? *after.figure / *before.figure - 1 : 0;
        section.table.rows.push_back(
            {name, before, after,
             changed ? TableCell(fmt::format("{:+.1f}%", 100 * change), change, TableCell::Unit::Share) : ""});
    }
    return section;
}

Section compareVelaLayers(const std::vector<VelaLayer>& reference, const std::vector<VelaLayer>& target) {
    Section section{"Vela by layer",
                    {{"operator", ">reference", ">target", ">change", "runs on", "paired by", "name"}}};
    // Names that are only numbers differ from one compilation to the next.
    const auto keyOf = [](const VelaLayer& layer, bool byName) {
        return layer.op + "\n" + (byName ? layer.name : layer.original);
    };
    std::vector<int> twins(target.size(), -1);
    std::vector<bool> named(target.size());
    std::vector<bool> taken(reference.size());
    for (const bool byName : {true, false}) {
        std::map<std::string, std::deque<int>> waiting;
        for (int i = 0; i < std::ssize(reference); ++i) {
            if (!taken[i] && !(byName && reference[i].name.starts_with('#')))
                waiting[keyOf(reference[i], byName)].push_back(i);
        }
        for (std::size_t i = 0; i < target.size(); ++i) {
            std::deque<int>& queue = waiting[keyOf(target[i], byName)];
            if (twins[i] >= 0 || queue.empty()) continue;
            twins[i] = queue.front();
            named[i] = byName;
            taken[queue.front()] = true;
            queue.pop_front();
        }
    }
    std::array<std::optional<double>, 2> totals;
    const auto addRow = [&](const VelaLayer* a, const VelaLayer* b, const char* basis) {
        const VelaLayer& either = b ? *b : *a;
        const auto place = [](const VelaLayer* layer) { return layer->onCpu ? "CPU" : "NPU"; };
        const bool both = a && b && a->cycles && b->cycles;
        if (a) addTo(totals[0], a->cycles);
        if (b) addTo(totals[1], b->cycles);
        section.table.rows.push_back({either.op, a ? cyclesCell(a->cycles) : "", b ? cyclesCell(b->cycles) : "",
                                      both ? TableCell(fmt::format("{:+.0f}", *b->cycles - *a->cycles),
                                                       *b->cycles - *a->cycles, TableCell::Unit::Cycles)
                                           : "",
                                      a && b && a->onCpu != b->onCpu ? fmt::format("{} to {}", place(a), place(b))
                                      : either.onCpu                 ? "CPU"
                                                                     : "",
                                      basis, either.name});
    };
    for (std::size_t i = 0; i < target.size(); ++i)
        addRow(twins[i] < 0 ? nullptr : &reference[twins[i]], &target[i],
               twins[i] < 0 ? "target only"
               : named[i]   ? "name"
                            : "order (inferred)");
    for (std::size_t i = 0; i < reference.size(); ++i) {
        if (!taken[i]) addRow(&reference[i], nullptr, "reference only");
    }
    section.note = velaEstimates;
    if (totals[0] && totals[1]) section.note += fmt::format(" In all, {:.0f} against {:.0f}.", *totals[0], *totals[1]);
    return section;
}

}  // namespace etscope
