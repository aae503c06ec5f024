#include <QObject>
#include <algorithm>

#include "core/session/blame.h"
#include "widgets/op_colours.h"
#include "widgets/theme.h"
#include "widgets/timeline/timeline_data.h"

namespace etscope {
namespace {

/// The costliest backends get the clearest of Tol's colour-blind safe hues.
TimelineColours byBackendOfOp(const OpRows& rows) {
    constexpr std::array<QRgb, 8> hues = {0x77aadd, 0xee8866, 0x44bb99, 0xeedd88,
                                          0xffaabb, 0x99ddff, 0xbbcc33, 0xb59ad8};
    std::map<std::string, double> times;
    for (int row = 0; row < rows.size(); ++row) {
        if (rows[row].kind == OpRow::Kind::Op)
            times[rows[row].backend] +=
                std::isnan(rows[row].time[rows[row].side()]) ? 0 : rows[row].time[rows[row].side()];
    }
    std::vector<std::pair<std::string, double>> ranked(times.begin(), times.end());
    std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
    // What falls back to the CPU always has the one warm colour.
    if (times.contains("CPU") && ranked.size() > 1) {
        std::erase_if(ranked, [](const auto& each) { return each.first == "CPU"; });
        ranked.insert(ranked.begin() + 1, {"CPU", 0});
    } else if (ranked.size() > 1) {
        ranked.insert(ranked.begin() + 1, {"", 0});
    }
    TimelineColours colours;
    std::map<std::string, QColor> chosen;
    for (std::size_t i = 0; i < std::min(ranked.size(), hues.size()); ++i) {
        if (ranked[i].first.empty()) continue;
        const QColor colour = blend(hues[i], theme().surface, theme().dark ? 0.2 : 0);
        chosen[ranked[i].first] = colour;
        colours.legend.emplace_back(toQt(ranked[i].first), colour);
    }
    for (int row = 0; row < rows.size(); ++row) {
        const auto found = chosen.find(rows[row].backend);
        colours.rows.push_back(found == chosen.end() ? theme().neutral : found->second);
        colours.urgency.push_back(rows[row].backend == "CPU" ? INFINITY : times[rows[row].backend]);
    }
    return colours;
}

/// A partition has the colour of its first product, or else of its first op.
TimelineColours byKindOfOp(const OpRows& rows) {
    TimelineColours colours;
    std::map<QString, QColor> kinds;
    for (const OpRow& row : rows) {
        const bool isOp = row.kind == OpRow::Kind::Op;
        colours.urgency.push_back(std::fmax(0, row.time[row.side()]));
        colours.rows.push_back(theme().neutral);
        if (!isOp) continue;
        const Capture& capture = *rows.capture(row.side());
        std::vector<std::string> names = workInside(capture, row.ops[row.side()].id(capture));
        std::stable_partition(names.begin(), names.end(),
                              [](const std::string& name) { return ruleOf(name).is(Trait::Product); });
        const OpColour kind = colourOfOp(names.empty() ? nameOf(capture, row.ops[row.side()]) : names[0]);
        colours.rows.back() = kind.colour;
        kinds[kind.title] = kind.colour;
    }
    colours.legend.assign(kinds.begin(), kinds.end());
    return colours;
}

QColor changeColour(double change) {
    return blend(theme().neutral, change > 0 ? QColor(0xd8443c) : QColor(0x3b74d8),
                 std::clamp(0.3 + 0.7 * std::abs(std::log2(1 + change)), 0.0, 1.0));
}

}  // namespace

QStringList colouringTitles() {
    return {QObject::tr("Error"), QObject::tr("Op type"), QObject::tr("Backend"), QObject::tr("Time change"),
            QObject::tr("Time")};
}

QColor shareColour(double share) {
    constexpr double strongestShare = 0.3;
    return blend(blend(theme().neutral, theme().surface, 0.55), 0xe8763a,
                 std::sqrt(std::clamp(share / strongestShare, 0.0, 1.0)));
}

TimelineColours colourRows(const OpRows& rows, Colouring colouring, int marked) {
    if (colouring == Colouring::OpType) return byKindOfOp(rows);
    if (colouring == Colouring::Backend) return byBackendOfOp(rows);
    TimelineColours colours;
    const QColor alarm(0xd42a3a);
    double whole = 0;
    for (const OpRow& row : rows) whole += row.partition < 0 && row.time[Target] > 0 ? row.time[Target] : 0;
    for (int index = 0; index < rows.size(); ++index) {
        const OpRow& row = rows[index];
        const bool blamed = row.suspect || index == marked;
        // The change of many ops together says nothing of any one of them.
        const TimeChange time = row.sharedTime && row.sharedTime->row >= 0 ? row.sharedTime->time : TimeChange();
        double urgency = blamed ? INFINITY : row.relativeError();
        if (colouring == Colouring::Time) urgency = row.time[Target] / whole;
        if (colouring == Colouring::TimeChange) urgency = std::abs(time.target - time.reference);
        colours.urgency.push_back(std::isnan(urgency) ? -1 : urgency);
        if (colouring == Colouring::Time) {
            colours.rows.push_back(std::isnan(urgency) ? theme().neutral : shareColour(urgency));
        } else if (colouring == Colouring::TimeChange) {
            colours.rows.push_back(std::isnan(time.change) || time.verdict == TimeChange::Verdict::NoMeasurableChange
                                       ? theme().neutral
                                       : changeColour(time.change));
        } else {
            colours.sides.push_back(sideAtFault(rows, index, marked));
            colours.rows.push_back(blamed                            ? alarm
                                   : std::isnan(row.relativeError()) ? theme().neutral
                                                                     : errorColour(row.decibels()));
        }
    }
    if (colouring == Colouring::Time) {
        colours.legend = {
            {"1% of the time", shareColour(0.01)}, {"10%", shareColour(0.1)}, {"30% or more", shareColour(0.3)}};
    } else if (colouring == Colouring::TimeChange) {
        colours.legend = {{"twice as fast", changeColour(-0.5)},
                          {"no change that can be told", theme().neutral},
                          {"twice as slow", changeColour(1)}};
    } else {
        colours.legend = {{marked < 0 ? "suspect" : "suspect or marked", alarm},
                          {"SNR 0 dB", errorColour(0)},
                          {"20 dB", errorColour(20)},
                          {"40 dB", errorColour(40)},
                          {"60 dB", errorColour(60)},
                          {"80 dB or more", errorColour(80)},
                          {"not compared", theme().neutral}};
    }
    return colours;
}

}  // namespace etscope
