// The sentences and tables of a profile, which the command, the window and the bug report share.

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/profile/cells.h"
#include "core/report/artifact_report.h"
#include "core/report/profile_report.h"
#include "core/report/text_report.h"
#include "core/report/wording.h"

namespace etscope {
namespace {

/// "7.93M".
TableCell largeCell(std::optional<double> amount) {
    if (!(amount > 0)) return {};
    const int steps = std::clamp(static_cast<int>(std::log10(*amount) / 3), 0, 4);
    return {formatNumber(*amount / std::pow(1000, steps)) + std::array{"", "k", "M", "G", "T"}[steps], *amount};
}

TableCell billionsCell(std::optional<double> rate) {
    return rate > 0 ? TableCell(formatNumber(*rate / 1e9), *rate / 1e9) : TableCell();
}

/// An event with no op is known only by its whole name.
std::string shownName(const TimedLayer& layer) {
    constexpr std::size_t longestName = 48;
    return elided(layer.role == TimedLayer::Role::Unlinked && layer.basis == TimeBasis::Measured ? layer.events[0]
                                                                                                 : layer.ownName(),
                  longestName);
}

bool isBareEvent(const TimedLayer& layer) {
    return layer.role == TimedLayer::Role::Unlinked && layer.source.stack.empty();
}

/// A title without its backend's name, for a table that has a column for that.
std::string briefTitle(const TimedLayer& layer) {
    const bool namesBackend =
        isBareEvent(layer) || layer.role == TimedLayer::Role::Rest || layer.role == TimedLayer::Role::Call;
    return namesBackend ? fmt::format("{} in #{}", shownName(layer), layer.op.instruction) : layer.title();
}

std::string changeName(const ProfileChange& change, const LayerChange& each) {
    const TimedLayer& layer = change.layerOf(each);
    const bool isEvent = layer.role == TimedLayer::Role::Unlinked && each.kind != "copies";
    return isEvent ? shownName(layer) : change.nameOf(each);
}

std::string_view timeWord(const TimeProfile& profile) {
    if (profile.basis == TimeBasis::Estimated)
        return isInBackendCycles(profile) ? "estimated cycles" : "estimated time";
    return profile.basis == TimeBasis::Counted ? "counted cycles" : "time";
}

TableCell growthCell(const LayerChange& change, TimeUnit unit) {
    TableCell growth = timeCell(change.growth(), unit);
    if (change.growth() > 0) growth.text.insert(0, "+");
    return growth;
}

std::string changeWords(const ProfileChange& change, const TimeChange& time) {
    return change.isEstimate() && !std::isnan(time.change) ? formatChange(time.change) : describe(time);
}

/// "time", or where a backend's figures cover only some partitions "estimated cycles of #5".
std::string scopeWords(const TimeProfile& profile) {
    return fmt::format("{}{}", timeWord(profile), profile.coverage.isPartial() ? " of " + profile.coverage.text() : "");
}

/// What a backend's figures leave out; empty if nothing.
std::string coverageSentence(const TimeProfile& profile) {
    const TimeProfile::Coverage& coverage = profile.coverage;
    if (!coverage.isPartial()) return {};
    std::vector<std::string> parts;
    if (coverage.otherPartitions.size() == 1)
        parts.push_back(fmt::format("partition #{}", coverage.otherPartitions[0]));
    if (coverage.otherPartitions.size() > 1)
        parts.push_back(counted(std::ssize(coverage.otherPartitions), "partition"));
    if (coverage.kernels > 0) parts.push_back(counted(coverage.kernels, "op") + " on the CPU");
    return fmt::format("That is only a part of {}: there is no {} for {}.",
                       profile.name.empty() ? "the run" : profile.name,
                       profile.basis == TimeBasis::Estimated ? "estimate" : "count", join(parts, " and "));
}

/// "19 µs at 500 MHz".
std::string clockedTime(double cycles, double clock) {
    const std::string rate = clock < 1e9 ? formatNumber(clock / 1e6) + " MHz" : formatNumber(clock / 1e9) + " GHz";
    return fmt::format("{} at {}", formatTicks(1e9 * cycles / clock, TimeUnit::Nanoseconds), rate);
}

/// For a delegate call that has no times inside: the op that its backend counts or estimates most for. May be empty.
std::string costliestInsideSentence(const TimeProfile& profile, const TimedLayer& call) {
    const auto isInside = [&](const TimedLayer& layer) {
        return layer.basis != profile.basis && layer.role == TimedLayer::Role::Inner &&
               layer.op.instruction == call.op.instruction && layer.p50 > 0;
    };
    const auto costliest = std::ranges::find_if(profile.layers, isInside);
    if (call.role != TimedLayer::Role::Call || costliest == profile.layers.end()) return {};
    return fmt::format("Of its ops, {} has the largest share of what the backend {}: {}.", costliest->title(),
                       costliest->basis == TimeBasis::Counted ? "counts" : "estimates",
                       formatPercent(profile.shareOf(*costliest).value_or(0)));
}

std::string changeHeadline(const ProfileChange& change) {
    const TimeProfile& profile = *change.target;
    const auto ticks = [&](double time) { return formatTicks(time, profile.unit); };
    // On another clock, a layer with more cycles need not be slower.
    const bool inCycles = isInBackendCycles(profile);
    const char* lost = inCycles ? "added most cycles" : "slowed down most";
    const char* gained = inCycles ? "saved most cycles" : "sped up most";
    std::vector<std::string> sentences = {wholeChangeSentences(change)};
    const double grown = change.whole.target - change.whole.reference;
    const double grownInLayers = profile.total() - change.reference->total();
    if (profile.keepsStalling() && grown > 0 && 2 * grownInLayers < grown) {
        sentences.push_back(fmt::format(
            "Most of that is no op's own time: {} of {} runs stall, as when there are more threads than free cores.",
            profile.stalledRuns(), profile.runs.size()));
        return joinSentences(std::move(sentences));
    }
    for (const bool slower : {true, false}) {
        using enum TimeChange::Verdict;
        const auto found = std::ranges::find_if(change.layers, [&](const LayerChange& each) {
            return change.isEstimate() ? (slower ? each.time.change > 0 : each.time.change < 0)
                                       : each.time.verdict == (slower ? Slower : Faster);
        });
        if (found == change.layers.end()) continue;
        sentences.push_back(fmt::format("{} {}, from {} to {}.", change.titleOf(*found), slower ? lost : gained,
                                        ticks(found->time.reference), ticks(found->time.target)));
    }
    return joinSentences(std::move(sentences));
}

}  // namespace

std::string wholeChangeSentences(const ProfileChange& change) {
    const TimeProfile& before = *change.reference;
    const TimeProfile& after = *change.target;
    const TimeChange& whole = change.whole;
    const std::string figures = fmt::format("went from {} to {}: {}.", formatTicks(whole.reference, after.unit),
                                            formatTicks(whole.target, after.unit), changeWords(change, whole));
    std::vector<std::string> sentences;
    if (before.clock && after.clock && before.clock != after.clock) {
        const double ratio = (whole.target / *after.clock) / (whole.reference / *before.clock);
        sentences.push_back(fmt::format("The estimated time{} went from {} to {}: {}.",
                                        after.coverage.isPartial() ? " of " + after.coverage.text() : "",
                                        clockedTime(whole.reference, *before.clock),
                                        clockedTime(whole.target, *after.clock), formatChange(ratio - 1)));
        sentences.push_back("Its cycles " + figures);
    } else if (change.isEstimate() && whole.reference == whole.target) {
        sentences.push_back(
            fmt::format("The {} stayed at {}.", scopeWords(after), formatTicks(whole.target, after.unit)));
    } else {
        sentences.push_back(fmt::format("The {} {}", scopeWords(after), figures));
    }
    sentences.push_back(coverageSentence(after));
    if (scopeWords(before) != scopeWords(after))
        sentences.push_back(
            fmt::format("The reference's figure is the {}, which may be other work.", scopeWords(before)));
    return joinSentences(std::move(sentences));
}

std::string profileHeadline(const TimeProfile& profile, const ProfileChange* change) {
    constexpr double notableExcess = 1.5;
    constexpr double smallShare = 0.1;
    if (profile.layers.empty()) return "No op was timed.";
    const TimedLayer& first = profile.layers[0];
    if (!(profile.total() > 0))
        return first.macs > 0 ? fmt::format("No op was timed. {} has the most multiply-adds: {}.", first.title(),
                                            largeCell(first.macs).text)
                              : "No op was timed.";
    if (change) return changeHeadline(*change);
    const auto ticks = [&](double time) { return formatTicks(time, profile.unit); };
    const std::string excess =
        first.like && !profile.hasFewRuns() && first.p50 >= notableExcess * *first.like
            ? fmt::format(", {} times what its size explains", formatNumber(first.p50 / *first.like, 2))
            : "";
    const TimeTotal kind = totalsOf(profile, TotalBy::Kind).front();
    const bool spread = *profile.shareOf(first) < smallShare && kind.layers > 1;
    return joinSentences(
        {fmt::format("{} takes {} of the {} ({}){}.", first.title(), formatPercent(*profile.shareOf(first)),
                     scopeWords(profile), ticks(first.p50), excess),
         spread ? fmt::format("No layer takes more, but the {} of the kind {} take {} together.", kind.layers,
                              kind.name, ticks(kind.time))
                : "",
         costliestInsideSentence(profile, first), coverageSentence(profile)});
}

std::vector<std::string> profileNotes(const TimeProfile& profile, const Capture& capture) {
    constexpr double leastShareInLayers = 0.7;
    std::vector<std::string> notes;
    if (median(profile.durations) > 0) {
        const bool one = profile.runs.size() == 1;
        notes.push_back(fmt::format("{} took {}{}.",
                                    one ? fmt::format("Run {}", profile.runs[0])
                                        : fmt::format("The median of {}", counted(std::ssize(profile.runs), "run")),
                                    formatTicks(median(profile.durations), capture.timeUnit), unitNote(capture)));
    }
    if (profile.total() > 0 && profile.hasFewRuns() && capture.kind == Capture::Kind::Dump)
        notes.emplace_back(
            "So few runs cannot tell an op's own time from a hiccup, so no advice rests on their times. Record five or "
            "more.");
    if (profile.basis == TimeBasis::Measured && profile.total() > 0 &&
        profile.total() < leastShareInLayers * median(profile.durations))
        notes.push_back(fmt::format("The layers' medians add up to {}; the rest is stalls, or lies between ops.",
                                    formatTicks(profile.total(), profile.unit)));
    if (const std::optional<Phase>& phase = profile.phase) {
        if (phase->tokensPerSecond)
            notes.push_back(fmt::format("{} tokens a second, with {} in a run.", formatNumber(*phase->tokensPerSecond),
                                        counted(std::llround(*phase->tokens), "token")));
        if (phase->firstToken)
            notes.push_back(
                fmt::format("The first token comes after {}.", formatTicks(*phase->firstToken, capture.timeUnit)));
        if (phase->guessed)
            notes.push_back(fmt::format("As a guess, the first run is the prompt and each later one a token.{}",
                                        phase->tokens ? "" : " --prompt-tokens gives its length."));
    }
    if (profile.linked && (profile.method < 0 || capture.methods[profile.method].hasOpaqueCall()) && !capture.record &&
        std::ranges::any_of(profile.layers, isBareEvent)) {
        notes.emplace_back("With an ETRecord, the backend's events would be tied to ops.");
    } else if (profile.linked && capture.record) {
        notes.push_back(
            fmt::format("Of the time that the backend reports, {} is tied to ops.", formatPercent(*profile.linked)));
    }
    if (profile.logsTensors)
        notes.emplace_back("Runs that log tensors are slower than real ones. For timing, record without them.");
    return notes;
}

std::string savingText(const TimeProfile& profile, const SpeedAdvice& advice) {
    if (!advice.saving) return {};
    const std::string time = formatTicks(*advice.saving, profile.unit);
    // The layers' times, of which other savings are shares, leave stalls out.
    if (advice.code == "stalls")
        return fmt::format("up to {} ({} of a run with its stalls)", time,
                           formatPercent(*advice.saving / median(profile.durations)));
    return fmt::format("up to {} ({})", time, formatPercent(*advice.saving / profile.total()));
}

Section layerSection(const TimeProfile& profile, TimeBasis basis) {
    // One run, such as a trace, has no median: its figure is the sum over the layer's calls.
    const char* measured = profile.runs.size() == 1 ? ">total" : ">p50";
    Section part{
        std::array{"Layers", "Estimated layers", "Counted layers"}[static_cast<std::size_t>(basis)],
        {{">op", "name", "module", std::array{measured, ">estimate", ">count"}[static_cast<std::size_t>(basis)],
          ">share", ">simulated", ">MACs", ">bytes", ">GMAC/s", ">GB/s", "runs on", "link", "source"}},
        std::array{
            "", "These are the backend's estimates, and their shares are of those alone.",
            "These are the backend's counts, and their shares are of those alone."}[static_cast<std::size_t>(basis)]};
    if (basis == TimeBasis::Measured && profile.runs.empty()) part.title = "Ops with no time";
    for (const TimedLayer& layer : profile.layers) {
        if (layer.basis != basis) continue;
        const auto [module, location] = sourceCells(&layer.source);
        const char* link = "";
        if (layer.role == TimedLayer::Role::Unlinked) link = "no op";
        if (layer.role == TimedLayer::Role::Inner && !layer.events.empty()) link = strengthOf(layer.exact);
        part.table.rows.push_back(
            {TableCell(fmt::format("#{}", layer.op.instruction), layer.op.instruction), shownName(layer), module,
             timeCell(layer.p50, layer.unit), TableCell::share(profile.shareOf(layer), 1),
             TableCell::whole(layer.simulated), largeCell(layer.macs),
             layer.bytes > 0 ? TableCell((layer.weightsOnly ? "≥ " : "") +
                                             formatBytes(static_cast<std::uint64_t>(std::min(*layer.bytes, 1e18))),
                                         *layer.bytes, TableCell::Unit::Size)
                             : TableCell(),
             billionsCell(layer.rate(layer.macs)), billionsCell(layer.rate(layer.bytes)), layer.backend, link,
             location});
    }
    return part;
}

Section changeSection(const ProfileChange& change) {
    Section part{"Changes",
                 {{"name", "module", ">reference", ">target", ">difference", "change", "runs on"}},
                 change.isEstimate() ? "These are the backends' own figures, which have no confidence interval." : ""};
    const TimeUnit unit = change.target->unit;
    for (const LayerChange& each : change.layers) {
        std::vector<std::string> places;
        for (const Side side : bothSides) {
            if (each.layers[side] < 0) continue;
            const std::string& backend =
                (side == Target ? change.target : change.reference)->layers[each.layers[side]].backend;
            places.push_back(backend.empty() ? "kernels" : backend);
        }
        std::string outcome;
        if (places.size() < 2) {
            outcome = each.layers[Target] < 0 ? "reference only" : "target only";
        } else if (!std::isnan(each.time.change)) {
            outcome = changeWords(change, each.time);
        } else if (!change.isEstimate()) {
            outcome = "too short to tell";
        }
        part.table.rows.push_back({changeName(change, each), each.module, timeCell(each.time.reference, unit),
                                   timeCell(each.time.target, unit), growthCell(each, unit), outcome,
                                   places.front() == places.back() ? places[0] : join(places, " to ")});
    }
    return part;
}

Section briefChangeSection(const ProfileChange& change) {
    const Section whole = changeSection(change);
    Section part{whole.title,
                 {{"layer", ">change", ">reference", ">target", ">difference", "95% interval", "runs on"}},
                 whole.note};
    if (!change.isEstimate() && change.whole.verdict == TimeChange::Verdict::TooFewRuns) part.note = fewRunsNote;
    for (std::size_t i = 0; i < change.layers.size(); ++i) {
        const LayerChange& each = change.layers[i];
        const TableRow& cells = whole.table.rows[i];
        const bool isNoise = each.time.verdict == TimeChange::Verdict::NoMeasurableChange;
        TableCell figure = each.layers[Reference] < 0 ? "new" : each.layers[Target] < 0 ? "gone" : "";
        if (!std::isnan(each.time.change))
            figure = {isNoise ? "none" : formatChange(each.time.change), each.time.change};
        part.table.rows.push_back({isBareEvent(change.layerOf(each)) && each.kind != "copies" ? changeName(change, each)
                                                                                              : change.titleOf(each),
                                   figure, timeCell(each.time.reference, change.target->unit),
                                   timeCell(each.time.target, change.target->unit),
                                   growthCell(each, change.target->unit), formatInterval(each.time), cells.back()});
    }
    return part;
}

Section briefLayerSection(const TimeProfile& profile, TimeBasis basis) {
    Section part = layerSection(profile, basis);
    // The op's number, name and module make way for its title.
    constexpr int namingColumns = 3;
    part.table.headings.erase(part.table.headings.begin() + 1, part.table.headings.begin() + namingColumns);
    part.table.headings[0] = "layer";
    if (basis == TimeBasis::Measured) part.table.headings[1] = ">time";
    auto row = part.table.rows.begin();
    for (const TimedLayer& layer : profile.layers) {
        if (layer.basis != basis) continue;
        row->erase(row->begin() + 1, row->begin() + namingColumns);
        row->front() = briefTitle(layer);
        ++row;
    }
    return part;
}

std::vector<Section> totalSections(const TimeProfile& profile) {
    constexpr std::size_t longestName = 80;
    std::vector<Section> sections;
    for (const auto& [by, noun] :
         {std::pair(TotalBy::Module, "module"), {TotalBy::Kind, "kind of op"}, {TotalBy::Backend, "backend"}}) {
        Section part{fmt::format("By {}", noun), {{noun, ">" + std::string(timeWord(profile)), ">share", ">layers"}}};
        for (const TimeTotal& total : totalsOf(profile, by))
            part.table.rows.push_back({elided(total.name, longestName), timeCell(total.time, profile.unit),
                                       TableCell::share(total.time, profile.total()),
                                       TableCell::integer(total.layers)});
        sections.push_back(std::move(part));
    }
    return sections;
}

Section stallSection(const TimeProfile& profile) {
    Section part{"Stalls", {{">run", "layer", ">took", ">p50"}}, "These are no part of the medians."};
    for (const Stall& stall : profile.stalls) {
        const TimedLayer& layer = profile.layers[stall.layer];
        part.table.rows.push_back({TableCell::integer(stall.run), layer.title(), timeCell(stall.duration, profile.unit),
                                   timeCell(layer.p50, profile.unit)});
    }
    return part;
}

}  // namespace etscope
