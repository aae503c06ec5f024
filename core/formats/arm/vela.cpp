#include "core/formats/arm/vela.h"

#include <algorithm>
#include <map>
#include <pugixml.hpp>
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/formats/text/csv.h"
#include "core/formats/text/json.h"
#include "core/formats/text/text_file.h"

namespace etscope {
namespace {

constexpr std::string_view summaryKeys = "acceleratorconfiguration cyclestotal";
constexpr std::string_view layerKeys = "nngoperator opcycles name";

constexpr std::string_view printedMark = "Network summary for ";

/// The labels of the printed summary, and the CSV's columns with the same figures in the same units.
constexpr std::pair<std::string_view, std::string_view> printedFigures[] = {
    {"Accelerator configuration", "accelerator_configuration"},
    {"System configuration", "system_config"},
    {"Memory mode", "memory_mode"},
    {"Total SRAM used", "sram_memory_used"},
    {"Total DRAM used", "dram_memory_used"},
    {"Total On-chip Flash used", "on_chip_flash_memory_used"},
    {"Total Off-chip Flash used", "off_chip_flash_memory_used"},
    {"CPU operators =", "cpu_operators"},
    {"NPU operators =", "npu_operators"},
    {"Neural network macs", "nn_macs"},
    {"NPU cycles", "cycles_npu"},
    {"SRAM Access cycles", "cycles_sram_access"},
    {"DRAM Access cycles", "cycles_dram_access"},
    {"On-chip Flash Access cycles", "cycles_on_chip_flash_access"},
    {"Off-chip Flash Access cycles", "cycles_off_chip_flash_access"},
    {"Total cycles", "cycles_total"}};

/// One column's integers by another's.
std::map<std::int64_t, std::int64_t> mapOf(std::string_view text, const std::string& from, const std::string& to) {
    std::map<std::int64_t, std::int64_t> result;
    if (!Csv::hasHeader(text, from + " " + to)) return result;
    const Csv table(text, from + " " + to);
    for (std::size_t row = 0; row < table.size(); ++row)
        result[table.integer(row, table.column(from)).value_or(-1)] = table.integer(row, table.column(to)).value_or(-1);
    return result;
}

}  // namespace

bool looksLikeVelaSummary(std::string_view start) {
    return Csv::hasHeader(start, summaryKeys);
}

bool looksLikeVelaLayers(std::string_view start) {
    return Csv::hasHeader(start, layerKeys);
}

VelaSummary readVelaSummary(std::string_view text) {
    const Csv table(text, summaryKeys);
    if (table.size() != 1)
        fail("it has {} where a summary has one", counted(static_cast<std::int64_t>(table.size()), "row"));
    VelaSummary summary{printable(table.text(0, table.column("acceleratorconfiguration"))),
                        printable(table.text(0, table.column("memorymode"))),
                        table.number(0, table.column("cyclestotal")), table.number(0, table.column("inferencetime"))};
    for (int column = 0; column < std::ssize(table.headings()); ++column)
        summary.figures.emplace_back(printable(lowerCase(table.headings()[column])), printable(table.text(0, column)));
    return summary;
}

bool mayHoldPrintedVelaSummary(Bytes bytes) {
    if (bytes.size() > limits::textBytes || !looksLikeText(bytes)) return false;
    return isUtf16(bytes) ? contains(readText(bytes), printedMark) : contains(asText(bytes), printedMark);
}

std::vector<VelaSummary> readPrintedVelaSummaries(std::string_view text) {
    std::vector<VelaSummary> summaries;
    for (const std::string_view line : split(text, '\n')) {
        if (contains(line, printedMark)) summaries.emplace_back();
        for (const auto& [label, key] : printedFigures) {
            if (summaries.empty() || !contains(line, label)) continue;
            VelaSummary& summary = summaries.back();
            const std::string_view rest = textAfter(line, label, "\n");
            const std::string value = printable(rest.substr(0, rest.find_first_of(" \t")));
            const bool isName = isOneOf(key, "accelerator_configuration system_config memory_mode");
            // Other output may use the same words, and a number with no unit after it may be cut short.
            if (std::ranges::count(summary.figures, key, &std::pair<std::string, std::string>::first) > 0 ||
                (!isName && (!parseReal(value) || value == rest)))
                continue;
            summary.figures.emplace_back(key, value);
            if (key == "accelerator_configuration") summary.accelerator = value;
            if (key == "memory_mode") summary.memoryMode = value;
            if (key == "cycles_total") summary.cycles = parseReal(value);
        }
    }
    std::erase_if(summaries, [](const VelaSummary& summary) { return summary.accelerator.empty(); });
    return summaries;
}

std::vector<VelaLayer> readVelaLayers(std::string_view text) {
    const Csv table(text, layerKeys, /*looseEnd=*/true);
    // The old compiler names that column after the kind of network.
    const int original = table.column("originaloperator tflite* tosa*");
    std::vector<VelaLayer> layers;
    for (std::size_t row = 0; row < table.size(); ++row) {
        const auto cell = [&](std::string_view keys) { return printable(table.text(row, table.column(keys))); };
        const auto number = [&](std::string_view keys) { return table.number(row, table.column(keys)); };
        layers.push_back({printable(table.text(row, original)), cell("nngoperator"), cell("name"),
                          lowerCase(cell("target")) == "cpu", number("opcycles"), number("maccount"),
                          number("stagingusage sramusage")});
    }
    return layers;
}

VelaDatabase readVelaDatabase(std::string_view text) {
    pugi::xml_document document;
    if (const auto parsed = document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
        !parsed) {
        const std::string_view before = text.substr(0, parsed.offset);
        fail("line {} is not valid XML ({})", std::count(before.begin(), before.end(), '\n') + 1, parsed.description());
    }
    VelaDatabase database;
    std::map<std::string, std::string_view> tables;
    for (const pugi::xml_node& table : document.child("debug").children("table")) {
        const std::string_view content = trimmed(table.text().get());
        tables[table.attribute("name").value()] = content;
        database.tables.emplace_back(printable(table.attribute("name").value()),
                                     std::count(content.begin(), content.end(), '\n'));
    }
    if (tables.empty()) fail("it holds none of Vela's tables");
    const auto tosaOperators = mapOf(tables["source"], "id", "extkey");
    const auto groups = mapOf(tables["group"], "id", "groupid");
    const auto lookUp = [](const auto& map, std::int64_t key, std::int64_t otherwise) {
        return map.contains(key) ? map.at(key) : otherwise;
    };
    if (!tables["perf"].empty()) {
        const Csv table(tables["perf"], "id sourceid opcycles");
        for (std::size_t row = 0; row < table.size(); ++row) {
            const auto number = [&](std::string_view key) { return table.number(row, table.column(key)); };
            const auto id = [&](std::string_view key) { return table.integer(row, table.column(key)).value_or(-1); };
            database.layers.push_back({"", printable(table.text(row, table.column("operator"))),
                                       printable(table.text(row, table.column("name"))), /*onCpu=*/false,
                                       number("opcycles"), number("maccount"), number("stagingusage"), id("id"),
                                       lookUp(tosaOperators, id("sourceid"), -1)});
        }
    }
    if (!tables["queue"].empty()) {
        const Csv table(tables["queue"], "offset optimisedid");
        for (std::size_t row = 0; row < table.size(); ++row) {
            const std::int64_t layer = table.integer(row, table.column("scheduledid")).value_or(-1);
            database.queue.push_back(
                {table.integer(row, table.column("offset")).value_or(0), lookUp(groups, layer, layer)});
        }
    }
    return database;
}

PmuTrace readPmuTrace(std::string_view text) {
    const JsonDocument document(text);
    PmuTrace trace;
    for (const Json& event : (document.root().isArray() ? document.root() : document.root()["traceEvents"]).items()) {
        const auto time = event["ts"].looseNumber();
        if (!time) continue;
        ++trace.events;
        const auto words = event["args"]["qread"].looseNumber();
        if (event["tid"].text() == "qread" && words && *words >= 0 && *words < 0x1p32)
            trace.positions.push_back({*time, 4 * static_cast<std::int64_t>(*words)});
    }
    if (trace.positions.empty()) fail("it holds no position in the command stream (qread)");
    std::stable_sort(trace.positions.begin(), trace.positions.end(),
                     [](const auto& a, const auto& b) { return a.time < b.time; });
    return trace;
}

}  // namespace etscope
