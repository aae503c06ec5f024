#include "widgets/plots/charts.h"

#include <QFontMetrics>
#include "core/base/text.h"
#include "core/compare/tokens.h"
#include "core/session/blame.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

using SeriesKind = PlotSeries::Kind;

QString tr(const char* text) {
    return QObject::tr(text);
}

QString wholeNumber(double count) {
    return count == std::floor(count) ? toQt(formatNumber(count)) : QString();
}

void add(PlotSeries& series, double x, double y) {
    series.x << x;
    series.y << y;
}

/// `floor` stands for an empty bin, since a logarithmic axis has no 0.
PlotSeries bars(const QString& name, const QColor& colour, std::span<const double> counts,
                const std::function<double(double)>& xOfShare, double floor) {
    PlotSeries series{SeriesKind::Steps, name, colour};
    const auto bins = static_cast<double>(counts.size());
    add(series, xOfShare(0), floor);
    for (std::size_t i = 0; i < counts.size(); ++i)
        add(series, xOfShare((static_cast<double>(i) + 1e-6) / bins), std::max(counts[i], floor));
    add(series, xOfShare(1), floor);
    return series;
}

/// Large counts are logarithmic, so that a lone element shows.
PlotData histogram(const std::vector<std::tuple<const Spread*, QString, QColor>>& spreads, const QString& label,
                   bool logarithmic) {
    const Spread& range = *std::get<0>(spreads[0]);
    PlotData plot{.xLabel = label, .logX = logarithmic};
    constexpr double leastRelativeSpan = 1e-4;
    if (!(range.high - range.low > leastRelativeSpan * range.largest())) {
        plot.message = range.low > range.high ? tr("No finite values")
                                              : tr("%1: all about %2").arg(label, toQt(formatNumber(range.low)));
        return plot;
    }
    const auto xOfShare = [&](double share) {
        return logarithmic ? range.logLow() * std::pow(range.largest() / range.logLow(), share)
                           : range.low + share * (range.high - range.low);
    };
    constexpr int largestLinearCount = 100;
    plot.logY = *std::max_element(range.bins.begin(), range.bins.end()) > largestLinearCount;
    plot.formatY = wholeNumber;
    for (const auto& [spread, name, colour] : spreads)
        plot.series << bars(name, colour, logarithmic ? spread->logBins : spread->bins, xOfShare, plot.logY ? 0.5 : 0);
    return plot;
}

}  // namespace

PlotData errorByOp(const DocumentHandle& document) {
    const OpRows& rows = document->rows;
    double lowest = INFINITY;
    double highest = -INFINITY;
    const auto snrOf = [&](int row) {
        // A partition's own figure is that of its last op, so it would be a step backwards before the first.
        const auto inside = std::span(&rows[row], 1 + rows[row].opsInside).subspan(1);
        const bool spelledOut =
            !rows[row].suspect && std::ranges::any_of(inside, [](const OpRow& op) { return op.tensors; });
        return rows[row].kind == OpRow::Kind::Op && !spelledOut ? rows[row].decibels() : NAN;
    };
    for (int row = 0; row < rows.size(); ++row) {
        if (std::isfinite(snrOf(row))) {
            lowest = std::min(lowest, snrOf(row));
            highest = std::max(highest, snrOf(row));
        }
    }
    const bool hasScale = lowest <= highest;
    if (!hasScale) {
        lowest = 0;
        highest = 100;
    }
    // Exact and non-finite results have no place on the axis, so they lie in bands beyond its ends.
    const double margin = std::max(5.0, 0.2 * (highest - lowest));
    std::array<bool, 2> beyond{};
    PlotSeries line{SeriesKind::Line, {}, blend(theme().faint, theme().surface, 0.35)};
    PlotSeries measured{SeriesKind::Dots, {}, theme().text};
    PlotSeries simulated{SeriesKind::Rings, tr("simulated"), theme().faint};
    PlotSeries exact{SeriesKind::Dots, {}, theme().pass};
    PlotSeries broken{SeriesKind::Dots, tr("NaN, Inf, shape or no signal"), QColor(0xe020c0)};
    PlotSeries suspects{SeriesKind::Points, tr("suspect"), theme().fail};
    std::set<int> damaged;
    for (const Suspect& suspect : document->diagnosis.suspects) damaged.insert(rowOfDamage(rows, suspect));
    const auto seriesOf = [&](int row, double y) -> PlotSeries& {
        if (damaged.contains(row)) return suspects;
        if (rows[row].isSimulated() && snrOf(row) > -INFINITY) return simulated;
        if (std::isfinite(snrOf(row))) return measured;
        return y > highest ? exact : broken;
    };
    for (int row = 0; row < rows.size(); ++row) {
        if (std::isnan(snrOf(row))) continue;
        const double y = std::clamp(snrOf(row), lowest - margin, highest + margin);
        if (!std::isfinite(snrOf(row))) beyond[y > highest ? 1 : 0] = true;
        // An exact op after the first error is on weights or masks, and no part of that error's course.
        if (y <= highest || line.y.isEmpty() || line.y.last() > highest) add(line, row, y);
        add(seriesOf(row, y), row, y);
    }
    PlotData plot{.xLabel = tr("op of the target"), .yLabel = tr("SNR (dB)"), .wholeX = true};
    plot.formatX = [document](double x) {
        const OpRow* row = x >= 0 && x < document->rows.size() ? &document->rows[static_cast<int>(x)] : nullptr;
        if (!row || row->kind != OpRow::Kind::Op) return QString();
        // All the ops of a partition have one number, so their modules tell them apart.
        return row->partition < 0 ? QString("#%1").arg(row->instruction)
                                  : shortened(QFontMetrics(QFont()), toQt(layerOf(row->module)[1]), 64);
    };
    plot.formatY = [hasScale](double y) { return hasScale ? toQt(formatNumber(y)) : QString(); };
    if (beyond[0]) plot.bands << PlotBand{tr("broken"), lowest - margin / 2, lowest - margin};
    if (beyond[1]) plot.bands << PlotBand{tr("exact"), highest + margin / 2, highest + margin};
    for (const PlotSeries& series : {line, measured, simulated, exact, broken, suspects}) {
        if (!series.x.isEmpty()) plot.series << series;
    }
    const bool hasTensors = !document->target().runs[0].tensors.empty();
    plot.message = !hasTensors ? tr("No tensors of ops were logged. Record with the debug level kIntermediateOutputs "
                                    "to see the error of each op.")
                   : document->diagnosis.kind == Comparison::Kind::Bundled
                       ? tr("To see the error of each op, choose another capture or Replay as the reference.")
                       : tr("No op has tensors to compare on both sides.");
    return plot;
}

PlotData memoryByOp(const Selection& selection) {
    PlotData plot{.xLabel = tr("step of the run"),
                  .yLabel = tr("planned, in use"),
                  .wholeX = true,
                  .bytesY = true,
                  .message = tr("Planned memory is in the program. Put the .pte or .bpte beside the dump.")};
    plot.formatY = [](double bytes) {
        return bytes < 0 ? QString() : toQt(formatBytes(static_cast<std::uint64_t>(bytes)));
    };
    for (const Side side : bothSides) {
        const std::vector<std::uint64_t>& bytes = selection.liveBytes[side];
        if (bytes.empty()) continue;
        const Capture& capture = *selection.document->rows.capture(side);
        PlotSeries series{
            SeriesKind::Bars,
            tr("%1 (%2 in all)")
                .arg(side == Reference ? tr("reference") : tr("target"),
                     toQt(formatBytes(capture.planOf(capture.runs[selection.runs[side]])->plannedBytes()))),
            theme().ofSide(side)};
        for (std::size_t step = 0; step < bytes.size(); ++step)
            add(series, static_cast<double>(step), static_cast<double>(bytes[step]));
        plot.series << series;
    }
    return plot;
}

PlotData durationHistogram(const Selection& selection) {
    const OpRow& row = selection.op();
    const bool byCall = row.calls > 0 && !row.timeGroup;
    PlotData plot{.yLabel = byCall ? tr("calls") : tr("runs"),
                  .message = row.kind != OpRow::Kind::Op ? tr("Only ops have times.")
                             : row.partition >= 0
                                 ? tr("Its backend logged no time for this op. It may have been fused into another.")
                                 : tr("This op was not timed in a run that came to its end.")};
    plot.formatX = [unit = selection.document->target().timeUnit](double ticks) {
        return toQt(formatTicks(ticks, unit));
    };
    plot.formatY = wholeNumber;
    double low = INFINITY;
    double high = 0;
    for (const auto& durations : selection.durations) {
        for (const double duration : durations) {
            low = std::min(low, duration);
            high = std::max(high, duration);
        }
    }
    low *= 0.97;
    high = high * 1.03 + 1;
    for (const Side side : bothSides) {
        std::array<double, 32> counts{};
        for (const double duration : selection.durations[side])
            ++counts[static_cast<std::size_t>((duration - low) / (high - low) * counts.size())];
        if (!selection.durations[side].empty())
            plot.series << bars(
                toQt(selection.document->rows.capture(side)->label), theme().ofSide(side), counts,
                [&](double share) { return low + share * (high - low); }, 0);
    }
    return plot;
}

PlotData valueHistogram(const Profile& profile, bool paired, bool logarithmic) {
    std::vector<std::tuple<const Spread*, QString, QColor>> spreads = {{&profile.target, {}, theme().target}};
    if (paired) spreads.emplace(spreads.begin(), &profile.reference, QString(), theme().reference);
    return histogram(spreads, logarithmic ? tr("Magnitude") : tr("Value"), logarithmic);
}

PlotData errorHistogram(const Profile& profile, ErrorMetric metric, bool logarithmic) {
    return histogram({{&profile.error, {}, theme().faint}},
                     toQt(titleOf(logarithmic && metric == ErrorMetric::Signed ? ErrorMetric::Absolute : metric)),
                     logarithmic && metric != ErrorMetric::Mask);
}

PlotData axisProfile(const Profile& profile, int axis, bool paired) {
    const AxisProfile& along = profile.axes[axis];
    PlotSeries worst{SeriesKind::Bars, {}, theme().faint};
    PlotSeries rms{SeriesKind::Line, {}, theme().accent};
    PlotSeries broken{SeriesKind::Points, {}, QColor(0xe020c0)};
    const double top = (paired ? profile.error : profile.target).largest();
    for (std::size_t i = 0; i < along.worst.size(); ++i) {
        const auto index = static_cast<double>(static_cast<std::int64_t>(i) * along.pooled);
        add(worst, index, std::min(along.worst[i], top));
        add(rms, index, along.rms[i]);
        if (std::isinf(along.worst[i])) add(broken, index, top);
    }
    return {.series = {worst, rms, broken}, .xLabel = tr("Axis %1: worst, and RMS").arg(axis), .wholeX = true};
}

PlotData scatterPlot(const Profile& profile) {
    PlotSeries points{SeriesKind::Dots, {}, theme().target};
    for (const auto& [reference, target] : profile.scatter) {
        if (std::isfinite(reference) && std::isfinite(target)) add(points, reference, target);
    }
    if (points.x.isEmpty()) return {.message = tr("A scatter plot needs a reference with finite values.")};
    const QList<double> ends = {profile.target.low, profile.target.high};
    return {.series = {{SeriesKind::Line, {}, theme().border, ends, ends}, points},
            .xLabel = tr("Reference"),
            .yLabel = tr("Target")};
}

}  // namespace etscope
