#pragma once

#include "core/base/table.h"
#include "core/gate/history.h"

// What is said of results and their history.
namespace etscope {

/// The commit, or else the date.
std::string whenLabel(const ModelResult& result);
/// "58.3 dB" or "≈58.3 dB" for a simulated figure; empty if nothing was compared.
std::string snrText(const OpResult& op);
/// The SNR of a result's worst output; empty if nothing was compared.
std::string snrText(const ModelResult& result);
/// The median time; empty if nothing was timed.
std::string timeText(const TimeSummary& time, TimeUnit unit);

/// Names the first commit that is worse, the figures, and the layer.
std::string regressionSentence(const ResultSeries& series, const Regression& regression);
/// A sentence on each regression of a series, or else on what was looked for.
std::string seriesSentence(const ResultSeries& series);
/// A row for each result.
Table seriesTable(const ResultSeries& series);
/// A row for each op, with the SNR and the time of each result as plain numbers, for a spreadsheet.
Table acrossTable(const std::vector<std::string>& names, const std::vector<const ModelResult*>& results);

std::string historyText(const History& history, bool everything);
std::string historyJson(const History& history);

}  // namespace etscope
