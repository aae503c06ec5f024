#include "core/formats/gpu_trace.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/csv.h"
#include "core/formats/json.h"

namespace etscope {
namespace {

using Kind = GpuTrace::Kind;
using Span = GpuTrace::Span;

struct Layout {
    const char* tool;
    const char* keys;
    std::optional<Kind> kind;  ///< none for statistics
};

constexpr std::array<Layout, 8> layouts = {{{"rocprof", "kernelname starttimestamp endtimestamp", Kind::Kernel},
                                            {"rocprof", "kernelname gpuid grd", Kind::Kernel},
                                            {"rocprof", "function starttimestamp endtimestamp", Kind::Call},
                                            {"rocprof", "direction starttimestamp endtimestamp", Kind::Copy},
                                            {"rocprof", "name calls totaldurationns", {}},
                                            {"nsight", "start* duration* grdx name", Kind::Kernel},
                                            {"nsight", "start* duration* corrid name", Kind::Call},
                                            {"nsight", "totaltime* instances name", {}}}};

const Layout* layoutOf(std::string_view text) {
    const auto* found =
        std::ranges::find_if(layouts, [&](const Layout& layout) { return Csv::hasHeader(text, layout.keys); });
    return found == layouts.end() ? nullptr : found;
}

/// Nsight gives the unit in the heading.
std::optional<std::int64_t> nanoseconds(const Csv& table, std::size_t row, std::string_view keys) {
    const int column = table.column(keys);
    if (column < 0) return std::nullopt;
    const std::string heading = lowerCase(table.headings()[column]);
    const auto has = [&](const char* unit) { return contains(heading, unit); };
    const std::int64_t scale = has("(us") || has("(µs") || has("(μs") ? 1000
                               : has("(ms")                           ? 1'000'000
                               : has("(s")                            ? 1'000'000'000
                                                                      : 1;
    return table.integer(row, column, scale);
}

/// "256×1×1" from three columns, or the one number of older files.
std::string sizeIn(const Csv& table, std::size_t row, std::initializer_list<const char*> stems) {
    for (const std::string stem : stems) {
        std::vector<std::string> parts;
        for (const char* axis : {"x", "y", "z", ""}) {
            if (const auto size = table.integer(row, table.column(stem + axis))) parts.push_back(std::to_string(*size));
        }
        if (!parts.empty()) return join(parts, "×");
    }
    return {};
}

Span spanIn(const Csv& table, std::size_t row, Kind kind) {
    const auto cell = [&](std::string_view keys) { return printable(table.text(row, table.column(keys))); };
    Span span{kind, cell("kernelname function direction name"),
              nanoseconds(table, row, "starttimestamp beginns start*")};
    const auto end = nanoseconds(table, row, "endtimestamp endns");
    const auto duration = span.start && end ? *end - *span.start : nanoseconds(table, row, "duration*");
    if (duration && *duration < 0) fail("row {} ends before it starts", row + 1);
    if (!duration) span.start.reset();
    span.duration = duration.value_or(0);
    span.lane = kind == Kind::Call ? cell("threadid tid") : cell("strm queueid streamid");
    span.grid = sizeIn(table, row, {"gridsize", "grd"});
    span.block = sizeIn(table, row, {"workgroupsize", "blk", "wgr"});
    span.correlation = table.integer(row, table.column("correlationid corrid"));
    if (kind == Kind::Kernel && span.grid.empty() && table.column("grdx") >= 0) span.kind = Kind::Copy;
    return span;
}

void sortByStart(std::vector<Span>& spans) {
    std::stable_sort(spans.begin(), spans.end(), [](const Span& a, const Span& b) {
        return std::pair(a.start, -a.duration) < std::pair(b.start, -b.duration);
    });
}

/// A kernel belongs to the op that was running on the thread which launched it.
void findParents(std::vector<Span>& spans) {
    std::map<std::string, std::vector<int>> open;
    std::map<std::int64_t, int> launchers;
    for (int i = 0; i < std::ssize(spans); ++i) {
        Span& span = spans[i];
        if (span.onDevice()) continue;
        std::vector<int>& stack = open[span.lane];
        while (!stack.empty() && *spans[stack.back()].start + spans[stack.back()].duration <
                                     *span.start + std::max<std::int64_t>(span.duration, 1))
            stack.pop_back();
        if (!stack.empty()) span.parent = stack.back();
        // Deeper than any real program nests, so that walks up the parents stay short.
        if (span.kind == Kind::Op && stack.size() < 64) stack.push_back(i);
        if (span.kind == Kind::Call && span.correlation) launchers[*span.correlation] = span.parent;
    }
    for (Span& span : spans) {
        if (span.onDevice() && span.correlation && launchers.contains(*span.correlation))
            span.parent = launchers[*span.correlation];
    }
}

std::string sizeOf(const Json& list) {
    std::vector<std::string> parts;
    for (const Json& item : list.items()) parts.push_back(item.looseText());
    return join(parts, "×");
}

std::optional<std::int64_t> fromMicroseconds(const Json& time) {
    const auto real = time.looseNumber();
    if (!real || *real < 0 || *real > 4e15) return std::nullopt;
    // In two parts, since a time since 1970 has more digits than a double holds.
    return 1000 * static_cast<std::int64_t>(*real) + std::llround(1000 * (*real - std::floor(*real)));
}

}  // namespace

std::int64_t GpuTrace::count(Kind kind) const {
    return std::ranges::count(spans, kind, &Span::kind);
}

bool looksLikeGpuTable(std::string_view start) {
    return layoutOf(start) != nullptr;
}

GpuTrace readGpuTable(std::string_view text) {
    const Layout* layout = layoutOf(text);
    if (!layout) fail("it has none of the headers that rocprof and Nsight Systems write");
    const Csv table(text, layout->keys);
    GpuTrace trace{layout->tool};
    std::set<std::array<std::string_view, 3>> dispatches;
    const bool rowPerCounter = table.column("countername") >= 0;
    for (std::size_t row = 0; row < table.size(); ++row) {
        const auto cell = [&](std::string_view keys) { return table.text(row, table.column(keys)); };
        if (rowPerCounter && !dispatches.insert({cell("processid"), cell("dispatchid"), cell("starttimestamp")}).second)
            continue;
        if (layout->kind) {
            trace.spans.push_back(spanIn(table, row, *layout->kind));
            continue;
        }
        const auto calls = table.integer(row, table.column("calls instances"));
        const auto total = nanoseconds(table, row, "totaldurationns totaltime*");
        if (!calls || !total) fail("row {} lacks its count or its time", row + 1);
        trace.totals.push_back({printable(table.text(row, table.column("name"))), *calls, *total});
    }
    if (table.size() > 0) trace.device = printable(table.text(0, table.column("device")));
    sortByStart(trace.spans);
    return trace;
}

bool looksLikeKineto(std::string_view start) {
    return trimmed(start).starts_with('{') && !contains(start, "\"qread\"") &&
           (contains(start, "\"deviceProperties\"") ||
            (contains(start, "\"schemaVersion\"") && contains(start, "\"traceEvents\"")) ||
            contains(start, "\"cpu_op\""));
}

GpuTrace readKineto(std::string_view text) {
    static const std::map<std::string, Kind, std::less<>> kinds = {
        {"kernel", Kind::Kernel}, {"gpu_memcpy", Kind::Copy},   {"gpu_memset", Kind::Copy},  {"memcpy", Kind::Copy},
        {"memset", Kind::Copy},   {"cuda_runtime", Kind::Call}, {"cuda_driver", Kind::Call}, {"runtime", Kind::Call},
        {"cpu_op", Kind::Op},     {"operator", Kind::Op}};
    const JsonDocument document(text);
    if (!document.root()["traceEvents"].isArray()) fail("it has no list of traceEvents");
    GpuTrace trace{"kineto"};
    if (const std::vector<Json> devices = document.root()["deviceProperties"].items(); !devices.empty())
        trace.device = devices[0]["name"].looseText();
    for (const Json& event : document.root()["traceEvents"].items()) {
        const auto kind = kinds.find(lowerCase(event["cat"].text()));
        const auto start = fromMicroseconds(event["ts"]);
        const auto duration = fromMicroseconds(event["dur"]);
        if (event["ph"].text() != "X" || kind == kinds.end()) continue;
        if (!start || !duration) {
            ++trace.untimed;
            continue;
        }
        const Json arguments = event["args"];
        Span& span = trace.spans.emplace_back(Span{
            kind->second, event["name"].looseText(), start, *duration, event["tid"].looseText(),
            sizeOf(arguments["grid"]), sizeOf(arguments["block"]), parseInteger(arguments["correlation"].looseText())});
        if (const std::vector<Json> shapes = arguments["Input Dims"].items(); !shapes.empty())
            span.inputShape = shapes[0].integers();
    }
    sortByStart(trace.spans);
    findParents(trace.spans);
    return trace;
}

std::string shortKernelName(std::string_view name) {
    if (name.starts_with("void ")) name.remove_prefix(5);
    if (name.starts_with('[') || name.starts_with("Mem")) return std::string(name);
    std::string kept;
    int depth = 0;
    for (const char letter : name) {
        depth += letter == '<' || letter == '(' ? 1 : 0;
        if (depth == 0 && !(letter == ':' && (kept.empty() || kept.ends_with("::")))) kept += letter;
        depth -= depth > 0 && (letter == '>' || letter == ')') ? 1 : 0;
    }
    return elided(trimmed(kept).empty() ? name : trimmed(kept), 120);
}

}  // namespace etscope
