#include "core/gate/history_report.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/report/json_report.h"
#include "core/report/text_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

std::string storedSnrText(double snr) {
    return snr == -INFINITY ? "not finite" : formatDecibels(snr);
}

std::string verdictText(const ModelResult& result) {
    return result.verdict == CellVerdict::Error ? "none" : std::string(nameOf(result.verdict));
}

const TimeSummary& timeIn(const ModelResult& result, const std::string& method) {
    return std::ranges::find(result.times, method, &ModelResult::MethodTime::method)->time;
}

std::string accuracyChange(const ModelResult& level, const ModelResult& worse) {
    std::vector<std::string> changes;
    if (level.verdict != worse.verdict)
        changes.push_back(fmt::format("the verdict went from {} to {}", verdictText(level), verdictText(worse)));
    if (worse.snr < level.snr)
        changes.push_back(fmt::format("the worst output went from {} to {}", snrText(level), snrText(worse)));
    return join(changes, ", and ");
}

std::string accuracyLayer(const ModelResult& level, const ModelResult& worse, const OpResult* op) {
    if (!op) return "No layer's figures show where.";
    if (op->suspect) {
        const bool hasCause = op->key == worse.suspect && worse.cause != "unknown";
        return fmt::format("The new suspect is {}{}.", op->label(), hasCause ? ", with the cause " + worse.cause : "");
    }
    return fmt::format("The first layer whose error grew is {}, from {} to {}.", op->label(),
                       snrText(*level.op(op->key)), snrText(*op));
}

std::string timeLayer(const ModelResult& level, const ModelResult& worse, const OpResult* op) {
    if (!op) return "No one layer accounts for that.";
    const OpResult* before = level.op(op->key);
    const std::string now = timeText(op->time, worse.unit);
    if (!before) return fmt::format("The layer {} is new, and takes {}.", op->label(), now);
    if (before->time.count == 0) return fmt::format("The layer {} alone now takes {}.", op->label(), now);
    return fmt::format("The layer that lost most is {}, from {} to {}.", op->label(),
                       timeText(before->time, level.unit), now);
}

/// Why a series cannot show a change in time; empty if it can.
std::string whyNoTimes(const ResultSeries& series) {
    const ModelResult& newest = series.results.back();
    if (!newest.mainTime()) return "Times were not compared, since the newest result has none.";
    const auto isComparable = [&](const ModelResult& other) {
        return &other != &newest && other.mainTime() && ResultSeries::haveLikeTimes(other, newest) &&
               compareSummaries(other.mainTime()->time, newest.mainTime()->time).verdict !=
                   TimeChange::Verdict::TooFewRuns;
    };
    if (std::ranges::any_of(series.results, isComparable)) return {};
    return "Times were not compared, since no two results have enough runs that were recorded alike.";
}

void writeRegression(JsonWriter& out, const ResultSeries& series, const Regression& regression) {
    const ModelResult& worse = series.results[regression.first];
    const OpResult* op = worse.op(regression.op);
    out.field("kind", regression.kind == Regression::Kind::Time ? "time" : "accuracy");
    out.field("commit", when(!worse.commit.empty(), worse.commit));
    out.field("first", regression.first);
    out.field("against", regression.level);
    out.field("op", op ? std::optional(op->address) : std::nullopt);
    out.field("module", op ? std::optional(op->module) : std::nullopt);
    out.field("message", regressionSentence(series, regression));
}

}  // namespace

std::string whenLabel(const ModelResult& result) {
    return result.commit.empty() ? result.date : result.commit;
}

std::string snrText(const OpResult& op) {
    return (op.simulated ? "≈" : "") + storedSnrText(op.snr);
}

std::string snrText(const ModelResult& result) {
    return storedSnrText(result.snr);
}

std::string timeText(const TimeSummary& time, TimeUnit unit) {
    return time.count > 0 ? formatTicks(time.median, unit) : "";
}

std::string regressionSentence(const ResultSeries& series, const Regression& regression) {
    const ModelResult& worse = series.results[regression.first];
    const ModelResult& level = series.results[regression.level];
    const OpResult* op = worse.op(regression.op);
    if (regression.kind == Regression::Kind::Accuracy)
        return fmt::format("It got less accurate at {}. Since {}, {}. {}", whenLabel(worse), whenLabel(level),
                           accuracyChange(level, worse), accuracyLayer(level, worse, op));
    return fmt::format("It got slower at {}. Since {}, a run{} went from {} to {}. {}", whenLabel(worse),
                       whenLabel(level), worse.times.size() > 1 ? " of " + regression.method : "",
                       timeText(timeIn(level, regression.method), level.unit),
                       timeText(timeIn(worse, regression.method), worse.unit), timeLayer(level, worse, op));
}

std::string seriesSentence(const ResultSeries& series) {
    if (series.results.size() < 2) return "There is one result, so no change can show yet.";
    std::vector<std::string> sentences;
    for (const Regression& regression : series.regressions())
        sentences.push_back(regressionSentence(series, regression));
    if (!sentences.empty()) return joinSentences(sentences);
    const ModelResult& newest = series.results.back();
    const bool isJudged = newest.verdict != CellVerdict::Error || !std::isnan(newest.snr);
    return joinSentences(
        {fmt::format("Nothing is known to have got worse over {}.", counted(std::ssize(series.results), "result")),
         isJudged ? "" : "The newest has no verdict on its outputs.", whyNoTimes(series)});
}

Table seriesTable(const ResultSeries& series) {
    Table table{{"Commit", "Date", "Verdict", ">SNR", ">Time", "Suspect"}};
    for (const ModelResult& result : series.results) {
        const OpResult* suspect = result.op(result.suspect);
        const std::string time = result.mainTime() ? timeText(result.mainTime()->time, result.unit) : "";
        table.rows.push_back({result.commit, result.date, verdictText(result), snrText(result),
                              time + (result.logsTensors && !time.empty() ? " with logging" : ""),
                              suspect ? suspect->label() : ""});
    }
    return table;
}

Table acrossTable(const std::vector<std::string>& names, const std::vector<const ModelResult*>& results) {
    Table table{{"Op"}};
    for (std::size_t column = 0; column < names.size(); ++column) {
        const std::string_view unit = results[column] ? nameOf(results[column]->unit) : "";
        table.headings.insert(table.headings.end(),
                              {fmt::format(">SNR of {} (dB)", names[column]),
                               fmt::format(">Time of {} ({})", names[column], unit), "Note on " + names[column]});
    }
    for (const OpsAcross::Row& ops : OpsAcross(results).rows) {
        const OpResult* first = *std::ranges::find_if(ops, std::identity());
        TableRow& row = table.rows.emplace_back(TableRow{first->label()});
        for (std::size_t column = 0; column < ops.size(); ++column) {
            const OpResult* op = ops[column];
            constexpr int digits = 4;
            row.emplace_back(op && !std::isnan(op->snr) ? formatNumber(op->snr, digits) : "");
            row.emplace_back(op && op->time.count > 0 ? fmt::format("{:.0f}", op->time.median) : "");
            row.emplace_back(op ? joinSentences({op->suspect ? "suspect" : "", op->simulated ? "simulated" : ""}) : "");
        }
    }
    return table;
}

std::string historyText(const History& history, bool everything) {
    constexpr std::ptrdiff_t mostRows = 12;
    std::vector<std::string> parts;
    for (const ResultSeries& series : history.series) {
        Table table = seriesTable(series);
        const std::ptrdiff_t older = everything ? 0 : std::max<std::ptrdiff_t>(0, std::ssize(table.rows) - mostRows);
        table.rows.erase(table.rows.begin(), table.rows.begin() + older);
        parts.push_back(fmt::format("{} on {}: {}\n{}{}", series.model, series.device, seriesSentence(series),
                                    table.text(),
                                    older > 0 ? fmt::format("  and {} older; --all lists them\n", older) : ""));
    }
    return join(parts, "\n") + findingsText(history.findings);
}

std::string historyJson(const History& history) {
    return jsonDocument([&](JsonWriter& out) {
        out.objects("series", history.series, [&](const ResultSeries& series) {
            out.field("model", series.model);
            out.field("device", series.device);
            out.objects("regressions", series.regressions(),
                        [&](const Regression& regression) { writeRegression(out, series, regression); });
            out.objects("results", series.results, [&](const ModelResult& result) {
                out.field("commit", when(!result.commit.empty(), result.commit));
                out.field("date", result.date);
                out.field("verdict", nameOf(result.verdict));
                out.field("snr_db", when(!std::isnan(result.snr), result.snr));
                out.field("median", result.mainTime() ? std::optional(result.mainTime()->time.median) : std::nullopt);
                out.field("time_unit", nameOf(result.unit));
            });
        });
        writeFindings(out, history.findings);
    });
}

}  // namespace etscope
