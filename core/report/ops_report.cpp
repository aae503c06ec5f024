#include "core/report/ops_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/formats/executorch/export_graph.h"
#include "core/report/artifact_report.h"
#include "core/report/json_report.h"
#include "core/report/profile_report.h"
#include "core/report/text_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

/// One op inside a partition.
struct InnerRow {
    const ExportNode* node = nullptr;
    std::string output;
    std::vector<Shape> shapes;  ///< of its results; a size that each run chooses is the example's
    InnerTiming timing;
    const Source* source = nullptr;

    /// Estimates and counts have no place among times.
    Distribution measured() const { return timing.basis == TimeBasis::Measured ? timing.time : Distribution(); }
};

struct OpListing {
    OpListing(const Capture& of, std::optional<int> run)
        : capture(of),
          ops(opTimings(of, runsNamed(of, run))),
          work(linkEvents(of)),
          inner(innerTimings(of, work, runsNamed(of, run))) {}

    std::vector<InnerRow> inside(const OpTiming& call) const {
        std::vector<InnerRow> rows;
        for (const InnerId id : opsInside(capture, {call.method, call.instruction})) {
            const OpId op{call.method, call.instruction, id};
            const ExportGraph& graph = graphOf(capture, op);
            InnerRow& row = rows.emplace_back(InnerRow{.node = nodeOf(capture, op), .source = sourceOf(capture, op)});
            for (const std::string& name : row.node->outputs) {
                const auto tensor = graph.tensors.find(name);
                if (tensor == graph.tensors.end()) continue;
                row.shapes.push_back(tensor->second.shape());
                if (!row.output.empty()) continue;
                const auto dynamic = graph.dynamic.find(name);
                row.output = dynamic == graph.dynamic.end()
                                 ? tensor->second.describe()
                                 : fmt::format("{}[{}]", nameOf(tensor->second.dtype()), join(dynamic->second, ", "));
            }
            if (const auto timing = inner.find(op); timing != inner.end()) row.timing = timing->second;
        }
        return rows;
    }

    const Capture& capture;
    std::vector<OpTiming> ops;
    BackendWork work;
    std::map<OpId, InnerTiming> inner;
};

/// The median times the count, so that one stall does not pass for an op's cost.
double typicalTotal(const Distribution& time) {
    return time.count > 0 ? time.p50 * static_cast<double>(time.count) : 0;
}

std::array<std::pair<const char*, double>, 6> figuresOf(const Distribution& time) {
    return {{{"p10", time.p10},
             {"p50", time.p50},
             {"p90", time.p90},
             {"mean", time.mean},
             {"min", time.min},
             {"max", time.max}}};
}

void writeDistribution(JsonWriter& out, const Distribution& time) {
    out.field("count", time.count);
    for (const auto& [name, figure] : figuresOf(time)) out.field(name, when(time.count > 0, figure));
}

std::string typicalRunText(const OpListing& listing, std::optional<int> run) {
    constexpr std::size_t mostStalls = 4;
    const Capture& capture = listing.capture;
    std::string text;
    std::string stalls;
    for (const TimeProfile& profile :
         capture.runs.empty() ? std::vector<TimeProfile>() : profileTime(capture, listing.work, {run})) {
        if (!(median(profile.durations) > 0)) continue;
        std::vector<std::string> parts;
        for (const TimeTotal& total : profile.basis == TimeBasis::Measured && profile.total() > 0
                                          ? totalsOf(profile, TotalBy::Backend)
                                          : std::vector<TimeTotal>())
            parts.push_back(fmt::format("{} {}", total.name, formatPercent(total.time / profile.total())));
        text += fmt::format("  {}{}, the median of {}{}{}\n", profile.name.empty() ? "" : profile.name + ": ",
                            formatTicks(median(profile.durations), capture.timeUnit),
                            counted(std::ssize(profile.runs), "run"), parts.empty() ? "" : ": ", join(parts, ", "));
        stalls += firstRows(stallSection(profile).table, mostStalls, "`etscope profile --all` lists them");
    }
    if (std::ranges::any_of(capture.runs, [&](const Run& each) { return capture.timesIncludeLogging(each); }))
        text += "  Runs that log tensors are slower than real ones. For timing, record without them.\n";
    return section((run ? "Time" : "Time without warm-up") + unitNote(capture), text) + section("Stalls", stalls);
}

}  // namespace

std::string opsText(const Capture& capture, std::optional<int> run) {
    const OpListing listing(capture, run);
    const std::vector<OpTiming>& ops = listing.ops;
    // A trace calls one op on all kinds of tensors, so its median says nothing of its cost.
    const bool isTrace = capture.kind == Capture::Kind::Trace;
    const auto costOf = [&](const Distribution& time) {
        return isTrace ? time.mean * static_cast<double>(time.count) : typicalTotal(time);
    };
    double total = 0;
    for (const OpTiming& op : ops) total += op.time.count > 0 ? costOf(op.time) : 0;
    const bool severalMethods =
        std::ranges::any_of(ops, [&](const OpTiming& op) { return op.method != ops[0].method; });
    Table table{{"method", ">op", "name", "output", ">count", ">total", ">p50", ">p10", ">p90", ">share", "link",
                 "module", "source"}};
    const auto addRow = [&](TableRow row, const Distribution& time, const char* link, const Source* source) {
        const auto ticks = [&](double figure) { return time.count > 0 ? formatTicks(figure, capture.timeUnit) : ""; };
        const auto [module, location] = sourceCells(source);
        row.insert(row.end(), {time.count > 0 ? grouped(time.count) : "", isTrace ? ticks(costOf(time)) : "",
                               ticks(time.p50), ticks(time.p10), ticks(time.p90),
                               time.count > 0 ? TableCell::share(costOf(time), total) : "", link, module, location});
        table.rows.push_back(std::move(row));
    };
    for (const OpTiming& op : ops) {
        addRow({severalMethods && op.method >= 0 ? capture.methods[op.method].name : "",
                capture.kind == Capture::Kind::Tensors ? "" : fmt::format("#{}", op.instruction), op.name, ""},
               op.time, "", capture.sourceOf(op.method, op.instruction));
        for (const InnerRow& row : listing.inside(op))
            addRow({"", "", "  " + row.node->name, row.output}, row.measured(),
                   row.measured().count > 0 ? strengthOf(row.timing.exact) : "", row.source);
    }
    const bool hasWarmUp = !run && !ops.empty() && capture.timed().runs.size() > 1 && total > 0;
    return (ops.empty() ? "The dump records no ops: it was profiled at the level of whole methods.\n"
                        : table.text("")) +
           (hasWarmUp ? "These figures take in every run. `etscope profile` and the window leave out warm-up.\n" : "") +
           typicalRunText(listing, run) + findingsText(capture.findings);
}

std::string opsJson(const Capture& capture, std::optional<int> run) {
    const OpListing listing(capture, run);
    return jsonDocument([&](JsonWriter& out) {
        writeCapture(out, capture);
        out.objects("ops", listing.ops, [&](const OpTiming& op) {
            out.field("method", methodName(capture, op.method));
            out.field("instruction", when(capture.kind != Capture::Kind::Tensors, op.instruction));
            out.field("name", op.name);
            out.field("kind", nameOf(op.kind));
            writeDistribution(out, op.time);
            writeSource(out, capture.sourceOf(op.method, op.instruction));
            if (op.kind != OpKind::Delegate) return;
            out.objects("inside", listing.inside(op), [&](const InnerRow& row) {
                out.field("node", row.node->name);
                out.field("name", row.node->op);
                out.field("output", row.output);
                out.field("shapes", row.shapes);
                writeDistribution(out, row.measured());
                out.field("link", when<std::string_view>(!row.timing.events.empty(), strengthOf(row.timing.exact)));
                out.field("events", row.timing.events);
                writeSource(out, row.source);
            });
        });
        const auto splits =
            run ? std::vector{std::pair(capture.runs[*run].method, splitTime(capture, {*run}))} : timeSplits(capture);
        out.objects("time", splits, [&](const auto& entry) {
            out.field("method", methodName(capture, entry.first));
            writeSplit(out, "split", entry.second);
        });
        writeFindings(out, capture.findings);
    });
}

std::string opsCsv(const Capture& capture, std::optional<int> run) {
    const OpListing listing(capture, run);
    Table table{{"method", "instruction", "name", "count", "p10", "p50", "p90", "mean", "min", "max", "module", "file",
                 "line", "node", "output", "link"}};
    for (const OpTiming& op : listing.ops) {
        const auto addRow = [&](const std::string& name, const Distribution& time, const Source* source,
                                const InnerRow* inner) {
            TableRow row{methodName(capture, op.method).value_or(""), std::to_string(op.instruction), name,
                         std::to_string(time.count)};
            for (const auto& figure : figuresOf(time))
                row.emplace_back(time.count > 0 ? fmt::format("{}", figure.second) : "");
            const SourceFrame* frame = source ? source->userFrame() : nullptr;
            row.insert(row.end(),
                       {source ? source->module : "", frame ? frame->file : "",
                        frame ? std::to_string(frame->line) : "", inner ? inner->node->name : "",
                        inner ? inner->output : "", inner && time.count > 0 ? strengthOf(inner->timing.exact) : ""});
            table.rows.push_back(std::move(row));
        };
        addRow(op.name, op.time, capture.sourceOf(op.method, op.instruction), nullptr);
        for (const InnerRow& row : listing.inside(op)) addRow(row.node->op, row.measured(), row.source, &row);
    }
    return table.csv();
}

}  // namespace etscope
