// A ModelResult as it is stored.
#include <set>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/formats/text/json_writer.h"
#include "core/formats/text/text_file.h"
#include "core/gate/result.h"
#include "core/session/stored_fields.h"

namespace etscope {
namespace {

constexpr std::string_view resultFormat = "etscope-result";

void writeStoredTime(JsonWriter& out, const TimeSummary& time) {
    out.field("median", time.median);
    out.field("variance", time.variance);
    out.field("runs", time.count);
}

TimeSummary readStoredTime(const Fields& fields) {
    if (!fields.has("median")) return {};
    return {*fields.amount("median"), fields.amount("variance").value_or(0), fields.index("runs").value_or(1)};
}

double readStoredSnr(const Json& object) {
    const std::string_view word = object["snr_db"].text();
    if (word == "inf") return INFINITY;
    if (word == "-inf") return -INFINITY;
    return Fields(object).number("snr_db").value_or(NAN);
}

std::optional<CellVerdict> cellVerdictFromName(std::string_view name) {
    using enum CellVerdict;
    for (const CellVerdict verdict : {Pass, Fail, Skip, ExpectedFail, UnexpectedPass, Error}) {
        if (nameOf(verdict) == name) return verdict;
    }
    return std::nullopt;
}

}  // namespace

std::string writeResult(const ModelResult& result) {
    JsonWriter out;
    out.object([&] {
        out.field("format", resultFormat);
        out.field("version", ModelResult::version);
        out.field("model", result.model);
        out.field("device", result.device);
        out.field("commit", result.commit);
        out.field("date", result.date);
        out.field("verdict", nameOf(result.verdict));
        out.field("summary", result.summary);
        out.field("snr_db", when(!std::isnan(result.snr), result.snr));
        out.field("suspect", result.suspect);
        out.field("cause", result.cause);
        out.field("time_unit", nameOf(result.unit));
        out.field("logs_tensors", result.logsTensors);
        out.objects("times", result.times, [&](const ModelResult::MethodTime& each) {
            out.field("method", each.method);
            writeStoredTime(out, each.time);
        });
        out.objects("ops", result.ops, [&](const OpResult& op) {
            out.field("key", op.key);
            out.field("name", op.name);
            out.field("module", op.module);
            out.field("op", op.address);
            if (!std::isnan(op.snr)) out.field("snr_db", op.snr);
            if (op.simulated) out.field("simulated", true);
            if (op.suspect) out.field("suspect", true);
            if (op.opsInside > 0) out.field("ops_inside", op.opsInside);
            if (op.time.count > 0) writeStoredTime(out, op.time);
        });
    });
    return out.text();
}

std::optional<ModelResult> readResult(Bytes bytes) {
    if (!looksLikeText(bytes)) return std::nullopt;
    const std::string text = readText(bytes);
    if (!contains(text, resultFormat)) return std::nullopt;
    const JsonDocument document(text);
    const Fields root(document.root());
    if (root.text("format") != resultFormat) return std::nullopt;
    requireVersion(document.root(), ModelResult::version);
    for (const char* name : {"model", "device", "date", "verdict"}) {
        if (!root.has(name)) fail("it has no field \"{}\"", name);
    }
    // Results are put in order by this text.
    if (!matchesGlob(root.text("date"), R"(????-??-??T??:??:??Z)"))
        fail("its date is not in UTC and of the form 2026-03-01T09:30:00Z");
    ModelResult result{.model = printable(root.text("model")),
                       .device = printable(root.text("device")),
                       .commit = printable(root.text("commit")),
                       .date = printable(root.text("date")),
                       .verdict = *root.word("verdict", cellVerdictFromName),
                       .summary = printable(root.text("summary")),
                       .snr = readStoredSnr(document.root()),
                       .cause = printable(root.text("cause")),
                       .unit = root.word("time_unit", timeUnitFromName).value_or(TimeUnit::Nanoseconds),
                       .logsTensors = root.flag("logs_tensors"),
                       .suspect = root.text("suspect")};
    for (const Json& item : root.list("times")) {
        const Fields time(item);
        if (time.has("median")) result.times.push_back({printable(time.text("method")), readStoredTime(time)});
    }
    // An op is followed through a history by its key.
    std::set<std::string> keys;
    for (const Json& item : root.list("ops")) {
        const Fields op(item);
        if (op.text("key").empty()) fail("one of its ops has no key");
        if (!keys.insert(op.text("key")).second) fail("two of its ops have the key {}", printable(op.text("key")));
        result.ops.push_back({op.text("key"), printable(op.text("name")), printable(op.text("module")),
                              printable(op.text("op")), readStoredSnr(item), op.flag("simulated"), op.flag("suspect"),
                              op.index("ops_inside").value_or(0), readStoredTime(op)});
    }
    return result;
}

}  // namespace etscope
