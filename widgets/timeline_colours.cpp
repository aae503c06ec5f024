#include <algorithm>

#include "widgets/theme.h"
#include "widgets/timeline_data.h"

namespace etscope {
namespace {

/// The commonest or costliest names get the clearest of Tol's colour-blind safe hues.
TimelineColours byName(const OpRows& rows, std::string OpRow::*field) {
    constexpr std::array<QRgb, 8> hues = {0x77aadd, 0xee8866, 0x44bb99, 0xeedd88,
                                          0xffaabb, 0x99ddff, 0xbbcc33, 0xb59ad8};
    std::map<std::string, double> times;
    for (int row = 0; row < rows.size(); ++row) {
        if (rows[row].kind == OpRow::Kind::Op)
            times[rows[row].*field] +=
                std::isnan(rows[row].time[rows[row].side()]) ? 0 : rows[row].time[rows[row].side()];
    }
    std::vector<std::pair<std::string, double>> ranked(times.begin(), times.end());
    std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
    TimelineColours colours;
    std::map<std::string, QColor> chosen;
    for (std::size_t i = 0; i < std::min(ranked.size(), hues.size()); ++i) {
        colours.legend.emplace_back(toQt(ranked[i].first),
                                    chosen[ranked[i].first] = blend(hues[i], theme().surface, theme().dark ? 0.2 : 0));
    }
    for (int row = 0; row < rows.size(); ++row) {
        const auto found = chosen.find(rows[row].*field);
        colours.rows.push_back(found == chosen.end() ? theme().neutral : found->second);
    }
    return colours;
}

QColor errorColour(double snrDb) {
    using Stops = std::array<QRgb, 4>;
    const Stops stops =
        theme().dark ? Stops{0x3f6470, 0x5c7168, 0xc79c42, 0xe8763a} : Stops{0xbfdfe0, 0xe6ecc8, 0xf8cf6b, 0xe8763a};
    const double at = std::clamp((80 - snrDb) / 20, 0.0, 2.999);
    const auto below = static_cast<std::size_t>(at);
    return blend(stops[below], stops[below + 1], at - std::floor(at));
}

QColor changeColour(double change) {
    return blend(theme().neutral, change > 0 ? QColor(0xd8443c) : QColor(0x3b74d8),
                 std::clamp(0.3 + 0.7 * std::abs(std::log2(1 + change)), 0.0, 1.0));
}

}  // namespace

TimelineColours colourRows(const OpRows& rows, Colouring colouring) {
    if (colouring == Colouring::OpType) return byName(rows, &OpRow::name);
    if (colouring == Colouring::Backend) return byName(rows, &OpRow::backend);
    TimelineColours colours;
    const QColor alarm(0xd42a3a);
    for (int index = 0; index < rows.size(); ++index) {
        const OpRow& row = rows[index];
        const TimeChange time = row.timeGroup ? row.timeGroup->time : TimeChange();
        if (colouring == Colouring::TimeChange) {
            colours.rows.push_back(std::isnan(time.change) || time.verdict == TimeChange::Verdict::NoMeasurableChange
                                       ? theme().neutral
                                       : changeColour(time.change));
        } else {
            colours.rows.push_back(row.suspect                       ? alarm
                                   : std::isnan(row.relativeError()) ? theme().neutral
                                                                     : errorColour(row.decibels()));
        }
    }
    if (colouring == Colouring::TimeChange) {
        colours.legend = {{"twice as fast", changeColour(-0.5)},
                          {"no measurable change", theme().neutral},
                          {"twice as slow", changeColour(1)}};
    } else {
        colours.legend = {
            {"suspect", alarm},         {"SNR 20 dB", errorColour(20)},     {"40 dB", errorColour(40)},
            {"60 dB", errorColour(60)}, {"80 dB or more", errorColour(80)}, {"not compared", theme().neutral}};
    }
    return colours;
}

}  // namespace etscope
