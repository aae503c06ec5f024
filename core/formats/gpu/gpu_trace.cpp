#include "core/formats/gpu/gpu_trace.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/csv.h"
#include "core/formats/text/json.h"
#include "core/formats/text/text_file.h"

namespace etscope {

struct GpuTrace::Store {
    std::unordered_map<std::string_view, std::string_view> shown;  ///< by the text as the file has it
    std::deque<std::string> texts;
    std::set<Shape> shapes;

    /// Makes it printable too.
    std::string_view keep(std::string_view text) {
        if (text.empty()) return {};
        if (const auto known = shown.find(text); known != shown.end()) return known->second;
        const std::string_view raw = texts.emplace_back(text);
        const std::string_view safe = printable(raw) == raw ? raw : texts.emplace_back(printable(raw));
        shown[raw] = safe;
        return safe;
    }
    std::string_view keep(const Json& value) {
        return value.text().empty() ? keep(value.looseText()) : keep(value.text());
    }
};

namespace {

using SpanKind = GpuTrace::Kind;
using Span = GpuTrace::Span;

struct Layout {
    const char* tool;
    const char* keys;
    std::optional<SpanKind> kind;  ///< none for statistics
};

constexpr std::array<Layout, 11> layouts = {{{"rocprof", "kernelname countername countervalue", SpanKind::Kernel},
                                             {"rocprof", "kernelname starttimestamp endtimestamp", SpanKind::Kernel},
                                             {"rocprof", "kernelname gpuid grd", SpanKind::Kernel},
                                             {"rocprof", "kernelname gpuid gridsize", SpanKind::Kernel},
                                             {"rocprof", "function starttimestamp endtimestamp", SpanKind::Call},
                                             {"rocprof", "direction starttimestamp endtimestamp", SpanKind::Copy},
                                             {"rocprof", "name calls totaldurationns", {}},
                                             {"nsight", "start* duration* grdx name", SpanKind::Kernel},
                                             {"nsight", "start* duration* corrid name", SpanKind::Call},
                                             {"nsight", "totaltime* instances name", {}},
                                             {"nsight", "totaltime* numcalls name", {}}}};

const Layout* layoutOf(std::string_view text) {
    const auto* found =
        std::ranges::find_if(layouts, [&](const Layout& layout) { return Csv::hasHeader(text, layout.keys); });
    return found == layouts.end() ? nullptr : found;
}

/// The nanoseconds in one unit of a column, or 0 if the unit is not known.
std::int64_t scaleOfTimeUnit(std::string_view unit) {
    if (unit.empty() || isOneOf(unit, "ns nsec")) return 1;
    if (isOneOf(unit, "us µs μs usec")) return 1000;
    if (isOneOf(unit, "ms msec")) return 1'000'000;
    if (isOneOf(unit, "s sec")) return 1'000'000'000;
    return 0;
}

/// The time in a cell. Nsight gives its unit in the heading.
std::optional<std::int64_t> nanoseconds(const Csv& table, std::size_t row, std::string_view keys) {
    const int column = table.column(keys);
    if (column < 0) return std::nullopt;
    const std::string heading = lowerCase(table.headings()[column]);
    const std::string_view unit = textAfter(heading, "(", ")");
    const std::int64_t scale = scaleOfTimeUnit(unit);
    if (scale == 0)
        fail("its column {} has the unknown time unit {}", printable(table.headings()[column]), printable(unit));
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

Span spanIn(const Csv& table, std::size_t row, SpanKind kind, GpuTrace::Store& store) {
    const auto cell = [&](std::string_view keys) { return store.keep(table.text(row, table.column(keys))); };
    Span span{kind, cell("kernelname function direction name"),
              nanoseconds(table, row, "starttimestamp beginns start*")};
    const auto end = nanoseconds(table, row, "endtimestamp endns");
    const auto duration = span.start && end ? *end - *span.start : nanoseconds(table, row, "duration*");
    if (duration && *duration < 0) fail("row {} ends before it starts", row + 1);
    if (!duration) span.start.reset();
    span.duration = duration.value_or(0);
    span.lane = kind == SpanKind::Call ? cell("threadid tid") : cell("strm queueid streamid");
    span.grid = store.keep(sizeIn(table, row, {"gridsize", "grd"}));
    span.block = store.keep(sizeIn(table, row, {"workgroupsize", "blk", "wgr"}));
    span.correlation = table.integer(row, table.column("correlationid corrid"));
    if (kind == SpanKind::Kernel && span.grid.empty() && table.column("grdx") >= 0) span.kind = SpanKind::Copy;
    return span;
}

/// rocprofv3 writes a row for each counter of a launch. Earlier versions add a column for each, after their own.
std::vector<GpuTrace::Counter> countersIn(const Csv& table) {
    const int named = table.column("countername");
    const int last = std::max({table.column("obj"), table.column("wavesize"), table.column("kernelname")});
    std::vector<int> columns;
    for (int column = last + 1; named < 0 && table.column("gpuid") >= 0 && column < std::ssize(table.headings());
         ++column) {
        const auto isOwn = [&](std::string_view key) { return table.column(key) == column; };
        if (std::ranges::none_of(
                split("dispatchns beginns endns completens durationns starttimestamp endtimestamp correlationid", ' '),
                isOwn))
            columns.push_back(column);
    }
    if (named >= 0) columns = {table.column("countervalue")};
    std::vector<GpuTrace::Counter> counters;
    std::map<std::pair<std::string_view, std::string_view>, std::size_t> places;
    for (std::size_t row = 0; row < table.size(); ++row) {
        for (const int column : columns) {
            const std::optional<double> value = table.number(row, column);
            if (!value) continue;
            const std::string_view kernel = table.text(row, table.column("kernelname"));
            const std::string_view name =
                named < 0 ? std::string_view(table.headings()[column]) : table.text(row, named);
            const auto [place, isNew] = places.try_emplace({kernel, name}, counters.size());
            if (isNew) counters.push_back({printable(kernel), printable(name)});
            ++counters[place->second].launches;
            counters[place->second].sum += *value;
        }
    }
    return counters;
}

void sortByStart(std::deque<Span>& spans) {
    // Spans are large, so their keys are sorted, and then each span moves once.
    std::vector<std::tuple<std::int64_t, std::int64_t, std::size_t>> keys;
    keys.reserve(spans.size());
    for (const Span& span : spans) keys.emplace_back(span.start.value_or(INT64_MIN), -span.duration, keys.size());
    std::ranges::sort(keys);
    for (std::size_t first = 0; first < keys.size(); ++first) {
        const Span held = spans[first];
        std::size_t to = first;
        while (true) {
            const std::size_t from = std::exchange(std::get<2>(keys[to]), to);
            if (from == first || from == to) break;
            spans[to] = spans[from];
            to = from;
        }
        spans[to] = held;
    }
}

/// A kernel belongs to the op that was running on the thread which launched it.
void findParents(std::deque<Span>& spans) {
    std::map<std::string_view, std::vector<int>> open;
    std::unordered_map<std::int64_t, int> launchers;
    for (int i = 0; i < std::ssize(spans); ++i) {
        Span& span = spans[i];
        if (span.onDevice()) continue;
        std::vector<int>& stack = open[span.lane];
        while (!stack.empty() && *spans[stack.back()].start + spans[stack.back()].duration <
                                     *span.start + std::max<std::int64_t>(span.duration, 1))
            stack.pop_back();
        if (!stack.empty()) span.parent = stack.back();
        // Deeper than any real program nests, so that walks up the parents stay short.
        constexpr std::size_t deepestOp = 64;
        if (span.kind == SpanKind::Op && stack.size() < deepestOp) stack.push_back(i);
        if (span.kind == SpanKind::Call && span.correlation) launchers[*span.correlation] = span.parent;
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
    constexpr double mostMicroseconds = 4e15;
    const auto real = time.looseNumber();
    if (!real || *real < 0 || *real > mostMicroseconds) return std::nullopt;
    // In two parts, since a time since 1970 has more digits than a double holds.
    return 1000 * static_cast<std::int64_t>(*real) + std::llround(1000 * (*real - std::floor(*real)));
}

struct KinetoEvents {
    std::shared_ptr<GpuTrace::Store> store = std::make_shared<GpuTrace::Store>();
    std::vector<Span> spans;
    int untimed = 0;

    void add(const Json& event) {
        static const std::map<std::string, SpanKind, std::less<>> kinds = {
            {"kernel", SpanKind::Kernel},    {"gpu_memcpy", SpanKind::Copy}, {"gpu_memset", SpanKind::Copy},
            {"memcpy", SpanKind::Copy},      {"memset", SpanKind::Copy},     {"cuda_runtime", SpanKind::Call},
            {"cuda_driver", SpanKind::Call}, {"runtime", SpanKind::Call},    {"cpu_op", SpanKind::Op},
            {"operator", SpanKind::Op}};
        const auto kind = event["ph"].text() == "X" ? kinds.find(lowerCase(event["cat"].text())) : kinds.end();
        if (kind == kinds.end()) return;
        const auto start = fromMicroseconds(event["ts"]);
        const auto duration = fromMicroseconds(event["dur"]);
        if (!start || !duration) {
            ++untimed;
            return;
        }
        const Json arguments = event["args"];
        const Json correlation = arguments["correlation"];
        Span& span = spans.emplace_back(
            Span{kind->second, store->keep(event["name"]), start, *duration, store->keep(event["tid"]),
                 store->keep(sizeOf(arguments["grid"])), store->keep(sizeOf(arguments["block"])),
                 correlation.integer() ? correlation.integer() : parseInteger(correlation.looseText())});
        if (const std::vector<Json> shapes = arguments["Input Dims"].items(); !shapes.empty())
            span.inputShape = &*store->shapes.insert(shapes[0].integers()).first;
    }
};

}  // namespace

std::int64_t GpuTrace::count(SpanKind kind) const {
    return std::ranges::count(spans, kind, &Span::kind);
}

bool looksLikeGpuTable(std::string_view start) {
    return layoutOf(start) != nullptr;
}

GpuTrace readGpuTable(std::string_view text) {
    const Layout* layout = layoutOf(text);
    if (!layout) fail("it has none of the headers that rocprof and Nsight Systems write");
    const Csv table(text, layout->keys);
    const auto store = std::make_shared<GpuTrace::Store>();
    GpuTrace trace{.tool = layout->tool, .stores = {store}};
    std::set<std::array<std::string_view, 3>> dispatches;
    const bool rowPerCounter = table.column("countername") >= 0;
    for (std::size_t row = 0; row < table.size(); ++row) {
        const auto cell = [&](std::string_view keys) { return table.text(row, table.column(keys)); };
        if (rowPerCounter &&
            !dispatches.insert({cell("processid"), cell("dispatchid"), cell("starttimestamp kernelname")}).second)
            continue;
        if (layout->kind) {
            trace.spans.push_back(spanIn(table, row, *layout->kind, *store));
            continue;
        }
        const auto calls = table.integer(row, table.column("calls instances numcalls"));
        const auto total = nanoseconds(table, row, "totaldurationns totaltime*");
        if (!calls || !total) fail("row {} lacks its count or its time", row + 1);
        trace.totals.push_back({printable(table.text(row, table.column("name"))), *calls, *total});
    }
    trace.counters = countersIn(table);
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

GpuTrace readKineto(std::string_view text, Progress& progress, std::size_t enough) {
    progress.begin("Reading the trace", text.size());
    GpuTrace trace{.tool = "kineto"};
    std::size_t done = 0;
    const JsonDocument document(text, "traceEvents", [&] {
        const auto part = std::make_shared<KinetoEvents>();
        return JsonDocument::Stretch{[part](const Json& event) { part->add(event); },
                                     [&, part](std::size_t reached) {
                                         trace.spans.insert(trace.spans.end(), part->spans.begin(), part->spans.end());
                                         trace.untimed += part->untimed;
                                         trace.stores.push_back(part->store);
                                         progress.advance(reached - std::exchange(done, reached));
                                         return done < enough;
                                     }};
    });
    if (done < enough && !document.root()["traceEvents"].isArray()) fail("it has no list of traceEvents");
    if (const std::vector<Json> devices = document.root()["deviceProperties"].items(); !devices.empty())
        trace.device = devices[0]["name"].looseText();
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
    constexpr std::size_t longestKernelName = 120;
    return elided(trimmed(kept).empty() ? name : trimmed(kept), longestKernelName);
}

}  // namespace etscope
